"""Turns a Sweep into a Plan. Everything that a user can get wrong is refused here."""

import itertools
import math
import os
import re
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import jax

from ppo_jax.config.memory import check_fits_limit
from ppo_jax.config.ppo import PPO
from ppo_jax.config.resolver import Resolved, Resolver
from ppo_jax.errors import InputError
from ppo_jax.pure.training import check_parts
from ppo_jax.results.folder import Folder, History, PathLike
from ppo_jax.results.log import MAX_POINTS
from ppo_jax.results.plans import INIT_FROM, NO_START, Config, Plan, roots_of
from ppo_jax.results.questions import Question
from ppo_jax.settings.modes import current_modes
from ppo_jax.statistics.scores import check_within_budget
from ppo_jax.sweeps import origins
from ppo_jax.sweeps.for_each import plan_trials
from ppo_jax.sweeps.grid import canonical, points_of, seeds_of, split_grid
from ppo_jax.sweeps.judging import check_baseline, check_column
from ppo_jax.sweeps.rounds import first_round
from ppo_jax.sweeps.spelling import command_of
from ppo_jax.sweeps.stored import StoredConfigs, loader_for, stored_defaults
from ppo_jax.sweeps.sweep import Sweep
from ppo_jax.sweeps.transfer import StartFinder, check_same_policy, inherited
from ppo_jax.usercode.loader import Loader
from ppo_jax.usercode.watching import count_reads


def make_plan(
    sweep: Sweep, folder: Folder | None = None, strict: bool = True, stored_code: bool = False
) -> Plan:
    """The defaults, presets and question of the plans that are already in `folder` still hold.

    Without `strict`, a setting may go unused, because the sweep is only a part of a search.
    With `stored_code`, the user's classes are the folder's latest copies, as for a resume.
    """
    try:
        reads = count_reads()
        plan = _make_plan(sweep, folder, strict, stored_code)
        # Only running the user's code shows which files are part of it.
        return plan if count_reads() == reads else _make_plan(sweep, folder, strict, stored_code)
    except InputError as error:
        if sweep.file is None:
            raise
        raise InputError(f"{sweep.file}: {error}", error.settings) from error.__cause__


def _make_plan(sweep: Sweep, folder: Folder | None, strict: bool, stored_code: bool) -> Plan:
    history = folder.history() if folder else History([], Question(), "")
    earlier, question = history.plans, sweep.question.completed_by(history.question)
    if earlier and bool(history.for_each) != bool(sweep.for_each):
        raise InputError("A folder holds either plain sweeps or --for-each. Choose a new --out.")
    roots = [str(sweep.file.resolve().parent)] if sweep.file else []
    roots += roots_of(earlier) if stored_code else []
    roots = list(dict.fromkeys([*roots, str(Path.cwd())]))
    loader = loader_for(folder, earlier, roots) if folder else Loader(roots)
    code = {k: v for plan in earlier for x in plan.configs for k, v in x.code.items()}
    defaults = stored_defaults(earlier)
    resolver = Resolver(PPO.settings(), sweep.preset, defaults, loader, code if stored_code else {})
    starts = StartFinder(roots, folder.path if folder else None)

    per_env = _per_env(sweep, resolver)
    seeds = {env: seeds_of(sweep, own.pop("seeds", None)) for env, own in per_env.items()}
    points = points_of(sweep, per_env, sum(map(len, seeds.values())))
    fixed, stored = canonical(sweep.settings), StoredConfigs(earlier)
    configs: dict[str, Config] = {}
    ppos: dict[str, PPO] = {}
    point_ids = []
    shapes: dict[Any, tuple[PPO, bool]] = {}  # one of each, and whether it has the user's code
    for env, own in per_env.items():
        for variant, point in points:
            given = {**fixed, **own, **point}
            resolved, ppo, config = _resolve(env, variant, given, seeds[env], resolver, starts)
            shapes.setdefault(jax.tree.structure(ppo), (ppo, bool(resolved.code)))
            ppos[config.id] = ppo
            config = stored.twin_of(config, resolved.earlier)
            point_ids.append(config.id)
            if (twin := configs.setdefault(config.id, config)).variant != variant:
                raise InputError(f"Variants {twin.variant} and {variant} have the same settings.")
    if strict:
        resolver.usage.check()
    for ppo, has_code in shapes.values():
        check_parts(ppo, has_code)
    digests = {digest for config in configs.values() for digest in config.code.values()}
    plan = Plan(
        configs=list(configs.values()),
        seeds=seeds,
        defaults=resolver.defaults.used,
        roots=roots if any(x.code or x.start for x in configs.values()) else [],
        command=command_of(sweep),
        created=origins.now(),
        origin=origins.of_plan(),
        question=question,
        copies={k: v for k, v in (starts.copies | loader.copies).items() if k in digests},
        policies=starts.policies,
        ppos=ppos,
        point_ids=point_ids,
        searched={name: str(span) for name, span in split_grid(sweep.grid)[1].items()},
    )
    plan = first_round(plan) if sweep.has_auto_seeds else plan
    if strict and sweep.column:
        check_column(question, [ppo for ppo, _ in shapes.values()])
    if strict:
        check_within_budget(question, plan.configs)
        check_baseline(question, [*earlier, plan])
    return plan


def _resolve(
    env: str,
    variant: str,
    given: dict[str, Any],
    seeds: range,
    resolver: Resolver,
    starts: StartFinder,
) -> tuple[Resolved, PPO, Config]:
    init_from = given.pop(INIT_FROM, NO_START)
    resolved = resolver.resolve(env, given)
    if found := starts.find(init_from, config_of(resolved, variant)):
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
                f"{name} must be {least} or more here, as it acts at most {MAX_POINTS} times a run."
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


def _per_env(sweep: Sweep, resolver: Resolver) -> dict[str, dict[str, Any]]:
    per_env: dict[str, dict[str, Any]] = {resolver.env_name(env): {} for env in sweep.envs}
    if not per_env:
        raise InputError("Name at least one environment. `ppo-jax envs` lists them.")
    for env, table in sweep.per_env.items():
        if resolver.env_name(env) not in per_env:
            raise InputError(f"per_env names {env}, which is not among the environments.")
        per_env[resolver.env_name(env)] = canonical(table)
    return per_env


def plan_sweep(sweep: Sweep, out: PathLike | None) -> tuple[Folder, Plan]:
    """The folder `out`, or a new one, and the sweep's plan in it. Writes nothing."""
    folder = None if out is None else Folder.at(out)
    if folder:
        folder.check_usable()
    if sweep.for_each:
        plan = plan_trials(sweep, partial(make_plan, folder=folder))
    elif any(size is not None for size in (sweep.trials, sweep.searches, sweep.fresh_seeds)):
        raise InputError("trials, searches and fresh_seeds are for tune, or go with --for-each.")
    else:
        plan = make_plan(sweep, folder)
    return folder or unused_folder(plan), plan


def unused_folder(plan: Plan) -> Folder:
    env = re.sub(r"[^\w-]+", "_", plan.configs[0].env.rpartition(":")[2])
    stem = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{env}_{os.getpid()}"
    paths = (Path("runs", stem + (f"-{n}" if n else "")) for n in itertools.count())
    folder = Folder(next(path for path in paths if not path.exists()))
    folder.check_usable()
    return folder
