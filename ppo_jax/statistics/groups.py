"""The runs of a folder, in one group for each environment and setting."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ppo_jax.errors import InputError, did_you_mean
from ppo_jax.results.axes import env_label
from ppo_jax.results.load import SCORES, Results
from ppo_jax.results.plans import Config
from ppo_jax.settings.values import is_number, show

RETURNS = ("train_return", "eval_return", "greedy_return")


@dataclass(frozen=True)
class Score:
    """What runs are judged by."""

    column: str = "eval_return"
    lower_is_better: bool | None = None  # None: as is usual for the column

    def __post_init__(self) -> None:
        if self.column not in SCORES:
            hint = did_you_mean(self.column, SCORES)
            raise InputError(
                f"The column must be one of {', '.join(SCORES)}, not {self.column!r}.{hint}"
            )

    @property
    def has_direction(self) -> bool:
        """A short episode is good in one task and bad in the next."""
        return self.lower_is_better is not None or self.column in RETURNS

    @property
    def sign(self) -> int:
        return -1 if self.lower_is_better else 1

    def check_direction(self) -> None:
        if not self.has_direction:
            raise InputError(
                f"Say which way {self.column} is better: --lower-is-better or --higher-is-better."
            )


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
    return ", ".join(
        show(value) if name == "variant" else f"{name}={show(value)}"
        for name, value in values.items()
        if value is not None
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


def _with_diverged_scored(results: Results, score: Score, envs: pd.Series) -> pd.DataFrame:
    """A diverged run scores no better than the random policy, or than any run that finished."""
    runs = results.runs[["env", "seed", "status", *SCORES]].join(results.details)
    untrained = dict.fromkeys(RETURNS, runs["random_return"]) | {
        "eval_length": runs["random_length"]
    }
    signs = dict.fromkeys(RETURNS, 1) | ({score.column: score.sign} if score.has_direction else {})
    for column, sign in signs.items():
        worst = (sign * runs[column]).groupby(envs).transform("min")
        random = (sign * untrained.get(column, worst * math.nan)).replace([np.inf, -np.inf], np.nan)
        runs[column] = runs[column].mask(
            runs["status"] == "diverged", sign * np.fmin(worst, random)
        )
    return runs
