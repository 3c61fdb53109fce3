"""Where a setting's values lie along an axis, and which colour each group has."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ppo_jax.reporting.figures.canvas import MAX_LEGEND, ordered_colours, shorten, spread
from ppo_jax.settings.values import is_number, show
from ppo_jax.statistics.analysis import Analysis
from ppo_jax.statistics.groups import Group, describe


def main_axis(analysis: Analysis) -> str | None:
    axes = analysis.results.axes
    return "c_entropy" if "c_entropy" in axes else next(iter(axes), None)


def values_of(groups: Sequence[Group], axis: str) -> list[Any]:
    values = list(dict.fromkeys(group.values[axis] for group in groups))
    return sorted(values) if all(map(is_number, values)) else values


def tick(value: Any) -> str:
    return "none" if value is None else shorten(show(value), 24)


@dataclass(frozen=True)
class Scale:
    """Numbers that span a factor of ten lie on a log scale, with a place apart for 0."""

    name: str
    places: dict[Any, float]
    zero_gap: float | None = None  # where the axis is broken
    is_numeric: bool = False

    @classmethod
    def of(cls, name: str, values: Sequence[Any]) -> "Scale":
        if not all(is_number(value) and math.isfinite(value) for value in values):
            return cls(name, {value: place for place, value in enumerate(values)})
        positive = [value for value in values if value > 0]
        is_wide = positive and max(positive) >= 10 * min(positive)
        if min(values) < 0 or not (is_wide or (name == "c_entropy" and positive)):
            return cls(name, {value: value for value in values}, is_numeric=True)
        logs = {value: math.log10(value) for value in positive}
        if 0 not in values:
            return cls(name, logs, is_numeric=True)
        least = min(logs.values())
        step = max((max(logs.values()) - least) / 4, 0.5)
        return cls(name, {0: least - step, **logs}, least - step / 2, is_numeric=True)

    @property
    def span(self) -> float:
        return float(np.ptp(list(self.places.values()))) or 1.0

    def place(self, group: Group, shift: float) -> float:
        """`shift` is a share of the whole axis."""
        return self.places[group.values.get(self.name, "all seeds")] + shift * self.span

    @property
    def is_crowded(self) -> bool:
        """Whether the labels must slant to fit."""
        lengths = [len(tick(value)) for value in self.places]
        return not self.is_numeric and (max(lengths) + 1) * len(lengths) > 32

    def draw(self, panel: Axes) -> None:
        width = panel.get_position().width * panel.figure.get_figwidth()  # type: ignore[union-attr]
        shown: list[Any] = []
        for value, place in self.places.items():
            if shown:
                characters = 2 if self.is_crowded else len(tick(shown[-1]) + tick(value)) / 2 + 0.3
                inches = (place - self.places[shown[-1]]) / self.span * width / 1.2
                if inches < 0.068 * characters and (self.is_numeric or self.is_crowded):
                    continue
            shown.append(value)
        slant = (
            {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if self.is_crowded else {}
        )
        panel.set_xticks([self.places[v] for v in shown], [tick(v) for v in shown], **slant)  # type: ignore[arg-type]
        pad = self.span * (0.1 if self.is_numeric else 0.5 / max(len(self.places) - 1, 1))
        panel.set_xlim(min(self.places.values()) - pad, max(self.places.values()) + pad)
        panel.set_xlabel(self.name)
        if self.zero_gap is not None:
            panel.axvline(self.zero_gap, color="0.75", linewidth=0.8, linestyle=":")


def colour_groups(analysis: Analysis) -> tuple[dict[Group, Any], dict[str, Any], str]:
    """Each group's colour, and the legend with its title.

    Where there are too many settings to tell apart, the colour is that of the main axis.
    """
    axis = main_axis(analysis)
    if axis is None:
        return dict.fromkeys(analysis.groups, ordered_colours(1)[0]), {}, ""
    labels = list(dict.fromkeys(group.label for group in analysis.groups))
    if len(analysis.results.axes) > 1 and len(labels) <= MAX_LEGEND:
        legend = dict(zip(labels, ordered_colours(len(labels)), strict=True))
        return {group: legend[group.label] for group in analysis.groups}, legend, ""
    values = values_of(analysis.groups, axis)
    colours = dict(zip(values, ordered_colours(len(values)), strict=True))
    legend = {tick(value): colours[value] for value in spread(values, MAX_LEGEND)}
    return {group: colours[group.values[axis]] for group in analysis.groups}, legend, axis


def other_values(group: Group, axis: str | None) -> str:
    return describe({name: value for name, value in group.values.items() if name != axis})
