"""Plans runs that only score a folder's policies, under other settings of the environment."""

import itertools
import math
import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ppo_jax.config.ppo import PPO
from ppo_jax.config.resolver import Resolver
from ppo_jax.errors import InputError
from ppo_jax.results.folder import Folder, PathLike
from ppo_jax.results.load import Results
from ppo_jax.results.plans import AT_STEP, NO_START, Config, Plan, Start, roots_of
from ppo_jax.results.stops import step_kept_for
from ppo_jax.settings.modes import in_modes
from ppo_jax.settings.values import show
from ppo_jax.sweeps import origins
from ppo_jax.sweeps.grid import MAX_CONFIGS, MAX_RUNS, split_grid
from ppo_jax.sweeps.planning import config_of, unused_folder
from ppo_jax.sweeps.stored import stored_defaults
from ppo_jax.sweeps.transfer import PolicyFolder


def plan_evaluation(
    directory: PathLike, grid: Mapping[str, Any], out: PathLike | None
) -> tuple[Folder, Plan]:
    """Values in `grid` change how policies are scored, or else choose among them."""
    source = PolicyFolder(Results(directory))
    results, (listed, ranged) = source.results, split_grid(grid)
    if ranged:
        raise InputError(f"evaluate takes lists of values, and {next(iter(ranged))} is a range.")
    changes = {name: values for name, values in listed.items() if _is_a_change(name)}
    seeds = _chosen(
        source, {name: values for name, values in listed.items() if name not in changes}
    )
    points = math.prod(map(len, changes.values()))
    if points * len(seeds) > MAX_CONFIGS or points * sum(map(len, seeds.values())) > MAX_RUNS:
        raise InputError(f"The limit is {MAX_RUNS:,} runs and {MAX_CONFIGS:,} settings.")

    folder = Folder(results.path)
    builder, resolvers = source.builder, dict[str, Resolver]()
    configs, own_seeds, ppos = {}, {}, {}
    for trained in (results.configs[key] for key in seeds):
        builder.check_unedited(trained)
        if (code := repr(trained.code)) not in resolvers:
            defaults = stored_defaults(results.plans)
            resolvers[code] = Resolver(
                PPO.settings(), "none", defaults, builder.loader, trained.code
            )
            resolvers[code].usage = next(iter(resolvers.values())).usage
        for values in itertools.product(*changes.values()):
            with in_modes(builder.modes(trained)):
                point = dict(zip(changes, values, strict=True))
                config, ppo = _scoring(trained, point, source, seeds[trained.id], resolvers[code])
            configs[config.id], ppos[config.id] = config, ppo
            own_seeds[config.id] = seeds[trained.id]
    next(iter(resolvers.values())).usage.check(changes)

    words = [f"{name}={','.join(map(show, values))}" for name, values in listed.items()]
    copies = {digest: folder.code(digest) for x in configs.values() for digest in x.code.values()}
    plan = Plan(
        configs=list(configs.values()),
        seeds={config.env: range(0) for config in configs.values()},
        own_seeds=own_seeds,
        defaults={},
        roots=[str(Path.cwd()), *roots_of(results.plans)],
        command=shlex.join(["ppo-jax", "evaluate", str(results.path), *words]),
        created=origins.now(),
        origin=origins.of_plan(),
        copies=copies | builder.loader.copies,
        policies=source.policies,
        ppos=ppos,
    )
    return _checked_folder(out) if out else unused_folder(plan), plan


def _is_a_change(name: str) -> bool:
    return name in ("eval_episodes", AT_STEP, "wrapper") or name.startswith(("env.", "wrapper."))


def _chosen(source: PolicyFolder, choices: Mapping[str, list[Any]]) -> dict[str, list[int]]:
    """The seeds of each configuration."""
    results = source.results
    runs = set(results.runs.index)
    for name, values in choices.items():
        if name not in results.runs:
            raise InputError(
                f"evaluate does not train, so it cannot change {name}. It changes env.NAME, "
                "wrapper, eval_episodes and at_step, and chooses runs by "
                f"{', '.join(['env', 'seed', *results.axes])}."
            )
        runs &= {run for value in values for run in results.find(**{name: value})}
    seeds = {key: [x for x, run in own.items() if run in runs] for key, own in source.runs.items()}
    if not runs:
        raise InputError(f"No run of {results.path} has all of those values.")
    return {key: own for key, own in seeds.items() if own}


def _scoring(
    trained: Config,
    point: dict[str, Any],
    source: PolicyFolder,
    seeds: list[int],
    resolver: Resolver,
) -> tuple[Config, PPO]:
    label = trained.start.label if trained.start else NO_START
    step, swept = step_kept_for(trained, point.pop(AT_STEP, None)), source.results.differences
    before = {name: trained.values.get(name, "none") for name in point if name in swept}
    start = Start(trained.id, step, False, label, before)
    given = (
        {**trained.settings, "bootstrap_timeouts": False}
        if "wrapper" in point
        else trained.settings
    )
    resolved = resolver.resolve(trained.env, {**given, **point})
    source.take(start, seeds, ppo := PPO.from_resolved(resolved))
    config = config_of(resolved, trained.variant)
    return replace(config, start=start, asked_steps=trained.asked_steps), ppo


def _checked_folder(out: PathLike) -> Folder:
    folder = Folder.at(out)
    folder.check_usable()
    if any(x.trains for plan in folder.history().plans for x in plan.configs):
        raise InputError(f"{folder.path} holds runs that trained. Choose another --out.")
    return folder
