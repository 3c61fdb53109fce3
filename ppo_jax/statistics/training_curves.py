"""The curves of each group, as arrays of runs by points."""

from functools import cached_property

import numpy as np
import pandas as pd

from ppo_jax.results.load import Results
from ppo_jax.results.log import EVALUATED
from ppo_jax.statistics.groups import Group
from ppo_jax.statistics.scores import area, learning_curves


class TrainingCurves:
    def __init__(self, results: Results) -> None:
        self._points = learning_curves(results)
        self._rows = self._points.groupby("run").indices

    @property
    def columns(self) -> list[str]:
        return list(self._points.columns)

    def of(self, group: Group, column: str) -> tuple[np.ndarray, np.ndarray]:
        """Steps [points] and values [runs, points], NaN where a run has not got to.

        Between two episodes a run keeps its last return. Once diverged it has the worst
        score, so that a mean cannot rise by losing its worst runs.
        """
        rows = [self._rows.get(run, np.zeros(0, int)) for run in group.runs.index]
        all_steps = self._points["step"].to_numpy()
        steps = all_steps[max(rows, key=len)]
        values = np.full((len(rows), len(steps)), np.nan)
        if column not in self._points:
            return steps, values
        logged = self._points[column].to_numpy()
        if group.is_tuned:  # its winners may log at different steps, so each gives its nearest
            rows = [_nearest(own, all_steps, steps) for own in rows]
        for own, its_rows in zip(values, rows, strict=True):
            own[: len(its_rows)] = logged[its_rows]
        if column in EVALUATED:  # it has values at some points only
            stand_in = group.runs[column].where(group.runs["status"] == "diverged").to_numpy()
            is_evaluated = np.isfinite(values).any(0)
            values = np.where(np.isnan(values), stand_in[:, None], values)
            return steps[is_evaluated], values[:, is_evaluated]
        if column == "episode_return":
            is_later = np.arange(len(steps)) >= np.array([*map(len, rows)])[:, None]
            diverged = (
                group.runs["eval_return"].where(group.runs["status"] == "diverged").to_numpy()
            )
            values = np.where(is_later, diverged[:, None], pd.DataFrame(values.T).ffill().T)
            # The runs whose curves begin first are the lucky ones, so all begin with the last.
            values[:, : np.isfinite(values).argmax(1).max()] = np.nan
        return steps, values

    def has(self, groups: list[Group], column: str) -> bool:
        return any(np.isfinite(self.of(group, column)[1]).any() for group in groups)

    def area(self, group: Group) -> np.ndarray:
        """[finished samples] The mean return over all of training; the worst for a diverged run."""
        areas = self._areas.reindex(group.runs.index).where(group.runs["status"] == "done")
        stand_in = group.runs["eval_return"].where(group.runs["status"] == "diverged")
        samples = group.samples(areas.fillna(stand_in).to_numpy())
        return samples[~np.isnan(samples)]

    @cached_property
    def _areas(self) -> pd.Series:
        return area(
            self._points.reindex(columns=["run", "step", "episode_return"]), "episode_return"
        )


def _nearest(rows: np.ndarray, all_steps: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """For each of `steps` that a run has come to, the nearest of its `rows`."""
    if not len(rows):
        return rows
    own = all_steps[rows]
    reached = steps[steps < own[-1] + own[0]]
    return rows[np.interp(reached, own, np.arange(len(own))).round().astype(int)]
