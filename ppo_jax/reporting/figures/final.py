"""Figures of final scores against the swept settings."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ppo_jax.reporting.figures.canvas import MAX_LEGEND, Pen, panels, pens, spread
from ppo_jax.reporting.figures.scales import (
    Scale,
    draw_outsiders,
    main_axis,
    pens_of_outsiders,
    values_of,
)
from ppo_jax.reporting.figures.view import View
from ppo_jax.reporting.wording import number
from ppo_jax.settings.values import is_number
from ppo_jax.statistics.estimates import bounds_of_the_mean
from ppo_jax.statistics.groups import Group

MAX_CELLS_WITH_NUMBERS = 64
DIVERGED = "#D00000"


Measure = Callable[[Group], np.ndarray]  # the scores of its finished runs


def _column(name: str) -> Measure:
    return lambda group: group.finished(name)


def scores(view: View) -> Figure:
    """Dots are seeds, and red crosses diverged runs. Bars show how sure each mean is."""
    lines, scale = _lines(view), Scale.of(view)
    is_ordered = len(view.axes) == 2 and all(map(is_number, view.groups[0].values.values()))
    by_line = dict(zip(lines, pens(len(lines), is_ordered), strict=True))
    legend = (by_line if len(lines) > 1 else {}) | pens_of_outsiders(view)
    note = f"{view.seeds(view.everyone)} (dots); bars are {view.intervals} of the mean."
    note += view.key_to_marks(view.everyone)
    with panels(view, list(view.by_env), note, legend) as (figure, axes):
        for panel, env in zip(axes, view.by_env, strict=True):
            for index, (label, pen) in enumerate(by_line.items()):
                shift = min(0.05 * len(lines), 0.2) * ((index + 0.5) / len(lines) - 0.5)
                own = [group for group in lines[label] if group.env == env]
                _draw_seeds(panel, view, scale, own, pen.color, shift)
                _draw(panel, view, scale, own, _column(view.analysis.column), pen, shift)
            draw_outsiders(view, panel, env)
            if any(map(view.mark, view.by_env[env])):
                low, high = panel.get_ylim()
                panel.set_ylim(low, high + 0.07 * (high - low))
            scale.draw(panel, view.score_name)
    return figure


def sampled_and_greedy(view: View) -> Figure:
    """Return with sampled actions, and with the likeliest action at every step."""
    return _side_by_side(
        view, {"sampled": _column("eval_return"), "greedy": _column("greedy_return")}
    )


def final_and_area(view: View) -> Figure:
    """Final return, and the area under the learning curve: the mean return of all training."""
    return _side_by_side(view, {"final": _column("eval_return"), "area": view.curves.area})


def heat_map(view: View) -> Figure | None:
    """Mean final score for each pair of values. A red cross marks diverged runs."""
    across = main_axis(view)
    if across is None or len(view.axes) != 2:
        return None
    up = next(axis for axis in view.axes if axis != across)
    xs, ys = values_of(view.groups, across), values_of(view.groups, up)
    if len(xs) * len(ys) > 2 * max(map(len, view.by_env.values())):  # sampled, not crossed
        return None
    note = f"{view.score_name}: means of {view.seeds(view.groups)}.{view.key_to_marks(view.groups)}"
    shape = (6.0, 3.6) if len(view.by_env) == 1 else (4.0, 2.9)
    with panels(view, list(view.by_env), note, columns=2, shape=shape) as (figure, axes):
        for panel, groups in zip(axes, view.by_env.values(), strict=True):
            means, marks = np.full((len(ys), len(xs)), np.nan), {}
            for group in groups:
                at = ys.index(group.values[up]), xs.index(group.values[across])
                means[at] = np.nan if group.has_only_diverged else group.mean(view.analysis.column)
                marks[at] = view.mark(group)
                if group.count("diverged"):
                    panel.plot(at[1] + 0.35, at[0] + 0.3, "x", color=DIVERGED, markersize=5)
            _draw_means(panel, means, marks, view.score_name)
            shown_x, shown_y = (spread(range(len(v)), MAX_LEGEND) for v in (xs, ys))
            panel.set_xticks(
                shown_x, [view.tick(across, xs[i]) for i in shown_x], rotation=35, ha="right"
            )
            panel.set_yticks(shown_y, [view.tick(up, ys[i]) for i in shown_y])
            panel.set(xlabel=view.text(across), ylabel=view.text(up))
    return figure


def _draw_means(panel: Axes, means: np.ndarray, marks: Mapping[Any, str], name: str) -> None:
    image = panel.imshow(means, origin="lower", aspect="auto", interpolation="none")
    if means.size > MAX_CELLS_WITH_NUMBERS:
        panel.figure.colorbar(image, label=name)
        return
    largest = np.abs(np.nan_to_num(means)).max()
    for (row, column), mean in np.ndenumerate(means):
        text = f"{mean:.0f}" if largest >= 100 and mean == mean else number(mean, largest)
        colour = "black" if mean > np.mean(image.get_clim()) else "white"
        panel.text(
            column,
            row,
            text + marks.get((row, column), ""),
            color=colour,
            ha="center",
            va="center",
            fontsize=7.5,
        )


def _lines(view: View) -> dict[str, list[Group]]:
    """The groups that differ only on the main axis; all of them as one if that makes too many."""
    lines: dict[str, list[Group]] = {}
    for group in view.groups:
        lines.setdefault(view.label(group, without=main_axis(view)), []).append(group)
    return lines if len(lines) <= MAX_LEGEND else {"": view.groups}


def _side_by_side(view: View, measures: Mapping[str, Measure]) -> Figure:
    legend, scale = dict(zip(map(view.text, measures), pens(2, False), strict=True)), Scale.of(view)
    note = f"Means of {view.seeds(view.groups)}; bars are {view.intervals}."
    with panels(view, list(view.by_env), note, legend) as (figure, axes):
        for panel, env in zip(axes, view.by_env, strict=True):
            for groups in _lines(view).values():
                own = [group for group in groups if group.env == env]
                for shift, measure, pen in zip(
                    (-0.012, 0.012), measures.values(), legend.values(), strict=True
                ):
                    _draw(panel, view, scale, own, measure, pen, shift)
            scale.draw(panel, view.name_of("eval_return"))
    return figure


def _draw(
    panel: Axes,
    view: View,
    scale: Scale,
    groups: Sequence[Group],
    measure: Measure,
    pen: Pen,
    shift: float,
) -> None:
    found = [
        (scale.place(group, shift), *bounds_of_the_mean(scores[:, None], view.interval)[:, 0])
        for group in groups
        if len(scores := measure(group)) and not group.has_only_diverged
    ]
    if not found:
        return
    x, mean, low, high = np.array(sorted(found)).T
    bounded = np.isfinite(low)
    panel.vlines(x[bounded], low[bounded], high[bounded], color=pen.color)
    is_curve = scale.is_numeric and len({view.label(x, without=scale.name) for x in groups}) == 1
    pen = pen if is_curve else pen._replace(linestyle="")
    panel.plot(x, mean, markersize=4, linewidth=1, **pen._asdict())


def _draw_seeds(
    panel: Axes, view: View, scale: Scale, groups: Sequence[Group], colour: Any, shift: float
) -> None:
    """With each group's verdict above it."""
    points = []
    for group in groups:
        offsets = 0.025 * scale.span * np.linspace(-1, 1, len(group.runs) + 2)[1:-1]
        place, diverged = scale.place(group, shift), group.runs["status"] == "diverged"
        points.append([place + offsets, group.runs[view.analysis.column], diverged])
        if mark := view.mark(group):
            top = panel.get_xaxis_transform()
            panel.text(
                place, 1, mark, color=colour, fontsize=8, ha="center", va="top", transform=top
            )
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
