"""Figures of final scores against the swept settings."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ppo_jax.reporting.figures.canvas import MAX_LEGEND, UNORDERED, ordered_colours, panels, spread
from ppo_jax.reporting.figures.scales import Scale, main_axis, other_values, tick, values_of
from ppo_jax.reporting.wording import COLUMN_NAMES, number
from ppo_jax.statistics.analysis import Analysis
from ppo_jax.statistics.groups import Group
from ppo_jax.statistics.training_curves import TrainingCurves

MAX_CELLS_WITH_NUMBERS = 64
DIVERGED = "#D00000"


class Measure(NamedTuple):
    scores: Callable[[Group], np.ndarray]
    column: str  # whose range it shares


def _column(name: str) -> Measure:
    return Measure(lambda group: group.finished(name), name)


def scores(analysis: Analysis) -> Figure:
    """Dots are seeds, and red crosses diverged runs. Bars are 95% intervals of the mean."""
    lines = _lines(analysis)
    colours = ordered_colours(len(lines))
    legend = dict(zip(lines, colours, strict=True)) if len(lines) > 1 else None
    scale = _scale(analysis)
    with panels(list(analysis.by_env), legend) as (figure, axes):
        for panel, env in zip(axes, analysis.by_env, strict=True):
            for index, (groups, colour) in enumerate(zip(lines.values(), colours, strict=True)):
                shift = 0.08 * ((index + 0.5) / len(lines) - 0.5)
                own = [group for group in groups if group.env == env]
                _draw_seeds(panel, analysis, scale, own, colour, shift)
                _draw(panel, analysis, scale, own, _column(analysis.column), colour, shift)
            _finish(panel, scale, COLUMN_NAMES[analysis.column])
    return figure


def sampled_and_greedy(analysis: Analysis) -> Figure:
    """Return with sampled actions, and with the likeliest action at every step."""
    measures: dict[str, Measure] = {
        "sampled": _column("eval_return"),
        "greedy": _column("greedy_return"),
    }
    return _side_by_side(analysis, measures)


def final_and_area(analysis: Analysis, curves: TrainingCurves) -> Figure:
    """Final return, and the area under the learning curve: the mean return of all training."""
    measures: dict[str, Measure] = {
        "final": _column("eval_return"),
        "area": Measure(curves.area, "eval_return"),
    }
    return _side_by_side(analysis, measures)


def heat_map(analysis: Analysis) -> Figure | None:
    """Mean final score for each pair of values. A red cross marks diverged runs."""
    across = main_axis(analysis)
    if across is None or len(analysis.results.axes) != 2:
        return None
    up = next(axis for axis in analysis.results.axes if axis != across)
    xs, ys = values_of(analysis.groups, across), values_of(analysis.groups, up)
    if len(xs) * len(ys) > 2 * max(map(len, analysis.by_env.values())):  # sampled, not crossed
        return None
    with panels(list(analysis.by_env), columns=2) as (figure, axes):
        width, height = figure.get_size_inches()
        figure.set_size_inches(width * 1.3, height * 1.1)
        for panel, groups in zip(axes, analysis.by_env.values(), strict=True):
            means = np.full((len(ys), len(xs)), np.nan)
            for group in groups:
                at = ys.index(group.values[up]), xs.index(group.values[across])
                means[at] = np.nan if group.has_only_diverged else group.mean(analysis.column)
                if group.count("diverged"):
                    panel.plot(at[1] + 0.35, at[0] + 0.3, "x", color=DIVERGED, markersize=5)
            _draw_means(panel, means, COLUMN_NAMES[analysis.column])
            shown_x, shown_y = (spread(range(len(v)), MAX_LEGEND) for v in (xs, ys))
            panel.set_xticks(shown_x, [tick(xs[i]) for i in shown_x], rotation=35, ha="right")
            panel.set_yticks(shown_y, [tick(ys[i]) for i in shown_y])
            panel.set(xlabel=across, ylabel=up)
    return figure


def _draw_means(panel: Axes, means: np.ndarray, name: str) -> None:
    image = panel.imshow(means, origin="lower", aspect="auto", interpolation="none")
    if means.size > MAX_CELLS_WITH_NUMBERS:
        panel.figure.colorbar(image, label=name)
        return
    largest = np.abs(np.nan_to_num(means)).max()
    for (row, column), mean in np.ndenumerate(means):
        text = f"{mean:.0f}" if largest >= 100 and mean == mean else number(mean, largest)
        colour = "black" if mean > np.mean(image.get_clim()) else "white"
        panel.text(column, row, text, color=colour, ha="center", va="center", fontsize=7.5)


def _scale(analysis: Analysis) -> Scale:
    axis = main_axis(analysis)
    return Scale.of(axis, values_of(analysis.groups, axis)) if axis else Scale("", {"all seeds": 0})


def _lines(analysis: Analysis) -> dict[str, list[Group]]:
    """The groups that differ only on the main axis; all of them as one if that makes too many."""
    lines: dict[str, list[Group]] = {}
    for group in analysis.groups:
        lines.setdefault(other_values(group, main_axis(analysis)), []).append(group)
    return lines if len(lines) <= MAX_LEGEND else {"": analysis.groups}


def _side_by_side(analysis: Analysis, measures: Mapping[str, Measure]) -> Figure:
    legend, scale = dict(zip(measures, UNORDERED, strict=False)), _scale(analysis)
    with panels(list(analysis.by_env), legend) as (figure, axes):
        for panel, env in zip(axes, analysis.by_env, strict=True):
            for groups in _lines(analysis).values():
                own = [group for group in groups if group.env == env]
                for shift, (name, measure) in zip((-0.012, 0.012), measures.items(), strict=True):
                    _draw(panel, analysis, scale, own, measure, legend[name], shift)
            _finish(panel, scale, "Return")
    return figure


def _draw(
    panel: Axes,
    analysis: Analysis,
    scale: Scale,
    groups: Sequence[Group],
    measure: Measure,
    colour: Any,
    shift: float,
) -> None:
    found = [
        (scale.place(group, shift), *analysis.interval(group.env, scores, measure.column))
        for group in groups
        if len(scores := measure.scores(group)) and not group.has_only_diverged
    ]
    if not found:
        return
    x, mean, low, high = np.array(sorted(found)).T
    bounded = np.isfinite(low)
    panel.vlines(x[bounded], low[bounded], high[bounded], color=colour)
    is_curve = scale.is_numeric and len({other_values(x, scale.name) for x in groups}) == 1
    panel.plot(x, mean, "o-" if is_curve else "o", color=colour, markersize=4, linewidth=1)


def _draw_seeds(
    panel: Axes,
    analysis: Analysis,
    scale: Scale,
    groups: Sequence[Group],
    colour: Any,
    shift: float,
) -> None:
    points = []
    for group in groups:
        offsets = 0.025 * scale.span * np.linspace(-1, 1, len(group.runs) + 2)[1:-1]
        place, diverged = scale.place(group, shift), group.runs["status"] == "diverged"
        points.append([place + offsets, group.runs[analysis.column], diverged])
        if diverged.any():
            panel.annotate(
                f"{diverged.sum()} diverged",
                (place, 0.5),
                xycoords=("data", "axes fraction"),
                xytext=(3, 0),
                textcoords="offset points",
                color=DIVERGED,
                fontsize=7,
                rotation=90,
                va="center",
            )
    x, y, diverged = np.hstack(points) if points else np.zeros((3, 0))
    dots = {"color": colour, "alpha": 0.35, "markersize": 5, "markeredgewidth": 0, "zorder": 1}
    panel.plot(x[diverged == 0], y[diverged == 0], ".", **dots)
    if diverged.any():
        panel.plot(x[diverged == 1], y[diverged == 1], "x", color=DIVERGED, markersize=4)


def _finish(panel: Axes, scale: Scale, name: str) -> None:
    scale.draw(panel)
    panel.set_ylabel(name)
