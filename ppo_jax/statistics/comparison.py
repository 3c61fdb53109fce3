"""Each setting against a baseline: paired by seed, and corrected for multiple comparisons."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ppo_jax.errors import InputError
from ppo_jax.statistics.estimates import ALPHA, mean_interval

DEFAULT_MARGIN_SHARE = 0.05
FEWEST_SEEDS = 3
MOST_SEEDS = 1_000_000
POWER = 0.8
COLUMNS = ["difference", "low", "high", "p_adjusted", "verdict"]
COLUMNS += ["seeds", "seeds_needed", "margin", "note"]


def compare(
    scores: Mapping[Any, Any],
    baseline: Hashable | None = None,
    *,
    margin: float | None = None,
    families: float = 1,
) -> pd.DataFrame:
    """One row for each setting but the baseline, indexed by its key in `scores`.

    The verdict is `better` or `worse` if a paired t-test says so after Holm's correction,
    `equivalent` if the interval lies within the margin, and otherwise `unresolved`. Each interval
    is at least 95%, and as wide as the level at which Holm's method tested it.

    Args:
        scores: For each setting, a score a seed, in seed order. Higher is better. NaN marks an
            unfinished seed, which leaves a comparison together with its partner.
        baseline: A key of `scores`; by default the first.
        margin: A difference too small to matter; by default 5% of the baseline's mean.
        families: The number of such tables that are read together, and share the 5% error.
    """
    arrays = _checked(scores)
    baseline = next(iter(arrays)) if baseline is None else baseline
    if baseline not in arrays:
        raise InputError(f"The baseline {baseline!r} is not among {list(arrays)}.")
    reference = arrays.pop(baseline)
    if margin is None:
        finished = reference[~np.isnan(reference)]
        margin = DEFAULT_MARGIN_SHARE * abs(finished.mean()) if len(finished) else 0.0
    check_margin(margin)

    differences = [gaps[~np.isnan(gaps)] for gaps in (x - reference for x in arrays.values())]
    adjusted, levels = holm(np.array([_p_value(gaps) for gaps in differences]), families)
    rows = [_judge(*row, margin) for row in zip(differences, adjusted, levels, strict=True)]
    index = pd.Index(list(arrays), name="setting", tupleize_cols=False)
    return pd.DataFrame(rows, index, COLUMNS)


def against_best(scores: Mapping[Any, Any], best: Hashable, families: float = 1) -> pd.DataFrame:
    """`compare`, with a baseline that was picked for having the highest mean.

    Any pair might have come up, so all pairs count as tested. They share a tenth of the usual
    error, which keeps that of a whole report near 5%.
    """
    return compare(scores, best, families=10 * families * len(scores) / 2)


def check_margin(margin: float) -> None:
    if not 0 <= margin < math.inf:
        raise InputError(f"The margin must be finite and at least 0, not {margin}.")


def holm(p_values: np.ndarray, families: float = 1) -> tuple[np.ndarray, np.ndarray]:
    """The adjusted p-values, and the level at which each hypothesis was tested."""
    order = p_values.argsort(kind="stable")
    factors = families * np.arange(len(order), 0, -1)
    adjusted = np.minimum(np.maximum.accumulate(factors * p_values[order]), 1)
    factors = np.maximum(factors, factors[adjusted >= ALPHA].max(initial=0))  # it stops there
    back = order.argsort()
    return adjusted[back], ALPHA / factors[back]


def _checked(scores: Mapping[Any, Any]) -> dict[Any, np.ndarray]:
    arrays = {name: np.asarray(values, float) for name, values in scores.items()}
    shapes = {array.shape for array in arrays.values()}
    if len(shapes) != 1 or len(shapes.pop()) != 1:
        raise InputError(
            "Every setting needs one list of scores, for the same seeds in the same order. "
            "Put NaN where a seed is unfinished."
        )
    if any(np.isinf(array).any() for array in arrays.values()):
        raise InputError("A score is infinite. Give a diverged run the score of a random policy.")
    return arrays


def _p_value(differences: np.ndarray) -> float:
    seeds = len(differences)
    if seeds < 2 or not differences.any():
        return 1.0
    error = differences.std(ddof=1) / math.sqrt(seeds)
    p_value = 2 * special.stdtr(seeds - 1, -abs(differences.mean()) / error) if error else 0.0
    # Where runs either succeed or fail, equal settings differ alike on every seed this often.
    return max(p_value, 2 * 0.25**seeds)


def _judge(differences: np.ndarray, p_value: float, level: float, margin: float) -> list[Any]:
    seeds = len(differences)
    mean, low, high = mean_interval(differences, level) if seeds else (0.0, -math.inf, math.inf)
    is_within_margin = seeds >= FEWEST_SEEDS and -margin <= low and high <= margin
    verdict, needed, note = "unresolved", seeds, ""
    if p_value < ALPHA:
        verdict = "better" if mean > 0 else "worse"
        note = "by less than the margin" if is_within_margin else ""
    elif is_within_margin:
        verdict = "equivalent"
    else:
        needed = _seeds_needed(differences, level, margin)
    if seeds < 2:
        note = "one seed cannot show a difference" if seeds else "no seed has finished for both"
    elif not differences.any():
        note = "both scored the same on every seed"
    elif np.ptp(differences) == 0:
        note = "the same difference on every seed"
    return [mean, low, high, p_value, verdict, seeds, needed, margin, note]


def _seeds_needed(differences: np.ndarray, level: float, margin: float) -> int:
    """For an 80% chance of a verdict, if the difference and spread seen so far are true."""
    fewest = max(len(differences) + 1, FEWEST_SEEDS, math.ceil(math.log(2 / level, 4)))
    if len(differences) < 2 or not differences.any():
        return fewest
    gap = abs(differences.mean())
    if (room := max(gap, margin - gap)) == 0:
        return MOST_SEEDS
    z = special.ndtri(1 - level / 2)
    # The normal approximation, with Guenther's correction for an unknown spread.
    needed = ((z + special.ndtri(POWER)) * differences.std(ddof=1) / room) ** 2 + z**2 / 2
    return max(math.ceil(min(needed, MOST_SEEDS)), fewest)
