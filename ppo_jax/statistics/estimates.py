"""Point estimates with 95% intervals. The unit is always one run."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

ALPHA = 0.05
MOST_UNSEEN = 0.05  # the share of runs that an interval leaves room for, at most
RESAMPLES = 1000  # enough for a standard error


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def t_quantile(seeds: float | np.ndarray, alpha: float = ALPHA) -> np.ndarray:
    """How many standard errors a two-sided interval reaches."""
    return special.stdtrit(np.subtract(seeds, 1), 1 - alpha / 2)


def unseen_share(seeds: int, alpha: float) -> float:
    """The largest share of all runs that this many seeds would miss with probability `alpha`."""
    return 1 - alpha ** (1 / max(seeds, 1))


def mean_interval(
    scores: np.ndarray, lowest: float | None = None, highest: float | None = None
) -> Estimate:
    """Student's t interval, which is unbounded for one score.

    It is widened for rare runs that score `lowest` or `highest`, which the seeds may have missed.
    """
    if len(scores) == 0:
        return Estimate(np.nan, np.nan, np.nan)
    mean = float(scores.mean())
    if len(scores) == 1:
        return Estimate(mean, -np.inf, np.inf)
    reach = float(t_quantile(len(scores)) * scores.std(ddof=1) / np.sqrt(len(scores)))
    rare = min(unseen_share(len(scores), ALPHA / 2), MOST_UNSEEN)
    below = 0.0 if lowest is None else rare * max(mean - lowest, 0)
    above = 0.0 if highest is None else rare * max(highest - mean, 0)
    return Estimate(mean, mean - reach - below, mean + reach + above)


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
    seeds = np.array([len(scores) for scores in by_env])[:, None]
    shares = np.array([(scores[:, None] > thresholds).mean(0) for scores in by_env])
    # This is the standard error that a stratified bootstrap would find.
    error = np.sqrt((shares * (1 - shares) / np.maximum(seeds - 1, 1)).sum(0)) / len(by_env)
    reach = t_quantile(int(seeds.min())) * error if seeds.min() > 1 else np.nan
    return np.clip([shares.mean(0), shares.mean(0) - reach, shares.mean(0) + reach], 0, 1)


def probability_of_improvement(by_env: Sequence[np.ndarray]) -> Estimate:
    """That a run of a setting beats one of the baseline. Arrays are [2, seeds], setting first."""

    def beats(pair: np.ndarray) -> np.ndarray:
        seeds = pair.shape[-1]
        wins = []
        for ours, theirs in (pair, pair[::-1]):  # a tie wins neither way round
            order = np.concatenate([ours, theirs], -1).argsort(-1, kind="stable")
            wins.append(np.cumsum(order >= seeds, -1).sum(-1, where=order < seeds))
        return (1 + (wins[0] - wins[1]) / seeds**2) / 2

    estimate = _stratified_bootstrap(lambda pairs: np.mean([*map(beats, pairs)], 0), by_env)
    return Estimate(*np.clip(estimate, 0, 1).tolist())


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
