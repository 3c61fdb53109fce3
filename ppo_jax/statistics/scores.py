"""What runs are judged by: any column of the runs or the curves, or a summary of a curve."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ppo_jax.errors import InputError, did_you_mean
from ppo_jax.results.load import SCORES, Results
from ppo_jax.results.log import PER_EPISODE
from ppo_jax.settings.values import read_float

FINAL_RETURNS = ("train_return", "eval_return", "greedy_return")
RETURNS = (*FINAL_RETURNS, "area", "eval_area")
OF_A_CURVE = re.compile(r"(eval_)?(?:area|steps_to_(.+))")


@dataclass(frozen=True)
class Score:
    column: str = "eval_return"
    lower_is_better: bool | None = None  # None: as is usual for the column

    @property
    def threshold(self) -> float | None:
        """The 450 of `steps_to_450`."""
        if (match := OF_A_CURVE.fullmatch(self.column)) and match[2]:
            with suppress(ValueError):
                return read_float(match[2])
        return None

    @property
    def has_direction(self) -> bool:
        """A short episode is good in one task and bad in the next."""
        is_known = self.column in RETURNS or self.threshold is not None
        return self.lower_is_better is not None or is_known

    @property
    def sign(self) -> int:
        is_a_wait = self.lower_is_better is None and self.threshold is not None
        return -1 if self.lower_is_better or is_a_wait else 1

    def check_direction(self) -> None:
        if not self.has_direction:
            hint = "" if self.column in SCORES else did_you_mean(self.column, RETURNS)
            raise InputError(
                f"Say which way {self.column} is better: --lower-is-better or "
                f"--higher-is-better.{hint}"
            )

    def of(self, results: Results) -> pd.Series:
        """For each run that is done, and NaN for the others. A wait without end is infinite."""
        done = results.runs["status"] == "done"
        if self.column in results.scores:
            scores = _numbers(results.runs[self.column])
        elif not done.any():
            scores = pd.Series(math.nan, done.index)
        elif self.column in RETURNS or self.threshold is not None:
            scores = self._of_a_curve(learning_curves(results))
        elif self.column in (logged := results.curves()).loc[:, "step":].columns[1:]:
            last = logged["step"] > 0.9 * logged.groupby("run")["step"].transform("max")
            scores = logged[last].groupby("run")[self.column].mean()
        else:
            known = [*results.scores, "area", *logged.loc[:, "step":].columns[1:]]
            raise InputError(
                f"There is no score {self.column!r}.{did_you_mean(self.column, known)} A score is "
                f"steps_to_N or one of {', '.join(known)}. {' '.join(results.unread)}".strip()
            )
        return scores.reindex(done.index).astype(float).where(done)

    def _of_a_curve(self, points: pd.DataFrame) -> pd.Series:
        name = "eval_return" if self.column.startswith("eval_") else "episode_return"
        if name not in points:
            need = "eval_every" if name == "eval_return" else "runs that trained"
            raise InputError(f"{self.column} is read from the curves, which needs {need}.")
        if self.threshold is None:
            return area(points, name)
        waits = points["step"].where(points[name] >= self.threshold, np.inf)
        has_curve = points[name].notna().groupby(points["run"]).any()
        return waits.groupby(points["run"]).min().where(has_curve | (name == "episode_return"))


def learning_curves(results: Results) -> pd.DataFrame:
    """The curves, with each return and length a mean over enough of the latest episodes.

    The episodes that have just ended are the short ones among those that began together. So a point
    reaches back until it holds an episode for each environment, and twice the steps of the episodes
    that are still running. It is empty while most steps so far belong to those.
    """
    points = results.curves()
    if "episodes" not in points:
        return points
    run, count = points["run"].to_numpy(), points["episodes"].fillna(0).to_numpy(float)
    envs = {key: int(config.settings["num_envs"]) for key, config in results.configs.items()}
    least = results.details["config"].map(envs).to_numpy()[run]
    sums = {x: np.nan_to_num(count * points[x].to_numpy(float)) for x in PER_EPISODE}
    episodes, steps = (np.append(0, np.cumsum(x)) for x in (count, sums["episode_length"]))
    first, end = run.searchsorted(run), np.arange(len(run)) + 1
    running = points["step"].to_numpy() - (steps[end] - steps[first])

    by_count = episodes.searchsorted(episodes[end] - least, "right") - 1
    by_steps = steps.searchsorted(steps[end] - 2 * running, "right") - 1
    start = np.maximum(np.minimum(by_count, by_steps), first)
    is_known = (by_count >= first) & (running <= steps[end] - steps[first])
    for name, own in sums.items():
        totals = pd.Series(own).groupby(run).cumsum().to_numpy()
        means = (totals - totals[start] + own[start]) / np.maximum(
            episodes[end] - episodes[start], 1
        )
        points[name] = np.where(is_known, means, np.nan).astype(np.float32)
    return points


def area(points: pd.DataFrame, name: str) -> pd.Series:
    """By run, the mean of a curve over training. Each value stands for the steps up to it."""
    run = points["run"]
    values = points[name].groupby(run).bfill().groupby(run).ffill()
    widths = points["step"].groupby(run).diff().fillna(points["step"])
    return (values * widths).groupby(run).sum(min_count=1) / widths.groupby(run).sum()


def _numbers(column: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(column, errors="coerce").astype(float)
    wrong = column[~np.isfinite(numbers) & column.notna() & (column != "")]
    if len(wrong):
        raise InputError(
            f"{column.name} of run {wrong.index[0]} is {str(wrong.iloc[0])[:40]!r}. A score must "
            "be a finite number, with a decimal point and no thousands separators."
        )
    return numbers
