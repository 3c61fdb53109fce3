"""Turns a Sweep into a Plan. Everything that a user can get wrong is refused here."""

import itertools
import math
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ppo_jax.algorithm.contracts import check_contracts, needs_checking
from ppo_jax.config.memory import check_fits_limit
from ppo_jax.config.ppo import PPO
from ppo_jax.config.resolver import Resolved, Resolver
from ppo_jax.errors import InputError
from ppo_jax.results.folder import Folder, PathLike
from ppo_jax.results.plans import Config, Plan
from ppo_jax.settings.declare import Setting
from ppo_jax.settings.modes import current_modes
from ppo_jax.settings.names import canonical_setting
from ppo_jax.settings.values import is_number, show
from ppo_jax.sweeps import origins, ranges
from ppo_jax.sweeps.stored import file_digests
from ppo_jax.sweeps.sweep import Sweep
from ppo_jax.usercode.loader import Loader, reference_to

MAX_RUNS = 1_000_000
MAX_CONFIGS = 100_000
MAX_SEED = 2**31 - 1
LAYER_SETTINGS = ("network.hidden", "network.channels")

SEEDS = Setting("seeds", int, 1, at_least=1)
FIRST_SEED = Setting("first_seed", int, 0, at_least=0, at_most=MAX_SEED)
SAMPLES = Setting("samples", int, 16, at_least=1, at_most=MAX_CONFIGS)


def make_plan(sweep: Sweep, folder: Folder | None = None, strict: bool = True) -> Plan:
    """The defaults and presets of the plans that are already in `folder` still hold.

    Without `strict`, a setting that no run uses is let pass: the sweep is part of a larger one.
    """
    try:
        return _make_plan(sweep, folder, strict)
    except InputError as error:
        if sweep.file is None:
            raise
        raise InputError(f"{sweep.file}: {error}", error.settings) from error.__cause__


def _make_plan(sweep: Sweep, folder: Folder | None, strict: bool) -> Plan:
    roots = [str(sweep.file.resolve().parent)] if sweep.file else []
    roots = list(dict.fromkeys([*roots, str(Path.cwd())]))
    earlier = folder.plans() if folder and folder.has_plans() else []
    loader = Loader(roots, file_digests=file_digests(folder, earlier) if folder else {})
    stored: dict[str, dict[str, Any]] = {}
    for plan in earlier:
        stored |= {scope: old | stored.get(scope, {}) for scope, old in plan.defaults.items()}
    resolver = Resolver(PPO.settings(), sweep.preset, stored, loader)

    per_env = _per_env(sweep, resolver)
    seeds = {env: _seeds(sweep, own.pop("seeds", sweep.seeds)) for env, own in per_env.items()}
    points = _points(sweep, per_env, sum(map(len, seeds.values())))
    fixed, as_stored = _table(sweep.settings), _StoredConfigs(earlier)
    configs: dict[str, Config] = {}
    to_check: dict[Any, PPO] = {}
    for env, own in per_env.items():
        for variant, given in points:
            resolved = resolver.resolve(env, {**fixed, **own, **given})
            check_fits_limit(ppo := PPO.from_resolved(resolved))
            if needs_checking(ppo, bool(resolved.code)):
                to_check.setdefault(jax.tree.structure(ppo), ppo)
            config = as_stored(_config(resolved, variant), resolved.earlier)
            if (twin := configs.setdefault(config.id, config)).variant != variant:
                raise InputError(f"Variants {twin.variant} and {variant} have the same settings.")
    if strict:
        resolver.check_all_used()
    for ppo in to_check.values():
        check_contracts(ppo)
    return Plan(
        configs=list(configs.values()),
        seeds=seeds,
        defaults=resolver.defaults.used,
        roots=roots if any(config.code for config in configs.values()) else [],
        command=sweep.command or _command(sweep),
        created=origins.now(),
        origin=origins.of_plan(),
        copies=loader.copies,
    )


def _config(resolved: Resolved, variant: str) -> Config:
    return Config(
        env=resolved.env,
        settings=resolved.settings,
        code=resolved.code,
        modes=current_modes(),
        env_defaults=resolved.env_defaults,
        variant=variant,
        asked_steps=resolved.fields["total_steps"],
    )


def _table(table: Mapping[str, Any]) -> dict[str, Any]:
    named = {canonical_setting(name): value for name, value in table.items()}
    if len(named) < len(table):
        raise InputError(f"A setting is given twice among {', '.join(table)}.")
    return named


def _per_env(sweep: Sweep, resolver: Resolver) -> dict[str, dict[str, Any]]:
    per_env: dict[str, dict[str, Any]] = {resolver.env_name(env): {} for env in sweep.envs}
    if not per_env:
        raise InputError("Name at least one environment. `ppo-jax envs` lists them.")
    for env, table in sweep.per_env.items():
        if resolver.env_name(env) not in per_env:
            raise InputError(f"per_env names {env}, which is not among the environments.")
        per_env[resolver.env_name(env)] = _table(table)
    return per_env


def _seeds(sweep: Sweep, count: Any) -> range:
    first = int(FIRST_SEED.read(sweep.first_seed))
    seeds = range(first, first + int(SEEDS.read(count)))
    if len(seeds) <= MAX_RUNS and seeds[-1] > MAX_SEED:
        raise InputError(f"The last seed would be {seeds[-1]}; the limit is {MAX_SEED}.")
    return seeds


def split_grid(grid: Mapping[str, Any]) -> tuple[dict[str, list[Any]], dict[str, ranges.Range]]:
    """The axes that list their values, and those that give a range."""
    listed, ranged = {}, {}
    for name, given in _table(grid).items():
        if isinstance(given, range) and len(given) > MAX_CONFIGS:
            raise InputError(f"{name} has {len(given):,} values; the limit is {MAX_CONFIGS:,}.")
        is_list = isinstance(given, list | tuple | range) or np.ndim(given) == 1
        values = list(given) if is_list else [given]
        if not values:
            raise InputError(f"{name} has no values.")
        widths = [str(value) for value in values if name in LAYER_SETTINGS]
        if len(widths) > 1 and len({*widths}) == 1 and widths[0].isdigit():
            raise InputError(
                f"{name}={','.join(widths)} is ambiguous, because each value is a network. "
                f"For one network with these layers, write {'x'.join(widths)}."
            )
        if len(values) == 1 and (span := ranges.read_range(name, values[0])):
            ranged[name] = span
        else:
            listed[name] = values
    return listed, ranged


def _points(
    sweep: Sweep, per_env: Mapping[str, Mapping[str, Any]], seeds_a_point: int
) -> list[tuple[str, dict[str, Any]]]:
    """The variant's name and the settings of each point of the sweep."""
    listed, ranged = split_grid(sweep.grid)
    variants = {str(name): _table(table) for name, table in sweep.variants.items()} or {"": {}}
    for table in (_table(sweep.settings), *variants.values(), *per_env.values()):
        for name in table.keys() & (listed.keys() | ranged.keys()):
            raise InputError(f"{name} is both an axis of the grid and a fixed setting.")

    samples = int(SAMPLES.read(sweep.samples)) if ranged else 1
    count = (
        len(variants) * samples * len(sweep.points or [{}]) * math.prod(map(len, listed.values()))
    )
    if count * seeds_a_point > MAX_RUNS or count * len(per_env) > MAX_CONFIGS:
        raise InputError(
            f"This is {count * seeds_a_point:,} runs of {count * len(per_env):,} settings. "
            f"The limit is {MAX_RUNS:,} runs and {MAX_CONFIGS:,} settings."
        )
    drawn = [x | _table(y) for x in ranges.sample(ranged, samples) for y in sweep.points or [{}]]
    return [
        (variant, {**table, **dict(zip(listed, values, strict=True)), **point})
        for variant, table in variants.items()
        for values in itertools.product(*listed.values())
        for point in drawn
    ]


class _StoredConfigs:
    """A run that was stored before some setting existed is the run that does as it did."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        self._stored = {config.id: config for plan in plans for config in plan.configs}
        self._shapes = {frozenset(config.settings) for config in self._stored.values()}

    def __call__(self, config: Config, earlier: Mapping[str, Any]) -> Config:
        for names in self._shapes if config.id not in self._stored else ():
            added = config.settings.keys() - names
            if all(name in earlier and config.settings[name] == earlier[name] for name in added):
                kept = {k: v for k, v in config.settings.items() if k in names}
                if (then := replace(config, settings=kept)).id in self._stored:
                    return then
        return config


def _command(sweep: Sweep) -> str:
    """The command line for a sweep that was made in Python, or failing that its Python."""
    if sweep.variants or sweep.per_env or sweep.points:
        return f"ppo_jax.run({sweep!r})"
    listed, ranged = split_grid(sweep.grid)
    words = [",".join(map(_as_typed, sweep.envs))]
    for name, values in ({k: [v] for k, v in _table(sweep.settings).items()} | listed).items():
        words.append(f"{name}={','.join(map(_as_typed, values))}")
    words += [f"{name}={r.kind}({show(r.low)},{show(r.high)})" for name, r in ranged.items()]
    words += ["--seeds", str(sweep.seeds)]
    words += ["--first-seed", str(sweep.first_seed)] if sweep.first_seed else []
    words += ["--samples", str(sweep.samples)] if ranged else []
    words += ["--preset", "none"] if str(sweep.preset).lower() == "none" else []
    return shlex.join(["ppo-jax", "run", *words])


def _as_typed(value: Any) -> str:
    if isinstance(value, type):
        return reference_to(value)
    if not isinstance(value, list | tuple):
        return show(value)
    return ("x" if all(map(is_number, value)) else "+").join(map(_as_typed, value))


def plan_sweep(sweep: Sweep, out: PathLike | None) -> tuple[Folder, Plan]:
    """The folder `out`, or a new one, and the sweep's plan in it. Writes nothing."""
    if out is None:
        plan = make_plan(sweep)
        return _unused_folder(plan), plan
    folder = Folder(Path(out).expanduser())
    folder.check_usable()
    return folder, make_plan(sweep, folder)


def _unused_folder(plan: Plan) -> Folder:
    env = re.sub(r"[^\w-]+", "_", plan.configs[0].env.rpartition(":")[2])
    stem = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{env}_{os.getpid()}"
    paths = (Path("runs", stem + (f"-{n}" if n else "")) for n in itertools.count())
    folder = Folder(next(path for path in paths if not path.exists()))
    folder.check_usable()
    return folder
