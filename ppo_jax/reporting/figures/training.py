"""Figures of what happened during training."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator, StrMethodFormatter

from ppo_jax.errors import InputError, did_you_mean
from ppo_jax.reporting.figures.canvas import MAX_LEGEND, UNORDERED, Pen, panels, pens, spread
from ppo_jax.reporting.figures.scales import draw_outsiders, pens_of_groups, pens_of_outsiders
from ppo_jax.reporting.figures.view import View
from ppo_jax.results.questions import FINAL_RETURNS
from ppo_jax.statistics.anchors import anchors
from ppo_jax.statistics.estimates import bounds_of_the_mean

MAX_CURVES, MAX_METRICS = 60, 8
MARKERS_A_CURVE = 5
LEAST_PROBABILITY = 1e-5


def learning(view: View) -> Figure:
    """Return during training: the mean over seeds, with a band for up to 12 settings."""
    return _curves(view, ["episode_return"])


def evaluation(view: View) -> Figure | None:
    """Return of whole episodes that were played at intervals, apart from training."""
    return _curves(view, ["eval_return"]) if "eval_return" in view.curves.columns else None


def entropy(view: View) -> Figure:
    """Policy entropy during training. The thin line is that of uniform discrete actions."""
    figure = _curves(view, ["entropy_bits"])
    axes = figure.axes if view.ax is None else np.ravel(view.ax)
    for panel, groups in zip(axes, view.by_env.values(), strict=True):
        most = pd.concat(group.runs["max_entropy_nats"] for group in groups).max() / math.log(2)
        if most > 0:
            panel.axhline(most, color="0.4", linewidth=0.6)
            panel.set_ylim(0, 1.06 * most)
    return figure


def updates(view: View) -> Figure:
    """How far each update moved the policy: approximate KL, and the share of ratios clipped."""
    return _curves(view, ["approx_kl", "clip_fraction"])


def metrics(view: View) -> Figure | None:
    """What parts, layers and the environment logged: the mean over seeds."""
    names = view.analysis.results.metrics[:MAX_METRICS]
    return _curves(view, names) if names else None


def metric(view: View, name: str) -> Figure:
    if name not in view.curves.columns:
        hint = (
            " Set eval_every."
            if name in FINAL_RETURNS[1:]
            else did_you_mean(name, view.curves.columns)
        )
        raise InputError(f"The curves have no {name}.{hint}")
    return _curves(view, [name])


def actions(view: View) -> Figure | None:
    """Each action's mean probability: the median and range of the seeds, on a log scale."""
    columns = [name for name in view.curves.columns if name.startswith("action_probability_")]
    by_column = dict(zip(columns, pens(len(UNORDERED), ordered=False), strict=False))
    shown = []
    for groups in view.by_env.values():
        discrete = [group for group in groups if group.runs["max_entropy_nats"].notna().any()]
        discrete.sort(key=lambda group: group.values.get("c_entropy", 0))
        shown.append(spread(discrete, 3 if len(view.by_env) <= 3 else 2))
    if not (groups := [group for row in shown for group in row]):
        return None
    per_row, note = max(map(len, shown)), f"Medians of {view.seeds(groups)}; bands are their range."
    with panels(view, [group.env for group in groups], note, columns=per_row) as (figure, axes):
        for index, (panel, group) in enumerate(zip(axes, groups, strict=True)):
            names = dict(
                enumerate(anchors()[group.env].actions if view.analysis.anchor(group.env) else [])
            )
            for action, (column, pen) in enumerate(by_column.items()):
                steps, values = view.curves.of(group, column)
                if np.isfinite(values).any():
                    runs = np.ma.masked_invalid(
                        np.maximum(view.smoothed(values), LEAST_PROBABILITY)
                    )
                    label = view.text(names.get(action, str(action)))
                    _line(panel, steps, np.ma.median(runs, 0), pen, action, label=label)
                    panel.fill_between(
                        steps, runs.min(0), runs.max(0), color=pen.color, alpha=0.15, lw=0
                    )
            _finish_actions(view, panel, view.label(group))
            if panel.lines and (index + 1) % per_row == 0:
                panel.legend(title="action", loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _finish_actions(view: View, panel: Axes, label: str) -> None:
    panel.set(yscale="log", ylim=(LEAST_PROBABILITY / 10, 1.5))
    panel.set_yticks([1e-4, 1e-2, 1])
    panel.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    panel.yaxis.set_minor_locator(NullLocator())
    _label(view, panel, view.text("Probability"))
    panel.text(0.03, 0.03, label, transform=panel.transAxes, fontsize=7.5)


def _curves(view: View, columns: Sequence[str]) -> Figure:
    by_group, legend, legend_title = pens_of_groups(view)
    shown = [(env, column) for env in view.by_env for column in columns]
    if {*columns} <= {*view.analysis.results.metrics}:  # an environment may lack another's
        shown = [(env, x) for env, x in shown if view.curves.has(view.by_env[env], x)] or shown[:1]
        drawn = {
            id(by_group[x]) for x in view.groups if any(view.curves.has([x], y) for y in columns)
        }
        legend = {label: pen for label, pen in legend.items() if id(pen) in drawn}
    has_bands = max(map(len, view.by_env.values())) <= MAX_LEGEND
    note = f"Means of {view.seeds(view.groups)}{', smoothed' * bool(view.smooth)}"
    note += f"; bands are {view.intervals}." if has_bands else "."
    is_return = (
        columns[0] in ("episode_return", "eval_return") and view.analysis.question.is_a_return
    )
    if is_return and len(view.by_env) == 1 and len(legend) == len(view.groups):
        marks = {id(pen): view.mark(group) for group, pen in by_group.items()}
        legend = {f"{label} {marks[id(pen)]}".strip(): pen for label, pen in legend.items()}
        note += view.key_to_marks(view.groups).replace(":", f", by {view.analysis.column}:", 1)
    has_outsiders = is_return and view.analysis.column in FINAL_RETURNS
    legend |= pens_of_outsiders(view) if has_outsiders else {}
    titles, per_row = [env for env, _ in shown], 3 if len(columns) == 1 else 2
    with panels(view, titles, note, legend, legend_title, per_row) as (figure, axes):
        for panel, (env, column) in zip(axes, shown, strict=True):
            for place, group in enumerate(spread(view.by_env[env], MAX_CURVES)):
                steps, values = view.curves.of(group, column)
                values, interval = view.smoothed(group.samples(values)), has_bands and view.interval
                _band(panel, steps, values, by_group[group], place, interval or None)
            if has_outsiders:
                draw_outsiders(view, panel, env)
            _label(view, panel, view.name_of(column))
    return figure


def _band(
    panel: Axes, steps: np.ndarray, values: np.ndarray, pen: Pen, place: int, interval: str | None
) -> None:
    is_logged = np.isfinite(values).any(0)  # a line would break at every point between
    if not is_logged.any():
        return
    mean, low, high = bounds_of_the_mean(values[:, is_logged], interval or "se")
    _line(panel, steps[is_logged], mean, pen, place, linewidth=1.3 if interval else 0.8)
    if interval and len(values) > 1:
        panel.fill_between(steps[is_logged], low, high, color=pen.color, alpha=0.13, lw=0)


def _line(panel: Axes, steps: np.ndarray, values: Any, pen: Pen, place: int, **more: Any) -> None:
    """Each `place` has its markers at other steps, so that they show where lines coincide."""
    every = max(len(steps) // MARKERS_A_CURVE, 1)
    first = int((0.5 + 0.382 * place) % 1 * every)
    panel.plot(steps, values, markevery=(first, every), markersize=3.5, **pen._asdict(), **more)


def _label(view: View, panel: Axes, name: str) -> None:
    panel.set(xlabel=view.text("Environment steps"), ylabel=name)
    panel.set_xlim(left=0)
    panel.xaxis.set_major_formatter(EngFormatter(sep=""))
