"""Refuses a file of outside scores whose rows are not one run each, or whose numbers were split.

Columns and rows can have any name in any language, so these go by what the cells hold.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import NoReturn

import numpy as np

from ppo_jax.errors import InputError
from ppo_jax.results.spreadsheets import Sheet, plain

MOST_SUMMARIES = 100  # with more rows that have a word to themselves, those are names of runs


def check_one_row_a_run(sheet: Sheet, env: int, method: int, score: int) -> None:
    """The arguments are places of columns."""
    seed = sheet.place(["seed"])
    seed = sheet.place(["run"]) if seed is None else seed
    others = [x for x in range(len(sheet.columns)) if x not in (env, method, score)]
    scores = dict(zip(sheet.rows, sheet.numbers(score), strict=True))
    groups: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, row in sheet.rows.items():
        groups[plain(row[env])][plain(row[method])].append(number)
    _check_no_split_number(sheet, score, [x for x in others if x != seed])
    for by_method in groups.values():
        for numbers in by_method.values():
            for place in others:
                cells = {number: sheet.rows[number][place] for number in numbers}
                if place == seed:
                    _check_seeds(sheet, place, cells)
                elif seed is None and sheet.columns[place]:
                    _check_no_curve(sheet, place, cells)
                _check_no_word_among_numbers(sheet, cells)
        _check_no_mean(sheet, list(by_method.values()), [method, *others], score, scores)


def _refuse_a_summary(sheet: Sheet, number: int, cause: str) -> NoReturn:
    raise InputError(
        f"{sheet.path}, row {number} {cause}. Give one final score for each run, and no means."
    )


def _check_no_split_number(sheet: Sheet, score: int, spare: Sequence[int]) -> None:
    """An unquoted 0,92 is a whole number, and digits in the next column."""
    if sheet.delimiter != "," or any("." in cell for cell in sheet.texts(score)):
        return
    following = sheet.texts(score + 1) if score + 1 in spare else [""] * len(sheet.rows)
    is_a_budget = len({*following}) == 1 and len(following[0]) > 2 and len(following) > 1
    for (number, row), digits in zip(sheet.rows.items(), following, strict=True):
        is_cut_short = digits.isdigit() and not is_a_budget and re.fullmatch(r"-?\d+", row[score])
        if is_cut_short or re.fullmatch(r"0\d+", row[score]):
            raise InputError(
                f"{sheet.path}, row {number}: a decimal comma may have split the score in two. "
                "Such a number needs quotes, or semicolons between the columns. If the scores "
                "really are whole numbers, write one of them with .0. Give one final score for "
                "each run, and no learning curves."
            )


def _check_seeds(sheet: Sheet, place: int, cells: dict[int, str]) -> None:
    counts, name = Counter(cells.values()), sheet.columns[place]
    for number, cell in cells.items():
        if counts[cell] > 1:
            _refuse_a_summary(sheet, number, f"repeats the {name} {cell!r}, as a curve would")
        if plain(name) == "seed" and not _has_digit(cell):
            _refuse_a_summary(sheet, number, f"has no number as its seed, but {cell!r}")


def _check_no_curve(sheet: Sheet, place: int, cells: dict[int, str]) -> None:
    """Without seeds, a column that counts, or that puts rows into groups, may be a curve's."""
    counts = Counter(cell for cell in cells.values() if cell)
    if len(counts) < 2:
        return
    try:
        values = np.unique([float(cell.replace(",", ".")) for cell in counts])
        gaps = np.diff(values)
        is_counting = (values % 1 == 0).all() or (len(gaps) > 1 and np.allclose(gaps, gaps[0]))
    except ValueError:
        is_counting = all(re.fullmatch(r"[\d.,' ]+[kmb]?", cell, re.IGNORECASE) for cell in counts)
    if is_counting or max(counts.values()) > 1:
        raise InputError(
            f"{sheet.path}: {sheet.columns[place]} changes among the rows of one method, so they "
            "may be points of a curve. Give one final score for each run, and no learning curves. "
            "If each row is a run, number them in a column called seed."
        )


def _check_no_word_among_numbers(sheet: Sheet, cells: dict[int, str]) -> None:
    words = {number: cell for number, cell in cells.items() if cell and not _has_digit(cell)}
    numbered = sum(map(_has_digit, cells.values()))
    if words and numbered > 1 and numbered + len(words) == len(cells):
        number, word = next(iter(words.items()))
        _refuse_a_summary(sheet, number, f"has {word!r} where the other runs have a number")


def _check_no_mean(
    sheet: Sheet, methods: list[list[int]], labels: list[int], score: int, scores: dict[int, float]
) -> None:
    """A row with a word to itself, whose score is the mean of a method's other rows."""
    rows = {number: sheet.rows[number] for numbers in methods for number in numbers}
    counts = Counter((place, row[place]) for row in rows.values() for place in labels)
    worded = {
        number: row[place]
        for number, row in rows.items()
        for place in labels
        if row[place] and counts[place, row[place]] == 1 and not _has_digit(row[place])
    }
    if len(worded) > MOST_SUMMARIES:
        return
    for number, word in worded.items():
        decimals = -int(Decimal(repr(scores[number])).normalize().as_tuple().exponent)
        rounding = 0.5 * 10.0 ** -max(decimals, 0) + 1e-9
        own = next(numbers for numbers in methods if number in numbers)
        for pool in methods if len(own) == 1 else [own]:
            rest = [x for x in pool if x != number]
            samples = [[scores[x] for x in rest], [scores[x] for x in rest if x not in worded]]
            for spread in (x for x in rest if x in worded):  # a row of deviations may stand beside
                sample = [scores[x] for x in rest if x != spread]
                if len(sample) > 1 and _is_deviation(scores[spread], sample):
                    samples.append(sample)
            if any(len({*x}) > 1 and abs(np.mean(x) - scores[number]) <= rounding for x in samples):
                _refuse_a_summary(sheet, number, f"is called {word!r}, and is the mean of others")


def _is_deviation(value: float, sample: list[float]) -> bool:
    return bool(0.9 * np.std(sample) <= value <= 1.1 * np.std(sample, ddof=1))


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))
