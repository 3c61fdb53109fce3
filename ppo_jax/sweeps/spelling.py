"""A sweep as it would be typed, which a folder keeps so that the sweep can be repeated."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from ppo_jax.settings.values import is_number, show
from ppo_jax.sweeps.grid import canonical, split_grid
from ppo_jax.sweeps.sweep import SEARCH_OPTIONS, Sweep
from ppo_jax.usercode.references import reference_to


def run_command(words: Sequence[str], options: Mapping[str, Any], verb: str = "run") -> str:
    """`options` are fields of Sweep."""
    flags = []
    for name, value in options.items():
        if name == "lower_is_better":
            flags.append("--lower-is-better" if value else "--higher-is-better")
        else:
            flags += [f"--{name.replace('_', '-')}", str(value)]
    return shlex.join(["ppo-jax", verb, *words, *flags])


def command_of(sweep: Sweep) -> str:
    """Its command line, or its Python if no command line says the same."""
    if sweep.command:
        return sweep.command
    if sweep.variants or sweep.per_env or sweep.points or isinstance(sweep.baseline, Mapping):
        return f"ppo_jax.run({sweep!r})"
    values = {name: [as_typed(value)] for name, value in canonical(sweep.settings).items()}
    values |= typed_grid(sweep)
    words = [",".join(map(as_typed, sweep.envs))]
    words += [f"{name}={','.join(own)}" for name, own in values.items()]
    options = {
        "seeds": sweep.seeds,
        "max_seeds": sweep.max_seeds,
        "first_seed": sweep.first_seed,
        "samples": sweep.samples if split_grid(sweep.grid)[1] and not sweep.for_each else None,
        "preset": "none" if str(sweep.preset).lower() == "none" else None,
    }
    options |= {x: getattr(sweep, x) for x in SEARCH_OPTIONS}
    given = {name: value for name, value in options.items() if value} | sweep.question.given
    return run_command(words, given, "tune" if sweep.for_each else "run")


def typed_grid(sweep: Sweep) -> dict[str, list[str]]:
    listed, ranged = split_grid(sweep.grid)
    typed = {name: [*map(as_typed, values)] for name, values in listed.items()}
    return typed | {name: [str(span)] for name, span in ranged.items()}


def as_typed(value: Any) -> str:
    if isinstance(value, type):
        return reference_to(value)
    if not isinstance(value, list | tuple):
        return show(value)
    return ("x" if all(map(is_number, value)) else "+").join(map(as_typed, value))
