"""Each setting's share of the differences in score, by a random forest of scikit-learn's."""

from typing import Any

import numpy as np
import pandas as pd

from ppo_jax.statistics.estimates import t_quantile

TREES, HALVES, TREES_A_HALF = 64, 12, 8
MOST_TRIALS = 2000  # more would only slow the report
FEWEST_FOR_AN_INTERVAL = 8


def shares(settings: pd.DataFrame, scores: np.ndarray) -> pd.DataFrame:
    """One row for each column of `settings`, the most important first."""
    random = np.random.default_rng(0)
    # Trees need only the order of the values, so a log scale and a name are alike to them.
    codes = np.stack([pd.factorize(settings[x], sort=True)[0] for x in settings], axis=1)
    rows = np.lexsort([scores, *codes.T])  # whatever order the trials came in
    rows = random.permutation(rows)[:MOST_TRIALS]
    has_interval = len(rows) >= FEWEST_FOR_AN_INTERVAL and bool(np.ptp(scores[rows]))
    forest = _forest(TREES, oob_score=has_interval)
    share = _shares(forest, codes[rows], scores[rows])
    reach = explained = np.nan
    if has_interval:
        # An estimate from half of the trials differs from ours by about our own error.
        halves = [random.permutation(rows)[: len(rows) // 2] for _ in range(HALVES)]
        again = np.array([_shares(_forest(TREES_A_HALF), codes[x], scores[x]) for x in halves])
        reach = t_quantile(HALVES) * np.sqrt(np.nanmean((again - share) ** 2, axis=0))
        explained = max(forest.oob_score_, 0)
    low, high = np.clip([share - reach, share + reach], 0, 1)
    table = {"setting": settings.columns, "share": share, "low": low, "high": high}
    ranked = pd.DataFrame(table).sort_values("share", ascending=False, kind="stable")
    return ranked.assign(explained=explained)


def _shares(forest: Any, codes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Fits the forest. NaN where no setting changes the score."""
    from sklearn.inspection import permutation_importance

    forest.fit(codes, scores)
    found = permutation_importance(forest, codes, scores, n_repeats=3, random_state=0)
    losses = np.maximum(found.importances_mean, 0)
    return losses / losses.sum() if losses.sum() > 0 else losses * np.nan


def _forest(trees: int, oob_score: bool = False) -> Any:
    from sklearn.ensemble import RandomForestRegressor

    return RandomForestRegressor(trees, oob_score=oob_score, random_state=0)
