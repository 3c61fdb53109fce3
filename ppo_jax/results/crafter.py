"""Craftax's scores, which follow from means over episodes and are no means themselves."""

import numpy as np
import pandas as pd

ACHIEVEMENT = "info.Achievements/"
IN_CLASSIC, BEST_RETURN = 22, 226  # its achievements, and the full game's best return


def with_crafter_scores(means: pd.DataFrame, returns: pd.Series) -> pd.DataFrame:
    """Crafter's score (Hafner, 2022) is the geometric mean of the success rates, in percent."""
    rates = means[[name for name in means.columns if name.startswith(ACHIEVEMENT)]]
    counts = rates.count(axis=1)
    if counts.max() < IN_CLASSIC or means.empty:
        return means
    scores = {"info.score": np.expm1(np.log1p(rates).mean(axis=1))}
    if counts.max() > IN_CLASSIC:
        scores["info.percent_of_best"] = (100 * returns / BEST_RETURN).where(counts > IN_CLASSIC)
    return means.assign(**scores)
