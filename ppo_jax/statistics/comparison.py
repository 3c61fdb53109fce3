"""Each setting against a baseline, corrected for multiple comparisons."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ppo_jax.errors import InputError
from ppo_jax.results.questions import Question
from ppo_jax.statistics.differences import difference_of, read_scores
from ppo_jax.statistics.estimates import ALPHA, t_quantile
from ppo_jax.statistics.looks import Look
from ppo_jax.statistics.prospects import (
    DEFAULT_MARGIN_SHARE,
    Test,
    chance_of_a_verdict,
    seeds_needed,
    seeds_to_rule_out_failures,
)

LEAST_CHANCE = 0.1  # of a verdict, for which `--seeds auto` goes on


@dataclass
class Comparison:
    """One setting against its baseline. All but the last two fields are columns of `compare`.

    The defaults are those of a setting that was compared with nothing.
    """

    difference: float = math.nan
    low: float = math.nan
    high: float = math.nan
    p_adjusted: float = math.nan
    verdict: str = ""
    seeds: int = 0
    seeds_needed: int = 0
    margin: float = math.nan
    note: str = ""
    is_open: bool = False  # whether `--seeds auto` would add seeds
    look: Look = field(default_factory=Look)


def compare(
    scores: Mapping[Any, Any],
    baseline: Hashable | None = None,
    *,
    margin: float | None = None,
    families: float = 1,
    lower_is_better: bool = False,
    span: float | None = None,
    look: int | None = None,
) -> pd.DataFrame:
    """Compare any scores with those of a baseline.

    The verdict is `better` or `worse` if a t-test says so after Holm's correction. It is
    `equivalent` if the interval lies within the margin and there are enough seeds to rule out rare
    failures, and otherwise `unresolved`. Each interval is that of its t-test, at the level at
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
        look: If you may add seeds and compare again: which look this is, from 1. A folder's
            verdicts count their looks themselves.

    Returns:
        One row for each setting but the baseline, indexed by its key in `scores`.
    """
    if look is not None and (not isinstance(look, Integral) or look < 1):
        raise InputError(f"look counts from 1, and cannot be {look!r}.")
    if margin is not None and not 0 <= margin < math.inf:
        raise InputError(f"The margin must be finite and at least 0, not {margin}.")
    looks = dict.fromkeys(scores, Look() if look is None else Look.numbered(look))
    question = Question(margin=margin, lower_is_better=lower_is_better)
    rows = judge(scores, baseline, looks, question, families, span)
    index = pd.Index(list(rows), name="setting", tupleize_cols=False)
    columns = [column.name for column in fields(Comparison)[:-2]]
    return pd.DataFrame([vars(row) for row in rows.values()], index, columns)


def judge(
    scores: Mapping[Any, Any],
    baseline: Hashable | None,
    looks: Mapping[Any, Look],
    question: Question,
    families: float = 1,
    span: float | None = None,
) -> dict[Any, Comparison]:
    """As `compare`, where each setting has had its own looks."""
    series = read_scores(scores)
    baseline = next(iter(series)) if baseline is None else baseline
    if baseline not in series:
        raise InputError(f"The baseline {baseline!r} is not among {list(series)}.")
    reference = series.pop(baseline)
    size = abs(reference.finished.mean()) if len(reference.finished) else 0.0
    margin = DEFAULT_MARGIN_SHARE * size if question.margin is None else question.margin
    span = size if span is None else span

    gaps = {key: difference_of(own, reference) for key, own in series.items()}
    p_values = np.array([gap.p_value / looks[key].share for key, gap in gaps.items()])
    return {
        key: _decide(Test(gap, level, looks[key], margin, max(span, gap.spread)), p, question.sign)
        for (key, gap), p, level in zip(gaps.items(), *holm(p_values, families), strict=True)
    }


def against_best(scores: Mapping[Any, Any], best: Hashable, families: float = 1) -> pd.DataFrame:
    """`compare`, with a baseline that was picked for having the highest mean.

    Any pair might have come up, so all pairs count as tested. They share a tenth of the usual
    error, which keeps that of a whole report near 5%.
    """
    return compare(scores, best, families=10 * families * len(scores) / 2)


def holm(p_values: np.ndarray, families: float = 1) -> tuple[np.ndarray, np.ndarray]:
    """The adjusted p-values, and the level at which each hypothesis was tested."""
    order = p_values.argsort(kind="stable")
    factors = families * np.arange(len(order), 0, -1)
    adjusted = np.minimum(np.maximum.accumulate(factors * p_values[order]), 1)
    factors = np.maximum(factors, factors[adjusted >= ALPHA].max(initial=0))  # it stops there
    back = order.argsort()
    return adjusted[back], ALPHA / factors[back]


def _decide(test: Test, p_value: float, sign: int) -> Comparison:
    gap, margin = test.gap, test.margin
    level = test.level * test.look.share
    reach = float(t_quantile(gap.freedom + 1, level)) * gap.error if gap.seeds > 1 else math.inf
    low, high = gap.mean - reach, gap.mean + reach
    is_within_margin = -margin <= low and high <= margin
    is_equivalent = is_within_margin and gap.seeds >= seeds_to_rule_out_failures(test)
    verdict, needed, notes = "unresolved", gap.seeds, [gap.note]
    if p_value < ALPHA:
        verdict = "better" if sign * gap.mean > 0 else "worse"
        notes += ["by less than the margin"] if is_equivalent else []
    elif is_equivalent:
        verdict = "equivalent"
    else:
        needed = seeds_needed(test)
        notes += ["a rare failure is not ruled out"] if is_within_margin else []
        if not low <= 0 <= high:  # with so few seeds, the test rules out no difference at all
            low, high = -math.inf, math.inf
            notes += ["too few seeds for an interval"] if gap.seeds > 1 else []
    is_open = verdict == "unresolved" and gap.seeds < test.look.most_seeds
    if is_open and chance_of_a_verdict(test) < LEAST_CHANCE:
        is_open = False
        notes.append(f"a verdict within {test.look.most_seeds} seeds is unlikely")
    note = "; ".join(filter(None, notes))
    return Comparison(
        gap.mean, low, high, p_value, verdict, gap.seeds, needed, margin, note, is_open, test.look
    )
