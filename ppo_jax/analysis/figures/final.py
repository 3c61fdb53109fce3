"""Figures of final scores against the swept settings."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ppo_jax.analysis.answer import Answer
from ppo_jax.analysis.cells import Cell
from ppo_jax.analysis.estimates import mean_interval
from ppo_jax.analysis.figures.canvas import MAX_LEGEND, UNORDERED, ordered_colours, panels, spread
from ppo_jax.analysis.figures.scales import Scale, main_axis, other_values, tick, values_of
from ppo_jax.analysis.training_curves import TrainingCurves
from ppo_jax.analysis.wording import COLUMN_NAMES, number

MAX_CELLS_WITH_NUMBERS = 64
Measure = Callable[[Cell], np.ndarray]


def scores(answer: Answer) -> Figure:
    """Dots are seeds. Bars are 95% intervals of the mean, cut to the range of the seeds."""
    lines = _lines(answer)
    colours = ordered_colours(len(lines))
    legend = dict(zip(lines, colours, strict=True)) if len(lines) > 1 else None
    scale = _scale(answer)
    with panels(list(answer.by_env), legend, tick_room=scale.tick_room) as (figure, axes):
        for panel, env in zip(axes, answer.by_env, strict=True):
            for index, (cells, colour) in enumerate(zip(lines.values(), colours, strict=True)):
                shift = 0.08 * ((index + 0.5) / len(lines) - 0.5)
                own = [cell for cell in cells if cell.env == env]
                _draw(panel, scale, own, lambda c: c.finished(answer.column), colour, shift, True)
            _finish(panel, scale, COLUMN_NAMES[answer.column])
    return figure


def sampled_and_greedy(answer: Answer) -> Figure:
    """Return with sampled actions, and with the likeliest action at every step."""
    measures: dict[str, Measure] = {
        "sampled": lambda cell: cell.finished("eval_return"),
        "greedy": lambda cell: cell.finished("greedy_return"),
    }
    return _side_by_side(answer, measures)


def final_and_area(answer: Answer, curves: TrainingCurves) -> Figure:
    """Final return, and the area under the learning curve: the mean return of all training."""
    measures: dict[str, Measure] = {
        "final": lambda cell: cell.finished("eval_return"),
        "area": curves.area,
    }
    return _side_by_side(answer, measures)


def heat_map(answer: Answer) -> Figure | None:
    """Mean final score for each pair of values."""
    across = main_axis(answer)
    if across is None or len(answer.results.axes) != 2:
        return None
    up = next(axis for axis in answer.results.axes if axis != across)
    xs, ys = values_of(answer.cells, across), values_of(answer.cells, up)
    if len(xs) * len(ys) > 2 * max(map(len, answer.by_env.values())):  # sampled, not crossed
        return None
    with panels(list(answer.by_env), columns=2, tick_room=0.25) as (figure, axes):
        width, height = figure.get_size_inches()
        figure.set_size_inches(width * 1.3, height * 1.1)
        for panel, cells in zip(axes, answer.by_env.values(), strict=True):
            means = np.full((len(ys), len(xs)), np.nan)
            for cell in cells:
                at = ys.index(cell.values[up]), xs.index(cell.values[across])
                means[at] = cell.mean(answer.column)
            _draw_means(panel, means, COLUMN_NAMES[answer.column])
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


def _scale(answer: Answer) -> Scale:
    axis = main_axis(answer)
    return Scale.of(axis, values_of(answer.cells, axis)) if axis else Scale("", {"all seeds": 0})


def _lines(answer: Answer) -> dict[str, list[Cell]]:
    """The cells that differ only on the main axis; all of them as one if that makes too many."""
    lines: dict[str, list[Cell]] = {}
    for cell in answer.cells:
        lines.setdefault(other_values(cell, main_axis(answer)), []).append(cell)
    return lines if len(lines) <= MAX_LEGEND else {"": answer.cells}


def _side_by_side(answer: Answer, measures: Mapping[str, Measure]) -> Figure:
    legend, scale = dict(zip(measures, UNORDERED, strict=False)), _scale(answer)
    with panels(list(answer.by_env), legend, tick_room=scale.tick_room) as (figure, axes):
        for panel, env in zip(axes, answer.by_env, strict=True):
            for cells in _lines(answer).values():
                own = [cell for cell in cells if cell.env == env]
                for shift, (name, measure) in zip((-0.012, 0.012), measures.items(), strict=True):
                    _draw(panel, scale, own, measure, legend[name], shift, False)
            _finish(panel, scale, "Return")
    return figure


def _draw(
    panel: Axes,
    scale: Scale,
    cells: Sequence[Cell],
    measure: Measure,
    colour: Any,
    shift: float,
    with_seeds: bool,
) -> None:
    places = [scale.places[cell.values.get(scale.name, "all seeds")] for cell in cells]
    found = [(x, y) for x, y in zip(places, map(measure, cells), strict=True) if len(y)]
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
    is_curve = scale.is_numeric and len({other_values(cell, scale.name) for cell in cells}) == 1
    panel.plot(x, mean, "o-" if is_curve else "o", color=colour, markersize=4, linewidth=1)


def _finish(panel: Axes, scale: Scale, name: str) -> None:
    scale.draw(panel)
    panel.set_ylabel(name)
