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


def ratios(theirs: Sequence[float], ours: Sequence[float]) -> list[float]:
    """One for each round."""
    return [a / b for a, b in zip(theirs, ours, strict=True)]


def with_spread(by_round: Sequence[float]) -> str:
    """The median and the range, with the two digits that this machine can measure."""
    median, low, high = (f"{x(by_round):#.2g}".rstrip(".") for x in (statistics.median, min, max))
    return f"{median}x ({low} to {high})"


def mean_ratios(by_workload: Iterable[Sequence[float]]) -> list[float]:
    """The geometric mean over the workloads, for each round."""
    return [statistics.geometric_mean(own) for own in zip(*by_workload, strict=True)]


def row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def header(columns: Sequence[str]) -> str:
    return f"{row(columns)}\n{'|---' * len(columns)}|"
