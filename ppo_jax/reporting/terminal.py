"""Messages and tables for a terminal. It imports no pandas, so that `status` is quick."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table

if TYPE_CHECKING:
    import pandas as pd

    from ppo_jax.statistics.analysis import Analysis

WIDTH_OF_A_FILE = 1000


def say(text: str) -> None:
    """What is about the work, and no part of its result, goes to standard error."""
    print(_printable(text), file=sys.stderr, flush=True)


def tell(*lines: str) -> None:
    print(*map(_printable, lines), sep="\n")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def print_table(columns: list[str], rows: list[list[str]], title: str = "") -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in columns:
        table.add_column(_printable(column), overflow="fold")
    for row in rows:
        table.add_row(*map(_printable, row))
    width = None if sys.stdout.isatty() else WIDTH_OF_A_FILE
    console = Console(markup=False, emoji=False, highlight=False, width=width)
    if title:
        console.print(_printable(title), style="bold")
    console.print(table)
    console.print()


def print_analysis(analysis: Analysis) -> None:
    from ppo_jax.reporting import tuning, wording

    table = wording.settings_table(analysis).drop(columns=["IQM", "p"], errors="ignore")
    for env, rows in table.groupby("Environment", sort=False):
        _print_frame(rows.drop(columns="Environment"), str(env))
    if len(analysis.across_envs):
        _print_frame(wording.across_table(analysis), "Across environments")
    if analysis.results.for_each:
        _print_frame(tuning.winners_table(analysis), "The winners' settings: median (range)")
    tell(wording.headline(analysis), *wording.findings(analysis))
    for text in tuning.how_the_sides_were_tuned(analysis):
        tell(text)
    if any(row.verdict == "equivalent" for row in analysis.verdicts.values()):
        tell(wording.margins(analysis))


def announce_report(path: Path, cautions: list[str]) -> None:
    for text in cautions:
        say(f"Note: {text}")
    print(f"Report: {path}")


def _print_frame(frame: pd.DataFrame, title: str) -> None:
    print_table(list(frame.columns), frame.to_numpy().tolist(), title)


def _printable(text: str) -> str:
    """A control code in a user's name would drive the terminal."""
    return "".join(x if x.isprintable() or x == "\n" else ascii(x)[1:-1] for x in text)
