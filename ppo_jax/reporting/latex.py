"""The table of settings for a paper. It needs the booktabs package."""

import re
from collections.abc import Iterable, Mapping

from ppo_jax.reporting.wording import column_name, settings_table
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


def latex_table(analysis: Analysis, labels: Mapping[str, str] | None = None) -> str:
    """A label is LaTeX as it stands. Any other text is escaped."""
    table = settings_table(analysis).drop(columns=["IQM", "Entropy (bits)", "p"], errors="ignore")
    if "Verdict" in table:
        table["Verdict"] = table["Verdict"].str.split(" ").str[0]
    own, score = dict(labels or {}), column_name(analysis.column)
    if label := own.get(analysis.column) or own.get(score):
        own[f"{score} [95% t]"] = label + _text(" [95% t]")

    def cell(text: str, column: str = "") -> str:
        return own.get(f"{column}={text}") or own.get(text) or _text(text)

    columns = table.columns[1:]
    lines = [rf"\begin{{tabular}}{{{'l' * len(columns)}}}", r"\toprule", _row(map(cell, columns))]
    for env, rows in table.groupby("Environment", sort=False):
        title = rf"\multicolumn{{{len(columns)}}}{{l}}{{\textit{{{cell(str(env))}}}}} \\"
        lines += [r"\midrule", title]
        lines += [_row(map(cell, row[1:], columns, strict=True)) for row in rows.to_numpy()]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _row(cells: Iterable[str]) -> str:
    # The braces keep a leading [ or * from being read as an argument of the line before.
    return "{}" + " & ".join(cells) + r" \\"


def _text(cell: object) -> str:
    return MINUS.sub("$-$", str(cell).translate(ESCAPES))
