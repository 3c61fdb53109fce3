"""Tables as CSV that a spreadsheet cannot mistake for formulas."""

from pathlib import Path
from typing import Any

import pandas as pd

from ppo_jax.results.files import replacing

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    text_columns = frame.select_dtypes(exclude=["number", "bool"]).columns
    safe = frame.assign(**{name: frame[name].map(_as_text) for name in text_columns})
    with replacing(path) as file:
        safe.to_csv(file, index=False, header=[*map(_as_text, safe.columns)])


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell
