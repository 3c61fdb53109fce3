"""CSV files as spreadsheets and people save them, and as spreadsheets can safely open them."""

import csv
import io
import itertools
import math
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

from ppo_jax.errors import InputError

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
DELIMITERS = ",;\t"
MAX_BYTES = 2**28
HEADER_WITHIN_ROWS = 100
# A number whose decimal mark is a point, or a comma. Other marks may group its thousands.
WITH_MARK = {
    mark: re.compile(rf"[+-]?(\d*|[1-9]\d{{0,2}}([{others}]\d{{3}})+)([{mark}]\d*)?(e[+-]?\d+)?")
    for mark, others in {".": ",' ", ",": ".' "}.items()
}


@dataclass(frozen=True)
class Sheet:
    path: Path
    delimiter: str
    columns: list[str]  # as they were written
    rows: dict[int, list[str]]  # by their number in the file

    def place(self, names: Collection[str]) -> int | None:
        """Of the one column that has one of these names, in any letter case."""
        places = [place for place, name in enumerate(self.columns) if plain(name) in names]
        if len(places) > 1:
            found = " and ".join(self.columns[place] for place in places)
            raise InputError(f"{self.path} has the columns {found}. Keep one of them.")
        return places[0] if places else None

    def texts(self, place: int) -> list[str]:
        return [row[place] for row in self.rows.values()]

    def numbers(self, place: int) -> list[float]:
        """NaN where a cell is empty. The other cells of the column say what 1,234 means."""
        cells = {number: _as_ascii(row[place]) for number, row in self.rows.items()}
        readings = {number: _readings(cell) for number, cell in cells.items() if cell}
        shown = {mark for found in readings.values() if len(found) == 1 for mark in found}
        usual, unusual = (",", ".") if self.delimiter == ";" else (".", ",")
        if not shown and not any(unusual in cell for cell in cells.values()):
            shown = {usual}
        numbers = dict.fromkeys(cells, math.nan)
        for number, found in readings.items():
            where = f"{self.path}, row {number}: {self.columns[place]} is {cells[number][:40]!r}"
            values = {*found.values()}
            if len(values) > 1 and len(shown) != 1:
                raise InputError(
                    f"{where}, which could be {' or '.join(f'{x:g}' for x in sorted(values))}. "
                    "Save the numbers without thousands separators, and with a decimal point."
                )
            if not values or not all(map(math.isfinite, values)):
                raise InputError(f"{where}, which is not one finite number.")
            numbers[number] = values.pop() if len(values) == 1 else found[next(iter(shown))]
        return list(numbers.values())


def read_sheet(path: Path, needed: Mapping[str, Collection[str]]) -> Sheet:
    """Its header is the first row that has one of the names of each needed column."""
    text, lacking = unicodedata.normalize("NFC", _text_of(path)), list(needed)
    try:
        for delimiter in DELIMITERS:
            lines = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            rows = enumerate(([*map(_cell, row)] for row in lines), 1)
            for _, header in itertools.islice(rows, HEADER_WITHIN_ROWS):
                missing = [x for x, names in needed.items() if not {*names} & {*map(plain, header)}]
                lacking = min(lacking, missing, key=len)
                if not missing:
                    body = {n: row for n, row in rows if any(row) and row != header}
                    return Sheet(
                        path, delimiter, header, _squared(path, body, header, delimiter == ",")
                    )
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as CSV: {error}.") from None
    if len(lacking) < len(needed):
        wanted = (f"the {x}, called {' or '.join(dict.fromkeys(needed[x]))}" for x in lacking)
        raise InputError(f"{path} has no column for {', and none for '.join(wanted)}.")
    raise InputError(
        f"{path} needs a row that names the columns {', '.join(needed)}, with commas, semicolons "
        f"or tabs between. It begins with {text.strip().partition(chr(10))[0][:80]!r}."
    )


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """Alike for names that look alike."""
    visible = (x for x in unicodedata.normalize("NFKC", name) if x.isprintable() or x.isspace())
    return re.sub(r"[\s_\-\u2010-\u2015]+", "_", "".join(visible).strip().casefold())


def as_csv(frame: pd.DataFrame) -> str:
    text_columns = frame.select_dtypes(exclude=["number", "bool"]).columns
    safe = frame.assign(**{name: frame[name].map(_as_text) for name in text_columns})
    return safe.to_csv(index=False, header=[*map(_as_text, safe.columns)])


def _text_of(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_BYTES // 2**20} MiB.")
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None


def _squared(
    path: Path, rows: dict[int, list[str]], header: Sequence[str], is_by_commas: bool
) -> dict[int, list[str]]:
    last = max(place for place, name in enumerate(header) if name)
    for number, row in rows.items():
        pairs = itertools.pairwise(row) if len(row) > len(header) else ()
        has_split_number = any(re.fullmatch(r"-?\d+,\d+", f"{a},{b}") for a, b in pairs)
        if any(row[last + 1 :]) or (has_split_number and is_by_commas):
            raise InputError(
                f"{path}, row {number} has more cells than there are named columns. A decimal "
                "comma needs quotes around its number, or semicolons between the columns."
            )
    return {number: row + [""] * (len(header) - len(row)) for number, row in rows.items()}


def _cell(text: str) -> str:
    is_escaped = text.startswith("'") and text[1:].startswith(FORMULA_STARTS)
    return text[is_escaped:].strip()


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell


def _as_ascii(cell: str) -> str:
    cell = cell.replace("\N{MINUS SIGN}", "-").replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return re.sub(r"\s", " ", cell).lower()


def _readings(cell: str) -> dict[str, float]:
    """The number that the cell is, under each decimal mark that makes it one."""
    return {
        mark: float(re.sub(rf"[^\de+{mark}-]", "", cell).replace(",", "."))
        for mark, form in WITH_MARK.items()
        if form.fullmatch(cell) and re.match(r"[^e]*\d", cell)
    }
