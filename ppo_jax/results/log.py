"""Averages per-update metrics into a bounded number of points a run."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

MAX_POINTS = 200
EVALUATED = ("eval_return", "greedy_return")  # the columns that `eval_every` adds
REPEATS = "env_steps_a_step"  # the column that a wrapper with a `step` adds
PER_EPISODE = ("episode_return", "episode_length")  # these and `info.*` weigh as their episodes


def point_ends(total_updates: int) -> np.ndarray:
    points = min(total_updates, MAX_POINTS)
    return np.arange(1, points + 1) * total_updates // max(points, 1)


@dataclass
class Log:
    """Running sums in float64, added update by update so that chunking cannot change a bit."""

    columns: list[str]
    total_updates: int
    sums: np.ndarray  # [runs, points + 1, columns]; the extra row is the last tenth of training
    weights: np.ndarray  # [runs, points + 1, columns]

    @classmethod
    def empty(cls, runs: int, columns: list[str], total_updates: int) -> Log:
        shape = (runs, min(total_updates, MAX_POINTS) + 1, len(columns))
        return cls(columns, total_updates, np.zeros(shape), np.zeros(shape))

    def with_columns(self, columns: list[str]) -> Log:
        """Matched by name. A new column has no values so far, and one that is gone is dropped."""
        places = [self.columns.index(x) if x in self.columns else -1 for x in columns]
        sums, weights = (
            np.pad(array, [(0, 0), (0, 0), (0, 1)])[..., places]
            for array in (self.sums, self.weights)
        )
        return Log(columns, self.total_updates, sums, weights)

    @property
    def point_ends(self) -> np.ndarray:
        """[points] The number of updates done at the end of each point."""
        return point_ends(self.total_updates)

    def point_of(self, update: Any) -> Any:
        """The point that holds each update, counting from 0; also how many points are complete."""
        return np.searchsorted(self.point_ends, update, side="right")

    def add(self, first_update: int, values: np.ndarray) -> None:
        """Add `values` [runs, updates, columns], in which NaN means that there is no value.

        They leave out the last columns where those are EVALUATED.
        """
        values = np.pad(
            values,
            [(0, 0), (0, 0), (0, len(self.columns) - values.shape[2])],
            constant_values=np.nan,
        )
        weights = np.isfinite(values).astype(np.float64)
        per_episode = [name in PER_EPISODE or name.startswith("info.") for name in self.columns]
        weights[..., per_episode] *= values[..., self.columns.index("episodes"), None]
        weights = np.nan_to_num(weights)
        weighted = np.where(weights > 0, values, 0) * weights
        updates = first_update + np.arange(values.shape[1])
        last_tenth = self.total_updates - math.ceil(self.total_updates / 10)
        for index, (update, point) in enumerate(zip(updates, self.point_of(updates), strict=True)):
            for row in (point, -1) if update >= last_tenth else (point,):
                self.sums[:, row] += weighted[:, index]
                self.weights[:, row] += weights[:, index]

    def add_evaluation(self, updates: int, values: np.ndarray) -> None:
        """Put `values` [runs, EVALUATED] at the point that ends after this many updates."""
        at = np.s_[:, self.point_of(updates - 1), [*map(self.columns.index, EVALUATED)]]
        self.sums[at], self.weights[at] = np.nan_to_num(values), np.isfinite(values)

    def curves(self, start: int = 0, stop: int = -1) -> np.ndarray:
        """[runs, points, columns] Means, but `episodes` is a count; NaN where nothing was seen."""
        return self._means(slice(start, stop)).astype(np.float32)

    def last_tenth(self, name: str) -> np.ndarray:
        """[runs] The mean of one column over the last tenth of training."""
        return self._means(slice(-1, None))[:, 0, self.columns.index(name)]

    def _means(self, rows: slice) -> np.ndarray:
        sums, weights = self.sums[:, rows], self.weights[:, rows]
        divisor = np.where(np.array(self.columns) == "episodes", 1, weights)
        return np.divide(sums, divisor, out=np.full_like(sums, np.nan), where=weights > 0)
