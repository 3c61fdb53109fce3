"""Plans the trials of `--for-each`: the same searches for each value of one axis.

One search may be lucky, so each side has several, and the test counts each as one sample. Their
trials are drawn beforehand, so all of them train as one sweep. rounds.py then plans the winners.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ppo_jax.config.usage import idle_settings
from ppo_jax.errors import InputError, did_you_mean
from ppo_jax.results.for_each import ForEach, Trials
from ppo_jax.results.plans import FIRST_FRESH_SEED, INIT_FROM, Plan
from ppo_jax.settings.declare import Setting
from ppo_jax.settings.names import canonical_setting
from ppo_jax.settings.ranges import Range
from ppo_jax.settings.values import show
from ppo_jax.sweeps.grid import MAX_CONFIGS, MAX_RUNS, MAX_SEED, canonical, seeds_of, split_grid
from ppo_jax.sweeps.judging import check_baseline
from ppo_jax.sweeps.spelling import command_of, typed_grid
from ppo_jax.sweeps.sweep import Sweep

TRIALS = Setting("trials", int, 16, at_least=1, at_most=10_000)
SEARCHES = Setting("searches", int, 8, at_least=3, at_most=1000)
FRESH_SEEDS = Setting("fresh_seeds", int, 0, at_least=3, at_most=MAX_RUNS)
FRESH_SEEDS_A_WINNER = 4
# All are floats, so that every trial shares one compiled program.
DEFAULT_RANGES = {
    "learning_rate": "log(0.0001,0.1)",
    "gae_lambda": "uniform(0.7,1)",
    "clip_eps": "log(0.05,0.4)",
}
REDRAWS = 200  # of a trial whose settings do not fit together

Point = dict[str, Any]
MakePlan = Callable[..., Plan]  # as in planning.py, for the folder at hand


def plan_trials(sweep: Sweep, make_plan: MakePlan) -> Plan:
    axis = canonical_setting(str(sweep.for_each))
    sides, space = _sides_and_space(sweep, axis)
    untuned = make_plan(sides, strict=False)
    if len({config.id for config in untuned.configs}) < 2 * len(untuned.seeds):
        raise InputError(f"--for-each {axis} needs two or more different values of {axis}.")
    assert untuned.question
    untuned.question.check_direction()
    check_baseline(untuned.question, [untuned])
    if not split_grid(space)[1]:
        space |= _default_ranges(sweep, untuned)
    _check_space(space, sweep)
    (trials, searches, fresh_seeds), command = _sizes(sweep), command_of(sweep)
    if (count := len(untuned.configs) * searches * trials) > MAX_CONFIGS:
        raise InputError(f"This is {count:,} trials, and the limit is {MAX_CONFIGS:,}.")

    def planned(fits: Callable[[Point], bool]) -> Plan:
        # Keyed by the first seed, so that another --first-seed repeats the whole comparison anew.
        drawn = (_points(space, trials, [fresh_seeds.start, x], fits) for x in range(searches))
        return make_plan(replace(sides, points=[*itertools.chain(*drawn)], command=command))

    try:
        plan = planned(lambda point: True)
    except InputError as error:
        if not error.settings:
            raise
        plan = planned(lambda point: _fits(replace(sides, points=[point]), make_plan))
    if any(config.start for config in plan.configs):
        raise InputError(f"--for-each needs fresh seeds, and {INIT_FROM} has no policy for those.")
    return replace(
        _with_searches(plan, axis, trials, searches, fresh_seeds),
        searched={name: ",".join(x) for name, x in typed_grid(replace(sweep, grid=space)).items()},
    )


def _sides_and_space(sweep: Sweep, axis: str) -> tuple[Sweep, dict[str, Any]]:
    """The sweep of the sides alone, and the grid of what is searched."""
    if sweep.has_auto_seeds or sweep.points:
        raise InputError("--for-each takes a number of seeds for each trial, and no points.")
    grid, (listed, ranged) = canonical(sweep.grid), split_grid(sweep.grid)
    axes = ["variant"] if sweep.variants else [name for name, xs in listed.items() if len(xs) > 1]
    if axis not in axes:
        cause = "is a range" if axis in ranged else "is not swept"
        cause = "cannot go with variants" if sweep.variants else cause
        choices = (
            f" Choose {' or '.join(axes)}." if axes else " Give values, as in c_entropy=0,0.01."
        )
        raise InputError(f"--for-each {axis}: that {cause}.{did_you_mean(axis, axes) or choices}")
    space = {x: grid[x] for x in grid if x != axis and (x in ranged or len(listed[x]) > 1)}
    return replace(sweep, grid={x: grid[x] for x in grid if x not in space}), space


def _default_ranges(sweep: Sweep, untuned: Plan) -> dict[str, Any]:
    """Without whatever the user has given for all runs, and whatever no side uses."""
    given = {*canonical(sweep.grid), *canonical(sweep.settings)}
    idle = set.intersection(*({*idle_settings(vars(ppo))} for ppo in untuned.ppos.values()))
    return {name: span for name, span in DEFAULT_RANGES.items() if name not in given | idle}


def _check_space(space: Mapping[str, Any], sweep: Sweep) -> None:
    if not space:
        raise InputError("Nothing is left to tune. Give a range, as in 'gamma=uniform(0.9,0.999)'.")
    tables = sweep.settings, *sweep.variants.values(), *sweep.per_env.values()
    for name in space:
        if name.startswith("env.") or name == "total_steps":
            choice = "longest budget" if name == "total_steps" else "easiest task"
            raise InputError(f"A search over {name} would choose the {choice}. Give it one value.")
        if any(name in canonical(table) for table in tables):
            raise InputError(
                f"{name} would be searched, but some runs are given a value of it. Take that "
                "value out, or give the ranges to search yourself and leave this one out."
            )


def _sizes(sweep: Sweep) -> tuple[int, int, range]:
    """The trials of a search, the searches of a side, and the side's fresh seeds from 0."""
    trials = int(TRIALS.read(TRIALS.default if sweep.trials is None else sweep.trials))
    searches = int(SEARCHES.read(SEARCHES.default if sweep.searches is None else sweep.searches))
    usual = FRESH_SEEDS_A_WINNER * searches
    fresh = int(FRESH_SEEDS.read(usual if sweep.fresh_seeds is None else sweep.fresh_seeds))
    if fresh < searches and sweep.searches is not None:
        raise InputError(f"--fresh-seeds must be at least {searches}, one for each search.")
    first = seeds_of(sweep, None).start
    return trials, min(searches, fresh), range(first, first + fresh)


def _points(
    space: Mapping[str, Any], trials: int, seed: list[int], fits: Callable[[Point], bool]
) -> Iterator[Point]:
    """A Latin hypercube, which has one trial in each of `trials` equal parts of every range."""
    from scipy.stats import qmc

    listed, ranged = split_grid(space)
    names, random = sorted(space), np.random.default_rng(seed)

    def value(among: Range | list[Any], share: float) -> Any:
        return among.at(share) if isinstance(among, Range) else among[int(share * len(among))]

    def point(shares: np.ndarray) -> Point:
        pairs = zip(names, shares.tolist(), strict=True)
        return {name: value(ranged.get(name) or listed[name], share) for name, share in pairs}

    for shares in qmc.LatinHypercube(len(names), rng=random).random(trials):
        tries = map(point, [shares, *random.random((REDRAWS, len(names)))])
        if (fitting := next(filter(fits, tries), None)) is None:
            raise InputError(
                f"Hardly any trial has settings that fit together, as {point(shares)}."
            )
        yield fitting


def _fits(sweep: Sweep, make_plan: MakePlan) -> bool:
    try:
        make_plan(sweep, strict=False)
    except InputError as error:
        if not error.settings:
            raise
        return False
    return True


def _with_searches(plan: Plan, axis: str, trials: int, searches: int, fresh: range) -> Plan:
    """`plan` has the seeds of one trial. Each search gets as many of its own."""
    configs = {config.id: config for config in plan.configs}
    seeds = {env: range(x.start, x.start + searches * len(x)) for env, x in plan.seeds.items()}
    if max(fresh[-1], *(own[-1] for own in seeds.values())) > MAX_SEED:
        raise InputError(f"The last seed would be over the limit of {MAX_SEED}.")
    # A value that is spelt twice makes the same side twice.
    each_side = dict.fromkeys(itertools.batched(plan.point_ids, trials * searches, strict=True))
    runs = sum(len(seeds[configs[ids[0]].env]) * trials + len(fresh) for ids in each_side)
    if runs > MAX_RUNS:
        raise InputError(f"This is {runs:,} runs, and the limit is {MAX_RUNS:,}.")

    sides, own_seeds = [], defaultdict[str, set[int]](set)
    for ids in each_side:
        env, side = configs[ids[0]].env, []
        their_seeds = itertools.batched(seeds[env], len(plan.seeds[env]), strict=True)
        pairs = zip(itertools.batched(ids, trials, strict=True), their_seeds, strict=True)
        if len({*ids}) == 1 < trials:
            raise InputError(
                f"{axis}={show(configs[ids[0]].values[axis])} has none of the searched settings, "
                "so it would not be tuned. Add a range that every side has, such as learning_rate."
            )
        for number, (tried, own) in enumerate(pairs):
            fresh_seeds = [FIRST_FRESH_SEED + seed for seed in fresh[number::searches]]
            side.append(Trials([*dict.fromkeys(tried)], [*own], fresh_seeds))
            for key in tried:
                own_seeds[key].update(own)
        sides.append(side)
    assert plan.question
    return replace(
        plan,
        seeds=seeds,
        own_seeds={key: sorted(own) for key, own in own_seeds.items()},
        for_each=ForEach(axis, sides, plan.question.column, plan.question.lower_is_better),
    )
