"""Panels, colours and legends that all figures share."""

import io
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

# Okabe and Ito's palette, for things that have no order.
UNORDERED = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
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
    "text.parse_math": False,  # users' names stay text
    "pdf.fonttype": 42,  # many journals refuse Type 3
}
PANEL, LONE_PANEL, LEGEND = (3.1, 2.6), (4.9, 3.3), 1.3  # inches, with the labels


class NotebookFigure(Figure):
    """Shows in a notebook although pyplot, and so its backend, was never loaded."""

    def _repr_png_(self) -> bytes:
        self.savefig(png := io.BytesIO(), format="png")
        return png.getvalue()


@contextmanager
def panels(
    titles: Sequence[str],
    legend: Mapping[str, Any] | None = None,
    legend_title: str = "",
    columns: int = 3,
) -> Iterator[tuple[Figure, list[Axes]]]:
    """One panel a title, with `legend` (label -> colour) to their right."""
    columns = 2 if len(titles) == 4 and columns == 3 else min(columns, len(titles))
    rows = math.ceil(len(titles) / columns)
    width, height = LONE_PANEL if len(titles) == 1 else PANEL
    size = columns * width + (LEGEND if legend else 0), rows * height
    with mpl.rc_context(STYLE):
        figure = NotebookFigure(size, layout="constrained")
        axes = [figure.add_subplot(rows, columns, place + 1) for place in range(len(titles))]
        for panel, title in zip(axes, titles, strict=True):
            panel.set_title(shorten(title, int(width * 12)))
            panel.locator_params(nbins=5 if len(titles) == 1 else 4)
        if legend:
            figure.legend(
                [Line2D([], [], color=colour, linewidth=2.5) for colour in legend.values()],
                [shorten(label) for label in legend],
                title=legend_title,
                loc="outside right upper",
                alignment="left",
                handlelength=1.2,
                labelspacing=0.3,
            )
        yield figure, axes


def ordered_colours(count: int) -> list[Any]:
    """Dark to light, and readable with any kind of colour blindness."""
    return [*mpl.colormaps["viridis"](np.linspace(0, 0.9, count))] if count > 1 else UNORDERED[:1]


def spread(items: Sequence[Any], count: int) -> list[Any]:
    """At most `count` items, evenly spaced from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)
    return [items[place] for place in places]


def shorten(text: str, length: int = 40) -> str:
    half = length // 2
    return (
        text if len(text) <= length else f"{text[: half - 1]}\N{HORIZONTAL ELLIPSIS}{text[-half:]}"
    )
