"""The runs of a folder, grouped into one group for each environment and setting."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ppo_jax.errors import InputError, did_you_mean
from ppo_jax.results.load import SCORES, Results
from ppo_jax.results.plans import Config
from ppo_jax.settings.values import is_number, show


@dataclass(frozen=True, eq=False)
class Group:
    config: Config
    values: dict[str, Any]  # on each axis; None for a setting of a part that it lacks
    runs: pd.DataFrame  # rows of Results.runs, where diverged runs score as a random policy

    @property
    def env(self) -> str:
        return self.config.env

    @property
    def label(self) -> str:
        return describe(self.values)

    @property
    def phrase(self) -> str:
        """The label as one item of a sentence."""
        return f"({self.label})" if ", " in self.label else self.label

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
        return int((self.runs["status"] == status).sum())


def describe(values: Mapping[str, Any]) -> str:
    return ", ".join(
        show(value) if name == "variant" else f"{name}={show(value)}"
        for name, value in values.items()
        if value is not None
    )


def check_column(column: str) -> None:
    if column not in SCORES:
        hint = did_you_mean(column, SCORES)
        raise InputError(f"The column must be one of {', '.join(SCORES)}, not {column!r}.{hint}")


def groups_of(results: Results) -> list[Group]:
    """In order of environment and then of value: numbers ascending, and the rest as first given."""
    runs = _with_diverged_scored(results)
    groups = []
    for config_id, rows in runs.groupby("config", sort=False):
        config = results.configs[str(config_id)]
        groups.append(Group(config, {axis: config.values.get(axis) for axis in results.axes}, rows))
    first_given: dict[Any, int] = {}
    for group in groups:
        for item in (group.env, *group.values.items()):
            first_given.setdefault(item, len(first_given))

    def place(item: tuple[str, Any]) -> tuple[int, float]:
        return (1, item[1]) if is_number(item[1]) else (0, first_given[item])

    return sorted(groups, key=lambda c: (first_given[c.env], [*map(place, c.values.items())]))


def _with_diverged_scored(results: Results) -> pd.DataFrame:
    runs = results.runs[["env", "seed", "status", *SCORES]].join(results.details)
    # Where even a random policy's score is NaN, the environment's worst score stands in.
    worst = runs.groupby("env")["eval_return"].transform("min")
    random_return = runs["random_return"].where(np.isfinite(runs["random_return"]), worst)
    stand_ins = {
        "train_return": random_return,
        "eval_return": random_return,
        "greedy_return": random_return,
        "eval_length": runs["random_length"],
        "entropy_nats": runs["max_entropy_nats"],
        "entropy_bits": runs["max_entropy_nats"] / math.log(2),
    }
    diverged = runs["status"] == "diverged"
    return runs.assign(**{name: runs[name].mask(diverged, x) for name, x in stand_ins.items()})
