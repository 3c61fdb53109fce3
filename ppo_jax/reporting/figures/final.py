"""Figures of final scores against the swept settings."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ppo_jax.reporting.figures.canvas import MAX_LEGEND, UNORDERED, ordered_colours, panels, spread
from ppo_jax.reporting.figures.scales import Scale, main_axis, other_values, tick, values_of
from ppo_jax.reporting.wording import COLUMN_NAMES, number
from ppo_jax.statistics.analysis import Analysis
from ppo_jax.statistics.estimates import mean_interval
from ppo_jax.statistics.groups import Group
from ppo_jax.statistics.training_curves import TrainingCurves

MAX_CELLS_WITH_NUMBERS = 64
Measure = Callable[[Group], np.ndarray]


def scores(analysis: Analysis) -> Figure:
    """Dots are seeds. Bars are 95% intervals of the mean, cut to the range of the seeds."""
    lines = _lines(analysis)
    colours = ordered_colours(len(lines))
    legend = dict(zip(lines, colours, strict=True)) if len(lines) > 1 else None
    scale = _scale(analysis)
    with panels(list(analysis.by_env), legend, tick_room=scale.tick_room) as (figure, axes):
        for panel, env in zip(axes, analysis.by_env, strict=True):
            for index, (groups, colour) in enumerate(zip(lines.values(), colours, strict=True)):
                shift = 0.08 * ((index + 0.5) / len(lines) - 0.5)
                own = [group for group in groups if group.env == env]
                _draw(panel, scale, own, lambda c: c.finished(analysis.column), colour, shift, True)
            _finish(panel, scale, COLUMN_NAMES[analysis.column])
    return figure


def sampled_and_greedy(analysis: Analysis) -> Figure:
    """Return with sampled actions, and with the likeliest action at every step."""
    measures: dict[str, Measure] = {
        "sampled": lambda group: group.finished("eval_return"),
        "greedy": lambda group: group.finished("greedy_return"),
    }
    return _side_by_side(analysis, measures)


def final_and_area(analysis: Analysis, curves: TrainingCurves) -> Figure:
    """Final return, and the area under the learning curve: the mean return of all training."""
    measures: dict[str, Measure] = {
        "final": lambda group: group.finished("eval_return"),
        "area": curves.area,
    }
    return _side_by_side(analysis, measures)


def heat_map(analysis: Analysis) -> Figure | None:
    """Mean final score for each pair of values."""
    across = main_axis(analysis)
    if across is None or len(analysis.results.axes) != 2:
        return None
    up = next(axis for axis in analysis.results.axes if axis != across)
    xs, ys = values_of(analysis.groups, across), values_of(analysis.groups, up)
    if len(xs) * len(ys) > 2 * max(map(len, analysis.by_env.values())):  # sampled, not crossed
        return None
    with panels(list(analysis.by_env), columns=2, tick_room=0.25) as (figure, axes):
        width, height = figure.get_size_inches()
        figure.set_size_inches(width * 1.3, height * 1.1)
        for panel, groups in zip(axes, analysis.by_env.values(), strict=True):
            means = np.full((len(ys), len(xs)), np.nan)
            for group in groups:
                at = ys.index(group.values[up]), xs.index(group.values[across])
                means[at] = group.mean(analysis.column)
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
    with panels(list(analysis.by_env), legend, tick_room=scale.tick_room) as (figure, axes):
        for panel, env in zip(axes, analysis.by_env, strict=True):
            for groups in _lines(analysis).values():
                own = [group for group in groups if group.env == env]
                for shift, (name, measure) in zip((-0.012, 0.012), measures.items(), strict=True):
                    _draw(panel, scale, own, measure, legend[name], shift, False)
            _finish(panel, scale, "Return")
    return figure


def _draw(
    panel: Axes,
    scale: Scale,
    groups: Sequence[Group],
    measure: Measure,
    colour: Any,
    shift: float,
    with_seeds: bool,
) -> None:
    places = [scale.places[group.values.get(scale.name, "all seeds")] for group in groups]
    found = [(x, y) for x, y in zip(places, map(measure, groups), strict=True) if len(y)]
    if not found:
        return
    found.sort(key=lambda item: item[0])
    x = np.array([place for place, _ in found]) + shift * scale.span
    mean, low, high = np.array([mean_interval(values) for _, values in found]).T
    seeds = np.concatenate([values for _, values in found])
    if with_seeds:
        offsets = np.concatenate([np.linspace(-1, 1, len(y) + 2)[1:-1] for _, y in found])
        dots = np.repeat(x, [len(y) for _, y in found]) + 0.025 * scale.span * offsets
        panel.plot(dots, seeds, ".", color=colour, alpha=0.35, markersize=5, markeredgewidth=0)
    # Bars end with the data, so that a wide interval does not squeeze the rest or pass a ceiling.
    bounded = np.isfinite(low)
    low, high = (np.clip(end[bounded], seeds.min(), seeds.max()) for end in (low, high))
    panel.vlines(x[bounded], low, high, color=colour)
    is_curve = scale.is_numeric and len({other_values(group, scale.name) for group in groups}) == 1
    panel.plot(x, mean, "o-" if is_curve else "o", color=colour, markersize=4, linewidth=1)


def _finish(panel: Axes, scale: Scale, name: str) -> None:
    scale.draw(panel)
    panel.set_ylabel(name)
