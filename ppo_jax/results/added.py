"""Columns that the user added to runs.csv. They can be scores, and outlive its rewriting."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ppo_jax.errors import InputError
from ppo_jax.results.spreadsheets import Sheet, plain, read_sheet

NEEDED = {"env": ["env"], "seed": ["seed"], "status": ["status"]}


def added_columns(
    path: Path, runs: pd.DataFrame, labels: Sequence[str], ours: Collection[str]
) -> pd.DataFrame:
    """Numbers where all their cells are, and otherwise text, for the rows of `runs`.

    Args:
        path: A runs.csv, which may have been sorted, or written before the folder grew.
        runs: The folder's runs today.
        labels: The columns that tell runs apart.
        ours: Every name that ppo_jax may have given a column.
    """
    added = pd.DataFrame(index=runs.index)
    if not path.exists():
        return added
    with path.open("rb") as file:
        if {*file.readline().rstrip().split(b",")} <= {name.encode() for name in ("", *ours)}:
            return added
    sheet, known = read_sheet(path, NEEDED), {*map(plain, ours)}
    places = [place for place, x in enumerate(sheet.columns) if x and plain(x) not in known]
    rows = _runs_of(sheet, runs, labels) if places else []
    for place in places:
        cells: Sequence[Any]
        try:
            cells = sheet.numbers(place)
        except InputError:
            cells = sheet.texts(place)
        added[sheet.columns[place]] = pd.Series(cells, rows)
    return added


def _runs_of(sheet: Sheet, runs: pd.DataFrame, labels: Sequence[str]) -> list[int]:
    places = {x: sheet.columns.index(x) for x in labels if x in sheet.columns}
    alike = defaultdict(list)
    for run, *values in runs[list(places)].itertuples():
        alike[tuple(map(_comparable, values))].append(run)
    found = []
    for number, row in sheet.rows.items():
        # Where the folder has gained an axis since, the row is that of the older run.
        if not (left := alike[tuple(_comparable(row[place]) for place in places.values())]):
            raise InputError(
                f"{sheet.path}, row {number} is no run of the folder, or repeats one. "
                f"Leave {', '.join(places)} as they were written."
            )
        found.append(left.pop(0))
    return found


def _comparable(value: Any) -> float | str:
    text = "" if pd.isna(value) else str(value).casefold()
    try:
        return float(f"{float(text.replace(',', '.')):.12g}")
    except ValueError:
        return text
