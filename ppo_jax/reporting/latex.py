"""The table of settings for a paper. It needs the booktabs package."""

import re
from collections.abc import Iterable

from ppo_jax.reporting.wording import settings_table
from ppo_jax.statistics.analysis import Analysis

ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "\n": " ",
        "\r": " ",
    }
)
MINUS = re.compile(r"(?<![^\s\[])-(?=\d)")


def latex_table(analysis: Analysis) -> str:
    table = settings_table(analysis).drop(columns=["IQM", "Entropy (bits)", "p"], errors="ignore")
    if "Verdict" in table:
        table["Verdict"] = table["Verdict"].str.split(" ").str[0]
    width = len(table.columns) - 1
    lines = [rf"\begin{{tabular}}{{{'l' * width}}}", r"\toprule", _row(table.columns[1:])]
    for env, rows in table.groupby("Environment", sort=False):
        lines += [r"\midrule", rf"\multicolumn{{{width}}}{{l}}{{\textit{{{_text(env)}}}}} \\"]
        lines += [_row(row[1:]) for row in rows.to_numpy()]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _row(cells: Iterable[str]) -> str:
    # The braces keep a leading [ or * from being read as an argument of the line before.
    return "{}" + " & ".join(map(_text, cells)) + r" \\"


def _text(cell: object) -> str:
    return MINUS.sub("$-$", str(cell).translate(ESCAPES))
