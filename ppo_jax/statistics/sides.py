"""The sides of `--for-each`: which trial wins each search, and how the winners score afresh."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ppo_jax.errors import InputError
from ppo_jax.results.axes import env_label
from ppo_jax.results.for_each import ForEach, Trials
from ppo_jax.results.load import Results
from ppo_jax.results.questions import Question
from ppo_jax.statistics.groups import SEARCH, Group, in_order, scored_runs
from ppo_jax.statistics.scores import scores_of


def with_winners(results: Results, for_each: ForEach) -> ForEach:
    """Once all its trials have finished."""
    question = for_each.question
    runs = scored_runs(results, question)
    merit = (question.sign * runs[question.column]).fillna(-np.inf)
    # At a task's ceiling many scores tie, and the faster learner is the safer one.
    speed = scores_of(results, Question(column="area")).fillna(-np.inf)
    rows, merits = _rows(runs), np.stack([runs["status"] == "done", merit, speed], axis=1)

    def winner(trials: Trials) -> str:
        def rank(config: str) -> tuple[float, ...]:
            done, *means = merits[[rows[config, seed] for seed in trials.seeds]].mean(0)
            return done > 0, *means

        return max(trials.configs, key=rank)

    sides = [[replace(trials, winner=winner(trials)) for trials in side] for side in for_each.sides]
    return replace(for_each, sides=sides)


def sides_of(results: Results, question: Question) -> list[Group]:
    """One group a side. Its runs are its winners', on their fresh seeds."""
    _check_comparable(results)
    runs = scored_runs(results, question)
    rows, groups = _rows(runs), list[Group]()
    for for_each in results.for_each:
        for side in for_each.sides:
            searches = {
                rows[trials.winner, seed]: number
                for number, trials in enumerate(side)
                for seed in trials.fresh_seeds
            }
            own = runs.loc[[*searches]].assign(**{SEARCH: [*searches.values()]})
            config = results.configs[side[0].winner]
            values = {for_each.axis: config.values.get(for_each.axis)}
            groups.append(Group(config, env_label(config, results.axes), values, own, len(groups)))
    return in_order(groups)


def winners(results: Results) -> pd.DataFrame:
    """The settings that won the searches of `tune --for-each`.

    Args:
        results: What `tune` or `load` returned.

    Returns:
        One row for each environment, value of the axis and search, with the searched settings.
    """
    if not results.for_each:
        raise InputError(f"{results.path} has no winners: it is not from tune --for-each.")
    _check_comparable(results)
    rows = []
    for for_each in results.for_each:
        for side in for_each.sides:
            for number, trials in enumerate(side):
                config = results.configs[trials.winner]
                value = {for_each.axis: config.values.get(for_each.axis)}
                settings = {x: results.searched_value(config, x) for x in results.searched}
                rows.append(
                    {"env": env_label(config, results.axes), SEARCH: number} | value | settings
                )
    return pd.DataFrame(rows)


def _check_comparable(results: Results) -> None:
    if not all(for_each.has_winners for for_each in results.for_each):
        raise InputError(
            "The searches have not ended, so there are no winners to compare yet. "
            "`ppo-jax resume` goes on with them."
        )
    envs = [{results.configs[side[0].winner].env for side in x.sides} for x in results.for_each]
    is_apart = sum(map(len, envs)) == len(set.union(*envs))
    plans = (plan for plan in results.plans if plan.for_each in results.for_each)
    is_alike = len({repr((x.for_each and x.for_each.axis, x.searched)) for x in plans}) == 1
    if not (len(envs) == len(results.paths) and is_apart and is_alike):
        raise InputError(
            "A folder of tune --for-each can be joined only with others that have the same axis "
            "and ranges, and other environments. Otherwise the sides were not tuned alike."
        )


def _rows(runs: pd.DataFrame) -> dict[tuple[str, int], int]:
    return dict(zip(zip(runs["config"], runs["seed"], strict=True), runs.index, strict=True))
