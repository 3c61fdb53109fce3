"""The runs of a folder, in one group for each environment and setting."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ppo_jax.results.axes import env_label
from ppo_jax.results.load import SCORES, Results
from ppo_jax.results.plans import Config
from ppo_jax.settings.values import is_number, show
from ppo_jax.statistics.outside import METHOD, OURS
from ppo_jax.statistics.scores import FINAL_RETURNS, RETURNS, Score


@dataclass(frozen=True, eq=False)
class Group:
    config: Config
    env: str  # with the version of its code, where the folder holds several
    values: dict[str, Any]  # on each axis; None for a setting of a part that it lacks
    runs: pd.DataFrame  # rows of Results.runs, where diverged runs have the worst score

    @property
    def label(self) -> str:
        return describe(self.values)

    @property
    def phrase(self) -> str:
        """The label as one item of a sentence."""
        return f"({self.label})" if ", " in self.label else self.label

    @property
    def is_outside(self) -> bool:
        """Whether these are another codebase's scores."""
        return self.values.get(METHOD, OURS) != OURS

    @property
    def has_only_diverged(self) -> bool:
        return self.count("diverged") > 0 and not self.count("done")

    def scores(self, column: str) -> pd.Series:
        """By seed; NaN where a run is unfinished."""
        return pd.Series(self.runs[column].to_numpy(), self.runs["seed"].to_numpy())

    def finished(self, column: str) -> np.ndarray:
        scores = self.runs[column].to_numpy()
        return scores[~np.isnan(scores)]

    def mean(self, column: str) -> float:
        scores = self.finished(column)
        return float(scores.mean()) if len(scores) else math.nan

    def count(self, status: str) -> int:
        return int((self.runs["status"].to_numpy() == status).sum())


def describe(values: Mapping[str, Any]) -> str:
    is_ours = values.get(METHOD) == OURS and len(values) > 1
    return ", ".join(
        show(value) if name in ("variant", METHOD) else f"{name}={show(value)}"
        for name, value in values.items()
        if value is not None and not (is_ours and name == METHOD)
    )


def groups_of(results: Results, score: Score) -> list[Group]:
    """In order of environment and then of value: numbers ascending, and the rest as first given."""
    envs = {key: env_label(config, results.axes) for key, config in results.configs.items()}
    runs = _with_diverged_scored(results, score, results.details["config"].map(envs))
    groups = []
    for key, rows in runs.groupby("config", sort=False):
        config = results.configs[str(key)]
        values = {axis: config.values.get(axis) for axis in results.axes}
        groups.append(Group(config, envs[str(key)], values, rows))
    first_given: dict[Any, int] = {}
    for group in groups:
        for item in (group.env, *group.values.items()):
            first_given.setdefault(item, len(first_given))

    def place(item: tuple[str, Any]) -> tuple[int, float]:
        return (1, item[1]) if is_number(item[1]) else (0, first_given[item])

    return sorted(groups, key=lambda x: (first_given[x.env], [*map(place, x.values.items())]))


def with_outside(groups: Sequence[Group], outside: pd.DataFrame, score: Score) -> list[Group]:
    """Each environment's groups, and after them one for each method of the outside scores."""
    ours = [replace(group, values={**group.values, METHOD: OURS}) for group in groups]
    # No seed of theirs is anyone else's, so they are never paired.
    places = sum(len(group.runs) for group in groups) + np.arange(len(outside))
    runs = pd.DataFrame({"seed": -1 - places, "status": "done"}, places)
    runs = runs.reindex(columns=groups[0].runs.columns)
    runs[score.column], runs["never"] = outside["score"].to_numpy(), False
    theirs = []
    for like in {group.env: group for group in ours}.values():
        for method, rows in outside[outside["env"] == like.config.env].groupby(METHOD, sort=False):
            values = dict.fromkeys(like.values) | {METHOD: method}
            config = Config(like.config.env, {}, in_context={METHOD: str(method)})
            theirs.append(Group(config, like.env, values, runs.iloc[rows.index]))
    envs = list(dict.fromkeys(group.env for group in ours))
    return sorted([*ours, *theirs], key=lambda group: envs.index(group.env))


def _with_diverged_scored(results: Results, score: Score, envs: pd.Series) -> pd.DataFrame:
    """A diverged run scores no better than the random policy, or than any run that finished."""
    runs = results.runs[["env", "seed", "status", *SCORES]].join(results.details)
    runs[score.column], runs["never"] = score.of(results), False
    if score.threshold is not None:
        _limit_waits(runs, results, score.column, envs)
    untrained = dict.fromkeys(RETURNS, runs["random_return"])
    untrained["eval_length"] = runs["random_length"]
    signs = dict.fromkeys(FINAL_RETURNS, 1) | (
        {score.column: score.sign} if score.has_direction else {}
    )
    for column, sign in signs.items():
        worst = (sign * runs[column]).groupby(envs).transform("min")
        random = (sign * untrained.get(column, worst * math.nan)).replace([np.inf, -np.inf], np.nan)
        runs[column] = runs[column].mask(
            runs["status"] == "diverged", sign * np.fmin(worst, random)
        )
    return runs


def _limit_waits(runs: pd.DataFrame, results: Results, column: str, envs: pd.Series) -> None:
    """A run that never reaches the threshold has waited for the whole budget, and is marked.

    The budget is the shortest of its environment, so that no setting gains by giving up sooner.
    """
    budgets = runs["config"].map({key: x.total_steps for key, x in results.configs.items()})
    shortest = budgets.groupby(envs).transform("min")
    runs["never"] = (runs[column] > shortest) | (runs["status"] == "diverged")
    runs[column] = runs[column].mask(runs["never"], shortest)
