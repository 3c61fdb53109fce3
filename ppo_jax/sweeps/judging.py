"""Checks, before anything trains, that a sweep can be judged as was asked."""

from collections.abc import Iterable, Sequence

import jax
import pandas as pd

from ppo_jax.algorithm.metrics import columns_of
from ppo_jax.algorithm.train import init, step
from ppo_jax.config.ppo import PPO
from ppo_jax.errors import InputError, did_you_mean
from ppo_jax.results.axes import axes_of, configs_of
from ppo_jax.results.load import SCORES
from ppo_jax.results.plans import Plan
from ppo_jax.statistics.baselines import choose_baselines, read_baseline
from ppo_jax.statistics.comparison import check_margin
from ppo_jax.statistics.groups import Group, by_task
from ppo_jax.statistics.scores import RETURNS, Score


def check_judging(plans: Sequence[Plan], ppos: Iterable[PPO], is_new_score: bool) -> None:
    """`plans` are the folder's, with the new one last, and `ppos` one of each shape in that."""
    judging = plans[-1].judging
    check_margin(judging["margin"] or 0.0)
    if is_new_score:
        check_score(Score(judging["column"], judging["lower_is_better"]), ppos)
    if judging["baseline"] is None and not plans[-1].round:
        return
    configs = configs_of(plans).values()
    axes, no_runs = axes_of(configs), pd.DataFrame()
    groups = [
        Group(config, config.env, {axis: config.values.get(axis) for axis in axes}, no_runs, place)
        for place, config in enumerate(configs)
    ]
    named = read_baseline(judging["baseline"], groups)
    baselines = choose_baselines(by_task(groups, named), named)[1]
    if plans[-1].round and all(group is baseline for group, baseline in baselines.items()):
        raise InputError("--seeds auto needs something to compare, as in c_entropy=0,0.01.")


def check_score(score: Score, ppos: Iterable[PPO]) -> None:
    if score.column in SCORES:
        return
    known = [*SCORES, *RETURNS]
    for ppo in ppos:
        if score.column in RETURNS or score.threshold is not None:
            if score.column.startswith("eval_") and not ppo.eval_every:
                raise InputError(f"{score.column} is read from the curves of eval_every. Set that.")
            continue
        state = init.eval_shape(ppo, jax.random.key(0))
        known += columns_of(step.eval_shape(ppo, state)[1])
    if score.column not in known and score.threshold is None:
        raise InputError(
            f"No run would have a score {score.column!r}.{did_you_mean(score.column, known)}"
        )
