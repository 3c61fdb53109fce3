"""What the trials of a sampled sweep or a search say: which settings matter, and how much."""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ppo_jax.errors import InputError
from ppo_jax.results.axes import axes_of, env_label
from ppo_jax.results.load import Results
from ppo_jax.results.plans import CODE
from ppo_jax.results.questions import Question
from ppo_jax.settings.names import canonical_setting
from ppo_jax.settings.values import is_number
from ppo_jax.statistics import surrogate
from ppo_jax.statistics.estimates import ALPHA, RESAMPLES
from ppo_jax.statistics.groups import describe, scored_runs, task_key

ONLY_METHOD = "ppo"
PERCENTILES = 5, 95  # of an environment's runs, which Adkins et al. put at 0 and 1


class TrialScores:
    """A trial is one configuration. Its score is its mean over the seeds that have finished.

    Attributes:
        table: One row a trial, with its `env`, `task`, `method` and `score`.
        settings: Its value on each axis, with the same index.
        by_seed: Its score on each seed.
    """

    def __init__(
        self, results: Results, question: Question, by: Sequence[str] | None = None
    ) -> None:
        self.question = question.completed_by(*results.questions)
        runs = scored_runs(results, self.question).dropna(subset=self.question.column)
        if results.for_each:  # neither the winners' fresh runs, nor trials that were asked before
            searches = (x for for_each in results.for_each for x in for_each.searches)
            asked = {run for x in searches for run in itertools.product(x.configs, x.seeds)}
            runs = runs[[run in asked for run in zip(runs["config"], runs["seed"], strict=True)]]
        self.by_seed = runs.groupby("config", sort=False)[self.question.column].agg(list)
        configs = [results.configs[key] for key in self.by_seed.index]
        axes = [axis for axis in axes_of(configs) if axis != f"{CODE}env"]
        values = [[results.searched_value(config, axis) for axis in axes] for config in configs]
        self.settings = pd.DataFrame(values, self.by_seed.index, axes)
        self.method_axes = _method_axes(results, axes) if by is None else list(by)
        if unknown := [axis for axis in self.method_axes if axis not in axes]:
            raise InputError(f"{unknown[0]} was not swept. The axes are {', '.join(axes)}.")
        envs = [env_label(config, results.axes) for config in configs]
        methods = [
            describe({axis: x.values.get(axis) for axis in self.method_axes}) for x in configs
        ]
        columns = {
            "env": envs,
            "task": [task_key(config, results.axes) for config in configs],
            "method": [method or ONLY_METHOD for method in methods],
            "score": self.by_seed.map(np.mean).to_numpy(float),
        }
        self.table = pd.DataFrame(columns, self.by_seed.index)

    @cached_property
    def importance(self) -> pd.DataFrame:
        rows = []
        for env, own in self.table.groupby("env", sort=False):
            settings = self.settings.loc[own.index]
            varying = settings.loc[:, settings.nunique(dropna=False) > 1]
            if len(varying.columns):
                rows.append(surrogate.shares(varying, own["score"].to_numpy()).assign(env=env))
        columns = ["env", "setting", "share", "low", "high", "explained"]
        return (
            pd.concat(rows, ignore_index=True)[columns] if rows else pd.DataFrame(columns=columns)
        )

    @cached_property
    def sensitivity(self) -> pd.DataFrame:
        """Empty unless there are several tasks."""
        tuned = [x for x in self.settings if x not in self.method_axes and not x.startswith("env.")]
        points = [*map(repr, self.settings[tuned].to_numpy(object).tolist())]
        sign, tasks = self.question.sign, self.table["task"]
        of_runs = (sign * self.by_seed.explode().astype(float)).groupby(tasks)
        low, high = (tasks.map(of_runs.quantile(percent / 100)) for percent in PERCENTILES)
        scores = ((sign * self.table["score"] - low) / (high - low)).where(high > low, 1.0)
        return sensitivity_of(self.table.assign(point=points, score=scores))

    def expected_best(self, trials: pd.Index) -> tuple[np.ndarray, bool]:
        """[3, N] For each number of trials up to N: the score of their winner, and its interval.

        The winner is chosen on some seeds and scored on another, unless a trial has only one. The
        flag says whether it was, since otherwise the score includes the winner's luck.
        """
        seeds = int(self.by_seed[trials].map(len).min())
        scores = self.question.sign * np.array([own[:seeds] for own in self.by_seed[trials]]).T
        chosen_by = scores.sum(0) - scores if seeds > 1 else scores
        return self.question.sign * expected_best(chosen_by, scores), seeds > 1


def expected_best(chosen_by: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """[3, N] From [folds, trials]: the mean of `scores` at the best of n random trials.

    The best of n draws is the trial of rank i with chance (i / N)^n - ((i - 1) / N)^n (Dodge et
    al., 2019). The interval is a bootstrap over the trials.
    """
    count, random = scores.shape[1], np.random.default_rng(0)
    shuffled = random.permutation(count)  # so that ties do not follow the order of the trials
    order = shuffled[chosen_by[:, shuffled].argsort(1, kind="stable")]
    ranked, draws = np.take_along_axis(scores, order, 1), np.arange(1, min(count, 128) + 1)

    def curve(weights: np.ndarray) -> np.ndarray:
        reached = np.cumsum(weights[order], 1)[..., None] ** draws  # [folds, trials, n]
        return (np.diff(reached, axis=1, prepend=0) * ranked[..., None]).sum(1).mean(0)

    even = np.full(count, 1 / count)
    resampled = [curve(x / count) for x in random.multinomial(count, even, RESAMPLES // 5)]
    return np.vstack([curve(even), np.quantile(resampled, [ALPHA / 2, 1 - ALPHA / 2], axis=0)])


def sensitivity_of(trials: pd.DataFrame) -> pd.DataFrame:
    """From the columns `task`, `method`, `point` and the normalised `score`."""
    rows = []
    for method, own in trials.groupby("method", sort=False):
        table = own.pivot_table(values="score", index="point", columns="task")
        if trials["task"].nunique() == len(table.columns) > 1 and len(shared := table.dropna()):
            each, single = table.max().mean(), shared.mean(axis=1).max()
            rows.append([method, each, single, each - single])
    return pd.DataFrame(rows, columns=["method", "tuned_for_each", "tuned_once", "sensitivity"])


def _method_axes(results: Results, axes: Sequence[str]) -> list[str]:
    """What is compared, as opposed to tuned. A version of the user's code is never tuned."""

    def is_compared(axis: str) -> bool:
        if axis.startswith("env."):
            return False
        if results.searched:
            return axis not in results.searched
        values = [x.values[axis] for x in results.configs.values() if axis in x.values]
        return "." not in axis.removeprefix(CODE) and not all(map(is_number, values))

    return [axis for axis in axes if is_compared(axis)]


def importance(results: Results, column: str | None = None) -> pd.DataFrame:
    """How much of the differences between trials each swept setting accounts for.

    A random forest predicts each trial's score from its settings. A setting's share is how much
    worse the predictions get when its values are shuffled, over the sum of that for all settings.

    Args:
        results: Of a sweep over ranges, or of a search.
        column: The score, as for `verdicts`.

    Returns:
        One row for each `env` and `setting`, with its `share` from 0 to 1, and a 95% interval from
        `low` to `high`. `explained` is the share of the variance that the forest predicts on trials
        that it has not seen. Where that is near 0, the shares describe noise.
    """
    table = TrialScores(results, Question.read(column=column)).importance
    if table.empty:
        raise InputError("Importance needs finished runs of several settings. Sweep a range.")
    return table


def sensitivity(
    results: Results,
    by: Any = None,
    column: str | None = None,
    lower_is_better: bool | None = None,
) -> pd.DataFrame:
    """How much each method needs tuning for each environment, as in Adkins et al. (2024).

    Each environment's scores are scaled so that the 5th and 95th percentiles of its runs are 0
    and 1.

    Args:
        results: Of a sweep or search that tried the same settings on several environments.
        by: The axis or axes whose values are the methods. By default these are the axes that were
            not sampled or searched, or in a plain grid the variants and parts.
        column: With `lower_is_better`, the score, as for `verdicts`.

    Returns:
        One row for each `method`. `tuned_for_each` is the mean score with the best settings of each
        environment, and `tuned_once` that with the best single settings. `sensitivity` is the gap.
    """
    axes = by and [*map(canonical_setting, [by] if isinstance(by, str) else by)]
    trials = TrialScores(results, Question.read(None, column, None, lower_is_better), axes)
    trials.question.check_direction()
    if trials.sensitivity.empty:
        raise InputError("Sensitivity needs runs of the same settings on several environments.")
    return trials.sensitivity
