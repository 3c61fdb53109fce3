"""Timing on a noisy machine, and Markdown tables of it."""

import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence


def seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def interleaved(
    contenders: Mapping[str, Callable[[], object]], rounds: int
) -> dict[str, Sequence[float]]:
    """The seconds of each contender in each round. They take turns, so drift hits all alike."""
    by_round = [[seconds(function) for function in contenders.values()] for _ in range(rounds)]
    return dict(zip(contenders, zip(*by_round, strict=True), strict=True))


def ratio(theirs: Sequence[float], ours: Sequence[float]) -> str:
    return f"{statistics.median(a / b for a, b in zip(theirs, ours, strict=True)):.2f}x"


def row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def header(columns: Sequence[str]) -> str:
    return f"{row(columns)}\n{'|---' * len(columns)}|"
