"""Turns a Sweep into a Plan. Everything that a user can get wrong is refused here."""

import itertools
import math
import os
import re
import shlex
from collections.abc import Mapping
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
from ppo_jax.results.log import MAX_POINTS
from ppo_jax.results.plans import INIT_FROM, NO_START, Config, Plan
from ppo_jax.results.questions import completed
from ppo_jax.settings.declare import Setting
from ppo_jax.settings.modes import current_modes
from ppo_jax.settings.names import canonical_setting
from ppo_jax.settings.values import is_number, show
from ppo_jax.sweeps import origins, ranges
from ppo_jax.sweeps.judging import check_judging
from ppo_jax.sweeps.rounds import first_round
from ppo_jax.sweeps.stored import StoredConfigs, loader_for, stored_defaults
from ppo_jax.sweeps.sweep import Sweep
from ppo_jax.sweeps.transfer import StartFinder, check_same_policy, inherited
from ppo_jax.usercode.loader import Loader
from ppo_jax.usercode.references import reference_to
from ppo_jax.usercode.watching import count_reads

MAX_RUNS = 1_000_000
MAX_CONFIGS = 100_000
MAX_SEED = 2**31 - 1
LAYER_SETTINGS = ("network.hidden", "network.channels")

SEEDS = Setting("seeds", int, 1, at_least=1)
MAX_SEEDS = Setting("max_seeds", int, 60, at_least=3)
FIRST_SEED = Setting("first_seed", int, 0, at_least=0, at_most=MAX_SEED)
SAMPLES = Setting("samples", int, 16, at_least=1, at_most=MAX_CONFIGS)


def make_plan(
    sweep: Sweep, folder: Folder | None = None, strict: bool = True, as_before: bool = False
) -> Plan:
    """The defaults, presets and question of the plans that are already in `folder` still hold.

    Without `strict`, a setting that no run uses is let pass: the sweep is part of a larger one.
    With `as_before`, the user's classes are the folder's latest copies, as for a resume.
    """
    try:
        reads = count_reads()
        plan = _make_plan(sweep, folder, strict, as_before)
        # Only running the user's code shows which files are part of it.
        return plan if count_reads() == reads else _make_plan(sweep, folder, strict, as_before)
    except InputError as error:
        if sweep.file is None:
            raise
        raise InputError(f"{sweep.file}: {error}", error.settings) from error.__cause__


def _make_plan(sweep: Sweep, folder: Folder | None, strict: bool, as_before: bool) -> Plan:
    earlier = folder.plans() if folder and folder.has_plans() else []
    roots = [str(sweep.file.resolve().parent)] if sweep.file else []
    roots += [root for plan in reversed(earlier) for root in plan.roots] if as_before else []
    roots = list(dict.fromkeys([*roots, str(Path.cwd())]))
    loader = loader_for(folder, earlier, roots) if folder else Loader(roots)
    code = {k: v for plan in earlier for x in plan.configs for k, v in x.code.items() if as_before}
    resolver = Resolver(PPO.settings(), sweep.preset, stored_defaults(earlier), loader, code)
    transfer = StartFinder(roots, folder.path if folder else None)

    per_env = _per_env(sweep, resolver)
    seeds = {env: _seeds(sweep, own.pop("seeds", None)) for env, own in per_env.items()}
    points = _points(sweep, per_env, sum(map(len, seeds.values())))
    fixed, as_stored = _table(sweep.settings), StoredConfigs(earlier)
    configs: dict[str, Config] = {}
    shapes: dict[Any, tuple[PPO, bool]] = {}  # one of each, and whether it has the user's code
    for env, own in per_env.items():
        for variant, point in points:
            given = {**fixed, **own, **point}
            resolved, ppo, config = _resolve(env, variant, given, seeds[env], resolver, transfer)
            shapes.setdefault(jax.tree.structure(ppo), (ppo, bool(resolved.code)))
            config = as_stored(config, resolved.earlier)
            if (twin := configs.setdefault(config.id, config)).variant != variant:
                raise InputError(f"Variants {twin.variant} and {variant} have the same settings.")
    if strict:
        resolver.usage.check()
    for ppo, has_code in shapes.values():
        if needs_checking(ppo, has_code):
            check_contracts(ppo)
    digests = {digest for config in configs.values() for digest in config.code.values()}
    plan = Plan(
        configs=list(configs.values()),
        seeds=seeds,
        defaults=resolver.defaults.used,
        roots=roots if any(x.code or x.start for x in configs.values()) else [],
        command=sweep.command or _command(sweep),
        created=origins.now(),
        origin=origins.of_plan(),
        judging=completed(sweep.judging, folder.question() if folder else {}),
        copies={k: v for k, v in (transfer.copies | loader.copies).items() if k in digests},
        policies=transfer.policies,
    )
    plan = first_round(plan) if sweep.has_auto_seeds else plan
    if strict:
        check_judging([*earlier, plan], [ppo for ppo, _ in shapes.values()], bool(sweep.column))
    return plan


def _resolve(
    env: str,
    variant: str,
    given: dict[str, Any],
    seeds: range,
    resolver: Resolver,
    transfer: StartFinder,
) -> tuple[Resolved, PPO, Config]:
    init_from = given.pop(INIT_FROM, NO_START)
    resolved = resolver.resolve(env, given)
    if found := transfer.find(init_from, config_of(resolved, variant)):
        source, start = found
        stored = source.results.configs[start.config]
        resolved = resolver.resolve(
            env, given, inherited(stored, given), source.code_of(stored, given)
        )
    check_fits_limit(ppo := PPO.from_resolved(resolved))
    config = config_of(resolved, variant)
    for name in ("eval_every", "keep_every"):
        every = getattr(ppo, name)
        if every and min(config.total_updates, config.total_steps // every) > MAX_POINTS:
            least = math.ceil(config.total_steps / MAX_POINTS)
            raise InputError(
                f"{name} can act {MAX_POINTS} times a run, so here it must be {least} or more."
            )
    if found:
        check_same_policy(stored, config)
        source.take(start, seeds, ppo)
        config = replace(config, start=start)
    return resolved, ppo, config


def config_of(resolved: Resolved, variant: str) -> Config:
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
    """`count` is an environment's own. With automatic seeds, these are the most that it can get."""
    if sweep.max_seeds is not None and not sweep.has_auto_seeds:
        raise InputError("--max-seeds goes with --seeds auto.")
    if sweep.has_auto_seeds:
        most = MAX_SEEDS.default if sweep.max_seeds is None else sweep.max_seeds
        count = MAX_SEEDS.read(most if count is None else count)
    first = int(FIRST_SEED.read(sweep.first_seed))
    seeds = range(first, first + int(SEEDS.read(sweep.seeds if count is None else count)))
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


def _command(sweep: Sweep) -> str:
    """The command line for a sweep that was made in Python, or failing that its Python."""
    is_judged = (sweep.baseline, sweep.margin, sweep.lower_is_better) != (None,) * 3
    if sweep.variants or sweep.per_env or sweep.points or is_judged:
        return f"ppo_jax.run({sweep!r})"
    listed, ranged = split_grid(sweep.grid)
    words = [",".join(map(as_typed, sweep.envs))]
    for name, values in ({k: [v] for k, v in _table(sweep.settings).items()} | listed).items():
        words.append(f"{name}={','.join(map(as_typed, values))}")
    words += [f"{name}={span}" for name, span in ranged.items()]
    words += ["--seeds", str(sweep.seeds)]
    words += ["--max-seeds", str(sweep.max_seeds)] if sweep.max_seeds else []
    words += ["--column", sweep.column] if sweep.column else []
    words += ["--first-seed", str(sweep.first_seed)] if sweep.first_seed else []
    words += ["--samples", str(sweep.samples)] if ranged else []
    words += ["--preset", "none"] if str(sweep.preset).lower() == "none" else []
    return shlex.join(["ppo-jax", "run", *words])


def as_typed(value: Any) -> str:
    if isinstance(value, type):
        return reference_to(value)
    if not isinstance(value, list | tuple):
        return show(value)
    return ("x" if all(map(is_number, value)) else "+").join(map(as_typed, value))


def plan_sweep(sweep: Sweep, out: PathLike | None) -> tuple[Folder, Plan]:
    """The folder `out`, or a new one, and the sweep's plan in it. Writes nothing."""
    if out is None:
        plan = make_plan(sweep)
        return unused_folder(plan), plan
    folder = Folder(Path(out).expanduser())
    folder.check_usable()
    return folder, make_plan(sweep, folder)


def unused_folder(plan: Plan) -> Folder:
    env = re.sub(r"[^\w-]+", "_", plan.configs[0].env.rpartition(":")[2])
    stem = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{env}_{os.getpid()}"
    paths = (Path("runs", stem + (f"-{n}" if n else "")) for n in itertools.count())
    folder = Folder(next(path for path in paths if not path.exists()))
    folder.check_usable()
    return folder
