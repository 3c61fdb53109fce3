"""Where a setting's values lie along an axis, and which pen each group has."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ppo_jax.reporting.figures.canvas import DASHES, MAX_LEGEND, Pen, pens, spread
from ppo_jax.reporting.figures.view import View
from ppo_jax.settings.values import is_number
from ppo_jax.statistics.estimates import bounds_of_the_mean
from ppo_jax.statistics.groups import Group


def main_axis(view: View) -> str | None:
    return "c_entropy" if "c_entropy" in view.axes else next(iter(view.axes), None)


def values_of(groups: Sequence[Group], axis: str) -> list[Any]:
    values = list(dict.fromkeys(group.values[axis] for group in groups))
    return sorted(values) if all(map(is_number, values)) else values


@dataclass(frozen=True)
class Scale:
    """Numbers that span a factor of ten lie on a log scale, with a place apart for 0."""

    name: str
    places: dict[Any, float]
    view: View
    zero_gap: float | None = None  # where the axis is broken
    is_numeric: bool = False

    @classmethod
    def of(cls, view: View) -> Scale:
        if (name := main_axis(view)) is None:
            return cls("", {"all seeds": 0}, view)
        values = values_of(view.groups, name)
        if not all(is_number(value) and math.isfinite(value) for value in values):
            return cls(name, {value: place for place, value in enumerate(values)}, view)
        positive = [value for value in values if value > 0]
        is_wide = positive and max(positive) >= 10 * min(positive)
        if min(values) < 0 or not (is_wide or (name == "c_entropy" and positive)):
            return cls(name, {value: value for value in values}, view, is_numeric=True)
        logs = {value: math.log10(value) for value in positive}
        if 0 not in values:
            return cls(name, logs, view, is_numeric=True)
        least = min(logs.values())
        step = max((max(logs.values()) - least) / 4, 0.5)
        return cls(name, {0: least - step, **logs}, view, least - step / 2, is_numeric=True)

    @property
    def span(self) -> float:
        return float(np.ptp(list(self.places.values()))) or 1.0

    def place(self, group: Group, shift: float) -> float:
        """`shift` is a share of the whole axis."""
        return self.places[group.values.get(self.name, "all seeds")] + shift * self.span

    @property
    def is_crowded(self) -> bool:
        """Whether the labels must slant to fit."""
        lengths = [len(self._tick(value)) for value in self.places]
        return not self.is_numeric and (max(lengths) + 1) * len(lengths) > 32

    def _tick(self, value: Any) -> str:
        return self.view.tick(self.name, value)

    def draw(self, panel: Axes, y_label: str) -> None:
        width = panel.bbox.width / panel.figure.dpi
        shown: list[Any] = []
        for value, place in self.places.items():
            if shown:
                both = self._tick(shown[-1]) + self._tick(value)
                characters = 2 if self.is_crowded else len(both) / 2 + 0.3
                inches = (place - self.places[shown[-1]]) / self.span * width / 1.2
                if inches < 0.068 * characters and (self.is_numeric or self.is_crowded):
                    continue
            shown.append(value)
        slant = (
            {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if self.is_crowded else {}
        )
        panel.set_xticks([self.places[v] for v in shown], [self._tick(v) for v in shown], **slant)  # type: ignore[arg-type]
        pad = self.span * (0.1 if self.is_numeric else 0.5 / max(len(self.places) - 1, 1))
        panel.set_xlim(min(self.places.values()) - pad, max(self.places.values()) + pad)
        panel.set(xlabel=self.view.text(self.name), ylabel=y_label)
        if self.zero_gap is not None:
            panel.axvline(self.zero_gap, color="0.75", linewidth=0.8, linestyle=":")


def pens_of_groups(view: View) -> tuple[dict[Group, Pen], dict[str, Pen], str]:
    """Each group's pen, and the legend with its title.

    Where there are too many settings to tell apart, the pen is that of the main axis.
    """
    axis = main_axis(view)
    if axis is None:
        return dict.fromkeys(view.groups, pens(1)[0]), {}, ""
    labels = list(dict.fromkeys(group.label for group in view.groups))
    if len(view.axes) > 1 and len(labels) <= MAX_LEGEND:
        by_label = dict(zip(labels, pens(len(labels), ordered=False), strict=True))
        chosen = {group: by_label[group.label] for group in view.groups}
        return chosen, {view.label(group): pen for group, pen in chosen.items()}, ""
    values = values_of(view.groups, axis)
    by_value = dict(zip(values, pens(len(values), all(map(is_number, values))), strict=True))
    legend = {view.tick(axis, value): by_value[value] for value in spread(values, MAX_LEGEND)}
    title = "" if axis == "variant" else view.text(axis)
    return {group: by_value[group.values[axis]] for group in view.groups}, legend, title


def pens_of_outsiders(view: View) -> dict[str, Pen]:
    """By label. Another codebase has no place on our axes, so it is a grey line across."""
    labels = dict.fromkeys(view.label(group) for group in view.everyone if group.is_outside)
    return {
        label: Pen(str(0.1 + 0.2 * (place % 3)), DASHES[(place + 1) % len(DASHES)], "")
        for place, label in enumerate(labels)
    }


def draw_outsiders(view: View, panel: Axes, env: str) -> None:
    analysis, by_label = view.analysis, pens_of_outsiders(view)
    for group in (group for group in view.everyone if group.is_outside and group.env == env):
        scores = group.finished(analysis.column)[:, None]
        mean, low, high = bounds_of_the_mean(scores, view.interval)[:, 0]
        pen = by_label[view.label(group)]
        panel.axhline(mean, linewidth=1, zorder=1.5, **pen._asdict())
        if math.isfinite(low):
            panel.axhspan(low, high, color=pen.color, alpha=0.08, linewidth=0)
        if mark := view.mark(group):
            panel.text(
                1, mean, mark, transform=panel.get_yaxis_transform(), va="center", fontsize=7
            )
