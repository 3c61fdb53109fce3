"""Panels, pens, legends and notes that all figures share."""

import io
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ppo_jax.errors import InputError
from ppo_jax.reporting.figures.view import View

# Okabe and Ito's palette, for things that have no order.
UNORDERED = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
# So that no line needs its colour to be told apart.
DASHES, MARKERS = ["-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1.2, 1, 1.2))], "osD^vP*"
MAX_LEGEND = 12
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # many journals refuse Type 3
}
PANEL, LONE_PANEL, LEGEND, NOTE_LINE = (3.1, 2.6), (4.9, 3.3), 1.4, 0.15  # inches, with labels
NOTE = {"fontsize": 7, "color": "0.25", "ha": "center"}
CHARACTERS_AN_INCH = 17  # of a note


class Pen(NamedTuple):
    color: Any
    linestyle: Any = "-"
    marker: str = "o"


class NotebookFigure(Figure):
    """Shows in a notebook although pyplot, and so its backend, was never loaded."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with mpl.rc_context(STYLE):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(png := io.BytesIO(), format="png")
        return png.getvalue()


@contextmanager
def panels(
    view: View,
    titles: Sequence[str],
    note: str,
    legend: Mapping[str, Pen] | None = None,
    legend_title: str = "",
    columns: int = 3,
    shape: tuple[float, float] | None = None,
) -> Iterator[tuple[Figure, list[Axes]]]:
    """One panel a title, in the view's axes if it has any. `shape` is a panel's, in inches."""
    columns = 2 if len(titles) == 4 and columns == 3 else min(columns, len(titles))
    handles = [Line2D([], [], **pen._asdict()) for pen in (legend or {}).values()]
    entries: dict[str, Any] = {
        "handles": handles,
        "labels": list(legend or {}),
        "title": legend_title,
    }
    entries |= {"handlelength": 2.6, "labelspacing": 0.3, "columnspacing": 1, "alignment": "left"}
    with mpl.rc_context(STYLE if view.ax is None else {}):
        if view.ax is None:
            shape = shape or (LONE_PANEL if len(titles) == 1 else PANEL)
            figure, axes = _own_figure(view, len(titles), columns, shape, note, entries)
        else:
            figure, axes = _given_axes(view, titles, note)
        for panel, title in zip(axes, titles, strict=True):
            panel.set_title(view.text(title, 58 if len(titles) == 1 else 37))
            panel.locator_params(nbins=5 if len(titles) == 1 else 4)
        yield figure, axes
        if legend and view.ax is not None:
            axes[-1].legend(**entries, fontsize="x-small", title_fontsize="x-small", frameon=False)


def pens(count: int, ordered: bool = True) -> list[Pen]:
    """Where values have an order, dark to light. Readable with any kind of colour blindness."""
    is_ramp = count > 1 and (ordered or count > len(UNORDERED))
    colours = mpl.colormaps["viridis"](np.linspace(0, 0.8, count)) if is_ramp else UNORDERED[:count]
    return list(map(Pen, colours, itertools.cycle(DASHES), itertools.cycle(MARKERS)))


def spread(items: Sequence[Any], count: int) -> list[Any]:
    """At most `count` items, evenly spaced from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)
    return [items[place] for place in places]


def _own_figure(
    view: View,
    count: int,
    columns: int,
    shape: tuple[float, float],
    note: str,
    legend: dict[str, Any],
) -> tuple[Figure, list[Axes]]:
    labels, (width, height) = legend["labels"], shape
    longest = max(map(visible_length, labels), default=0)
    if view.width:  # the legend goes above, to leave the panels all of the width
        columns = max(min(columns, int(view.width / min(0.85 * width, 2))), 1)
        total, height = view.width, height * min(max(view.width / columns / width, 0.7), 1)
        abreast = max(min(int(total / (0.5 + 0.065 * longest)), len(labels)), 1)
        above = 0.17 * (math.ceil(len(labels) / abreast) + bool(labels and legend["title"]))
        place = {
            "loc": "outside upper center",
            "ncols": abreast,
            "fontsize": 8,
            "title_fontsize": 8,
        }
    else:
        total, above = columns * width + bool(labels) * max(LEGEND, 0.6 + 0.07 * longest), 0
        place = {"loc": "outside right upper"}
    rows, lines = math.ceil(count / columns), _wrapped(note, total) if view.note else []
    figure = NotebookFigure(
        (total, rows * height + above + NOTE_LINE * len(lines)), layout="constrained"
    )
    if labels:
        figure.legend(**legend, **place)
    if lines:
        figure.supxlabel("\n".join(lines), **NOTE)
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def _given_axes(view: View, titles: Sequence[str], note: str) -> tuple[Figure, list[Axes]]:
    axes = list(np.ravel(view.ax))
    if len(axes) != len(titles) or not all(isinstance(panel, Axes) for panel in axes):
        raise InputError(
            f"ax must be {len(titles)} matplotlib Axes, for {', '.join(titles)}. "
            'To draw fewer, choose with where={"env": ...}.'
        )
    if view.note:
        middle = axes[len(axes) // 2]
        text = "\n".join(_wrapped(note, middle.bbox.width / middle.figure.dpi))
        below = {"xytext": (0, -3), "textcoords": "offset points", "va": "top"}
        middle.annotate(text, (0.5, 0), xycoords=middle.xaxis.label, **below, **NOTE)
    return axes[0].get_figure(root=True), axes


def _wrapped(text: str, inches: float) -> list[str]:
    """Never inside mathematics."""
    lines = [""]
    for word in re.findall(r"(?:\\\$|\$[^$]*\$|\S)+", text):
        if lines[-1] and visible_length(lines[-1] + word) >= CHARACTERS_AN_INCH * inches:
            lines.append("")
        lines[-1] = f"{lines[-1]} {word}".strip()
    return lines


def visible_length(text: str) -> int:
    return len(re.sub(r"\\[a-zA-Z]+|[${}_^]", "", text)) if text.count("$") > 1 else len(text)
