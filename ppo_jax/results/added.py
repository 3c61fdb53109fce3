"""Columns that the user added to runs.csv. They can be scores, and outlive its rewriting."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from ppo_jax.errors import InputError
from ppo_jax.results.spreadsheets import Sheet, plain, read_sheet

NEEDED = {"env": ["env"], "seed": ["seed"], "status": ["status"]}
NO_AMOUNT = re.compile(r"0\d+|\d{16,}")  # an id, which would not come back from a float


def added_columns(
    path: Path, runs: pd.DataFrame, labels: Sequence[str], first_planned: pd.Series
) -> pd.DataFrame:
    """Numbers where all their cells are, and otherwise text, for the rows of `runs`.

    Args:
        path: A runs.csv, which may have been sorted, or written before the folder grew.
        runs: The folder's runs today, with every column of ours.
        labels: The columns that tell runs apart.
        first_planned: When each run joined the folder.
    """
    added = pd.DataFrame(index=runs.index)
    if not path.exists():
        return added
    latest, written = _as_last_written(path.with_name("manifest.json"))
    with path.open("rb") as file:
        header = file.readline().rstrip().decode(errors="replace").split(",")
    if len({*header}) == len(header) and {*header} <= {*runs} & {*(written or runs)}:
        return added

    sheet = read_sheet(path, NEEDED)
    ours = _places_of(sheet, runs.columns)
    theirs = [
        x for x in range(len(sheet.columns)) if x not in ours.values() and any(sheet.texts(x))
    ]
    suspects = [x for x in ours if written and x not in written]
    if not (theirs or suspects):
        return added
    rows = _runs_of(sheet, runs, ours, labels, {*runs.index[first_planned <= latest]})
    for name in suspects:  # a metric of that name has come since
        if (runs.loc[rows, name].isna() & (pd.Series(sheet.texts(ours[name]), rows) != "")).any():
            raise InputError(f"{path}: your column {name} has the name of a new metric.")
    for place in theirs:
        if not (name := sheet.columns[place]) or name in added or name in runs:
            raise InputError(f"{path}: column {place + 1} needs a name of its own.")
        added[name] = pd.Series(_cells(sheet, place), rows)
    return added


def _as_last_written(manifest: Path) -> tuple[str, list[str]]:
    """When the latest plan in the table was made, and the table's columns."""
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        stored = json.loads(manifest.read_bytes())
        return max(plan["created"] for plan in stored["plans"]), stored.get("columns", [])
    return "", []


def _places_of(sheet: Sheet, names: Collection[str]) -> dict[str, int]:
    """Our columns, as they are spelt or else in any letter case. Any other is the user's."""
    places = {name: sheet.columns.index(name) for name in names if name in sheet.columns}
    others = {plain(x): i for i, x in reversed([*enumerate(sheet.columns)]) if x not in places}
    return {name: others[plain(name)] for name in names if plain(name) in others} | places


def _cells(sheet: Sheet, place: int) -> Sequence[Any]:
    with suppress(InputError):
        if not any(map(NO_AMOUNT.fullmatch, sheet.texts(place))):
            return sheet.numbers(place)
    return sheet.texts(place)


def _runs_of(
    sheet: Sheet,
    runs: pd.DataFrame,
    places: dict[str, int],
    labels: Sequence[str],
    already_planned: set[int],
) -> list[int]:
    """By its labels. Where one is missing, by its scores, and then by the folder as it was."""
    known = [name for name in labels if name in places]
    results = [name for name in places if name not in labels]
    alike = defaultdict(list)
    for run, *values in runs[known].itertuples():
        alike[tuple(map(_comparable, values))].append(run)
    found: dict[int, int] = {}
    for number, row in sheet.rows.items():
        left = alike[tuple(_comparable(row[places[name]]) for name in known)]
        if len(left) > 1 and _comparable(row[places["status"]]) == "done":
            cells = [_comparable(row[places[name]], 6) for name in results]
            left = [x for x in left if [_comparable(y, 6) for y in runs.loc[x, results]] == cells]
        left = [run for run in left if run in already_planned] if len(left) > 1 else left
        if len(left) != 1 or left[0] in found:
            raise InputError(
                f"{sheet.path}, row {number} is not exactly one run of the folder, or repeats one. "
                f"Runs are recognised by {', '.join(labels)}, so leave those columns as they were."
            )
        found[left[0]] = number
    return list(found)


def _comparable(value: Any, digits: int = 12) -> float | str:
    text = "" if pd.isna(value) else str(value).casefold()
    try:
        return float(f"{float(text.replace(',', '.')):.{digits}g}")
    except ValueError:
        return text
