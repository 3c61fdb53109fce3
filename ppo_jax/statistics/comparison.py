"""Each setting against a baseline, corrected for multiple comparisons."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ppo_jax.errors import InputError
from ppo_jax.statistics.differences import Difference, difference_of, read_scores
from ppo_jax.statistics.estimates import ALPHA, MOST_UNSEEN, t_quantile, unseen_share

DEFAULT_MARGIN_SHARE = 0.05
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
    lower_is_better: bool = False,
    span: float | None = None,
) -> pd.DataFrame:
    """One row for each setting but the baseline, indexed by its key in `scores`.

    The verdict is `better` or `worse` if a t-test says so after Holm's correction. It is
    `equivalent` if the interval lies within the margin and there are enough seeds to rule out rare
    failures, and otherwise `unresolved`. Each interval is at least 95%, and as wide as the level at
    which Holm's method tested it.

    Args:
        scores: For each setting, a score a seed. Series and dictionaries are paired by their
            index, and lists of one length by position; NaN marks an unfinished seed. Settings that
            share few seeds or none get Welch's test on all their scores.
        baseline: A key of `scores`; by default the first.
        margin: A difference too small to matter; by default 5% of the baseline's mean.
        families: The number of such tables that are read together, and share the 5% error.
        lower_is_better: Whether the score is a cost.
        span: How much a run that fails can lose; by default all of its score.
    """
    series = read_scores(scores)
    baseline = next(iter(series)) if baseline is None else baseline
    if baseline not in series:
        raise InputError(f"The baseline {baseline!r} is not among {list(series)}.")
    reference = series.pop(baseline)
    size = abs(reference.finished.mean()) if len(reference.finished) else 0.0
    margin = DEFAULT_MARGIN_SHARE * size if margin is None else margin
    check_margin(margin)

    differences = [difference_of(own, reference) for own in series.values()]
    adjusted, levels = holm(np.array([x.p_value for x in differences]), families)
    rows = [
        _judge(
            x,
            p_value,
            level,
            margin,
            max(size if span is None else span, x.spread),
            lower_is_better,
        )
        for x, p_value, level in zip(differences, adjusted, levels, strict=True)
    ]
    index = pd.Index(list(series), name="setting", tupleize_cols=False)
    return pd.DataFrame(rows, index, COLUMNS)


def against_best(
    scores: Mapping[Any, Any], best: Hashable, families: float = 1, lower_is_better: bool = False
) -> pd.DataFrame:
    """`compare`, with a baseline that was picked for having the best mean.

    Any pair might have come up, so all pairs count as tested. They share a tenth of the usual
    error, which keeps that of a whole report near 5%.
    """
    families = 10 * families * len(scores) / 2
    return compare(scores, best, families=families, lower_is_better=lower_is_better)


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


def _judge(
    gap: Difference, p_value: float, level: float, margin: float, span: float, lower_is_better: bool
) -> list[Any]:
    reach = float(t_quantile(gap.freedom + 1, level)) * gap.error if gap.seeds > 1 else math.inf
    low, high = gap.mean - reach, gap.mean + reach
    is_within_margin = -margin <= low and high <= margin
    fewest = _seeds_to_rule_out_failures(gap.mean, level, margin, span)
    verdict, needed, notes = "unresolved", gap.seeds, [gap.note]
    if p_value < ALPHA:
        verdict = "better" if (gap.mean > 0) != lower_is_better else "worse"
        notes += ["by less than the margin"] if is_within_margin and gap.seeds >= fewest else []
        # The gain may be absent on a share of the seeds too small to have shown.
        least = gap.mean * (1 - min(unseen_share(gap.seeds, level / 2), MOST_UNSEEN))
        low, high = min(low, least), max(high, least)
    elif is_within_margin and gap.seeds >= fewest:
        verdict = "equivalent"
    else:
        needed = _seeds_needed(gap, level, margin, fewest)
        notes += ["a rare failure is not ruled out"] if is_within_margin else []
    if p_value >= ALPHA and (is_within_margin or not reach):
        hidden = unseen_share(gap.seeds, level) * span / 2
        low, high = min(low, gap.mean - hidden), max(high, gap.mean + hidden)
    note = "; ".join(filter(None, notes))
    return [gap.mean, low, high, p_value, verdict, gap.seeds, needed, margin, note]


def _seeds_to_rule_out_failures(gap: float, level: float, margin: float, span: float) -> float:
    """Failures that no seed has shown must be too rare to make a gap of twice the margin."""
    share = (2 * margin - abs(gap)) / span if span else 2 * DEFAULT_MARGIN_SHARE
    if share <= 0:
        return math.inf
    return max(math.ceil(math.log(level) / math.log1p(-min(share, 0.99))), 3)


def _seeds_needed(gap: Difference, level: float, margin: float, for_equivalence: float) -> int:
    """For an 80% chance of a verdict, if the difference and spread seen so far are true."""
    fewest = max(gap.seeds + 1, math.ceil(math.log(2 / level, 4)))
    if gap.seeds < 2:
        return fewest
    z, deviation = special.ndtri(1 - level / 2), gap.error * math.sqrt(gap.seeds)

    def to_resolve(room: float) -> float:
        # The normal approximation, with Guenther's correction for an unknown spread.
        return (
            ((z + special.ndtri(POWER)) * deviation / room) ** 2 + z**2 / 2
            if room > 0
            else math.inf
        )

    equivalence = max(to_resolve(margin - abs(gap.mean)) if deviation else 0, for_equivalence)
    return max(math.ceil(min(to_resolve(abs(gap.mean)), equivalence, MOST_SEEDS)), fewest)
