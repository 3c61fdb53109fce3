"""The difference between two settings' scores: paired by seed where they share their seeds."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from ppo_jax.errors import InputError

LARGEST_SCORE = 1e100  # so that its variance is still a number


class Scores(NamedTuple):
    values: np.ndarray  # [runs], NaN where unfinished
    seeds: pd.Index | None  # if they were named

    @property
    def finished(self) -> np.ndarray:
        return self.values[~np.isnan(self.values)]


class Difference(NamedTuple):
    mean: float
    error: float  # the mean's standard error
    freedom: float  # degrees of it
    seeds: int  # pairs, or the runs of the smaller side
    p_value: float
    spread: float  # from the lowest score of either side to the highest
    note: str


def read_scores(scores: Mapping[Any, Any]) -> dict[Any, Scores]:
    read = {}
    for name, given in scores.items():
        named = pd.Series(given, dtype=object) if isinstance(given, Mapping) else given
        seeds = named.index if isinstance(named, pd.Series) else None
        try:
            values = np.asarray(named, float)
        except TypeError, ValueError:
            values = np.zeros(())
        if values.ndim != 1 or (seeds is not None and not seeds.is_unique):
            raise InputError(f"{name!r} needs one list of numbers, with one score for each seed.")
        if (np.abs(values) > LARGEST_SCORE).any():
            raise InputError(
                f"A score is infinite, or beyond {LARGEST_SCORE:g}. Give a diverged run the worst "
                "score of the others."
            )
        read[name] = Scores(values, seeds)
    if not read:
        raise InputError("There are no scores to compare.")
    return read


def difference_of(own: Scores, baseline: Scores) -> Difference:
    ours, theirs = own.finished, baseline.finished
    if not (fewer := min(len(ours), len(theirs))):
        return Difference(0.0, 0.0, 0, 0, 1.0, 0.0, "no seed has finished for both")
    spread = float(np.ptp(np.concatenate([ours, theirs])))
    gaps = _paired(own, baseline)
    if fewer == 1:
        mean = gaps.mean() if len(gaps) else ours.mean() - theirs.mean()
        return Difference(mean, 0.0, 0, 1, 1.0, spread, "one seed cannot show a difference")
    if len(gaps) < max(fewer / 2, 2):
        return _unpaired(ours, theirs, spread)
    note = "" if np.ptp(gaps) else "the same difference on every seed"
    note = note if gaps.any() else "both scored the same on every seed"
    seeds, error = len(gaps), gaps.std(ddof=1) / math.sqrt(len(gaps))
    p_value = _p_value(gaps.mean(), error, seeds - 1, seeds, seeds)
    return Difference(gaps.mean(), error, seeds - 1, seeds, p_value, spread, note)


def _paired(own: Scores, baseline: Scores) -> np.ndarray:
    """The differences on the seeds that have finished for both."""
    if own.seeds is not None and baseline.seeds is not None:
        places = baseline.seeds.get_indexer(own.seeds)
        gaps = (own.values - baseline.values[places])[places >= 0]
    else:
        gaps = (
            own.values - baseline.values if len(own.values) == len(baseline.values) else np.zeros(0)
        )
    return gaps[~np.isnan(gaps)]


def _unpaired(ours: np.ndarray, theirs: np.ndarray, spread: float) -> Difference:
    """Welch's test."""
    counts = np.array([len(ours), len(theirs)])
    variances = np.array([ours.var(ddof=1), theirs.var(ddof=1)]) / counts
    total, mean = variances.sum(), ours.mean() - theirs.mean()
    fewer = min(len(ours), len(theirs))
    freedom = float(1 / ((variances / total) ** 2 / (counts - 1)).sum()) if total else fewer - 1
    p_value = _p_value(mean, math.sqrt(total), freedom, *counts)
    return Difference(mean, math.sqrt(total), freedom, fewer, p_value, spread, "unpaired")


def _p_value(mean: float, error: float, freedom: float, runs: int, other_runs: int) -> float:
    if not mean:
        return 1.0
    p_value = 2 * special.stdtr(freedom, -abs(mean) / error) if error else 0.0
    # Where runs either succeed or fail, equal settings differ on every run this often.
    share = runs / (runs + other_runs)
    return max(p_value, 2 * share**runs * (1 - share) ** other_runs)
