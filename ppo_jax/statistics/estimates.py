"""Point estimates with 95% intervals. The unit is always one run."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

ALPHA = 0.05
RESAMPLES = 1000  # enough for a standard error
INTERVALS = {
    "t": "95% t intervals",
    "bootstrap": "95% bootstrap intervals",
    "se": "standard errors",
}


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def t_quantile(seeds: float | np.ndarray, alpha: float = ALPHA) -> np.ndarray:
    """How many standard errors a two-sided interval reaches."""
    return special.stdtrit(np.subtract(seeds, 1), 1 - alpha / 2)


def mean_interval(scores: np.ndarray) -> Estimate:
    """Student's t interval, which is unbounded for one score."""
    if len(scores) == 0:
        return Estimate(np.nan, np.nan, np.nan)
    mean = float(scores.mean())
    if len(scores) == 1:
        return Estimate(mean, -np.inf, np.inf)
    reach = float(t_quantile(len(scores)) * scores.std(ddof=1) / np.sqrt(len(scores)))
    return Estimate(mean, mean - reach, mean + reach)


def bounds_of_the_mean(values: np.ndarray, interval: str) -> np.ndarray:
    """[3, points] The mean of `values` [samples, points], and the ends of one of INTERVALS.

    NaN marks a missing value, and the ends of an interval of fewer than two.
    """
    is_there, known = np.isfinite(values), np.nan_to_num(values)
    count = is_there.sum(0)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = known.sum(0) / count
        if interval == "bootstrap":  # the plain percentiles, as rliable and seaborn draw
            even = np.full(len(values), 1 / len(values))
            draws = np.random.default_rng(0).multinomial(len(values), even, RESAMPLES)
            means = np.where(draws @ is_there, draws @ known / (draws @ is_there), mean)
            ends = np.quantile(means, [ALPHA / 2, 1 - ALPHA / 2], axis=0)
        else:
            error = np.sqrt((is_there * (known - mean) ** 2).sum(0) / (count - 1) / count)
            reach = error * (t_quantile(count) if interval == "t" else 1)
            ends = np.array([mean - reach, mean + reach])
    return np.vstack([mean, np.where(count > 1, ends, np.nan)])


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """The mean of the middle half, over the last axis."""
    count = scores.shape[-1]
    if count == 0:
        return np.full(scores.shape[:-1], np.nan)
    return np.sort(scores)[..., count // 4 : count - count // 4].mean(-1)


def pooled_interquartile_mean(by_env: Sequence[np.ndarray]) -> Estimate:
    """Of normalised scores, [seeds] for each environment. Every environment weighs the same."""

    def statistic(samples: Sequence[np.ndarray]) -> np.ndarray:
        scores = np.concatenate(samples, -1)
        weights = np.concatenate([np.full(x.shape[-1], 1 / x.shape[-1]) for x in samples])
        order = scores.argsort(-1)
        reached = np.cumsum(weights[order], -1) / len(samples)
        inside = np.diff(np.clip(reached, 0.25, 0.75), prepend=0.25)
        return 2 * (np.take_along_axis(scores, order, -1) * inside).sum(-1)

    return _stratified_bootstrap(statistic, by_env)


def median_of_means(by_env: Sequence[np.ndarray]) -> Estimate:
    return _stratified_bootstrap(lambda xs: np.median([x.mean(-1) for x in xs], 0), by_env)


def mean_of_means(by_env: Sequence[np.ndarray]) -> Estimate:
    return _stratified_bootstrap(lambda xs: np.mean([x.mean(-1) for x in xs], 0), by_env)


def optimality_gap(by_env: Sequence[np.ndarray]) -> Estimate:
    """How far normalised scores fall short of 1, on average."""
    value, low, high = mean_of_means([np.maximum(1 - scores, 0) for scores in by_env])
    return Estimate(value, max(low, 0) if np.isfinite(low) else low, high)


def share_above(by_env: Sequence[np.ndarray], thresholds: np.ndarray) -> np.ndarray:
    """[3, thresholds] The share of runs above each, and its interval. All tasks weigh alike."""
    shares = [(scores[:, None] > thresholds).mean(0) for scores in by_env]
    return _wilson(np.mean(shares, 0), [*map(len, by_env)])


def probability_of_improvement(by_env: Sequence[Sequence[np.ndarray]]) -> Estimate:
    """That a run of a setting beats one of the baseline. Each pair has the setting first."""

    def beats(ours: np.ndarray, theirs: np.ndarray) -> float:
        below, up_to = (np.sort(theirs).searchsorted(ours, side) for side in ("left", "right"))
        return float(np.mean(below + up_to)) / 2 / len(theirs)  # a tie counts half

    share = np.mean([beats(*pair) for pair in by_env])
    return Estimate(*_wilson(share, [min(map(len, pair)) for pair in by_env]).tolist())


def _wilson(share: Any, seeds: Sequence[int]) -> np.ndarray:
    """[3, ...] A mean of shares, one for each environment, with Wilson's interval.

    It takes the most variance that a share can have. A bootstrap finds none where seeds agree.
    """
    runs = len(seeds) ** 2 / sum(1 / count for count in seeds)
    weight = special.ndtri(1 - ALPHA / 2) ** 2 / runs
    centre = (share + weight / 2) / (1 + weight)
    reach = np.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return np.clip([share, centre - reach, centre + reach], 0, 1)


def _stratified_bootstrap(
    statistic: Callable[[Sequence[np.ndarray]], np.ndarray], by_env: Sequence[np.ndarray]
) -> Estimate:
    """Resamples seeds within each environment.

    With few seeds the bootstrap's percentiles are too narrow, so its standard error goes into a
    t interval instead, corrected for the smallest number of seeds.
    """
    value, seeds = float(statistic(by_env)), min(scores.shape[-1] for scores in by_env)
    if seeds < 2:
        return Estimate(value, -np.inf, np.inf)
    random = np.random.default_rng(0)
    resampled = [
        scores[..., random.integers(scores.shape[-1], size=(RESAMPLES, scores.shape[-1]))]
        for scores in by_env
    ]
    reach = float(t_quantile(seeds) * statistic(resampled).std() * np.sqrt(seeds / (seeds - 1)))
    return Estimate(value, value - reach, value + reach)
