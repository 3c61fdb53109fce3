"""Figures of what happened during training."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator, StrMethodFormatter

from ppo_jax.errors import InputError, did_you_mean
from ppo_jax.reporting.figures.canvas import MAX_LEGEND, UNORDERED, panels, shorten, spread
from ppo_jax.reporting.figures.scales import colour_groups
from ppo_jax.statistics.analysis import Analysis
from ppo_jax.statistics.anchors import anchors
from ppo_jax.statistics.estimates import t_quantile
from ppo_jax.statistics.training_curves import TrainingCurves

MAX_CURVES, MAX_METRICS = 60, 8
LEAST_PROBABILITY = 1e-5


def learning(analysis: Analysis, curves: TrainingCurves) -> Figure:
    """Return during training: the mean over seeds, with a 95% band for up to 12 settings."""
    return _curves(analysis, curves, {"episode_return": "Episode return"})


def entropy(analysis: Analysis, curves: TrainingCurves) -> Figure:
    """Policy entropy during training. The dashed line is that of uniform discrete actions."""
    figure = _curves(analysis, curves, {"entropy_bits": "Entropy (bits)"})
    for panel, groups in zip(figure.axes, analysis.by_env.values(), strict=True):
        most = pd.concat(group.runs["max_entropy_nats"] for group in groups).max() / math.log(2)
        if most > 0:
            panel.axhline(most, color="0.4", linestyle="--", linewidth=0.9)
            panel.set_ylim(0, 1.06 * most)
    return figure


def updates(analysis: Analysis, curves: TrainingCurves) -> Figure:
    """How far each update moved the policy: approximate KL, and the share of ratios clipped."""
    return _curves(
        analysis, curves, {"approx_kl": "Approximate KL", "clip_fraction": "Clip fraction"}
    )


def metrics(analysis: Analysis, curves: TrainingCurves) -> Figure | None:
    """What parts, layers and the environment logged: the mean over seeds."""
    names = analysis.results.metrics[:MAX_METRICS]
    return _curves(analysis, curves, dict(zip(names, names, strict=True))) if names else None


def metric(analysis: Analysis, curves: TrainingCurves, name: str) -> Figure:
    if name not in curves.columns:
        raise InputError(f"The curves have no {name}.{did_you_mean(name, curves.columns)}")
    return _curves(analysis, curves, {name: name})


def actions(analysis: Analysis, curves: TrainingCurves) -> Figure | None:
    """Each action's mean probability: the median and range of the seeds. Collapse sinks a band."""
    columns = [name for name in curves.columns if name.startswith("action_probability_")]
    columns = columns[: len(UNORDERED)]
    shown = []
    for groups in analysis.by_env.values():
        discrete = [group for group in groups if group.runs["max_entropy_nats"].notna().any()]
        discrete.sort(key=lambda group: group.values.get("c_entropy", 0))
        shown.append(spread(discrete, 3 if len(analysis.by_env) <= 3 else 2))
    groups = [group for row in shown for group in row]
    if not groups:
        return None
    per_row = max(map(len, shown))
    with panels([group.env for group in groups], columns=per_row) as (figure, axes):
        for index, (panel, group) in enumerate(zip(axes, groups, strict=True)):
            names = dict(
                enumerate(anchors()[group.env].actions if analysis.anchor(group.env) else [])
            )
            for action, (column, colour) in enumerate(zip(columns, UNORDERED, strict=False)):
                steps, values = curves.of(group, column)
                if np.isfinite(values).any():
                    runs = pd.DataFrame(np.maximum(values, LEAST_PROBABILITY))
                    panel.plot(steps, runs.median(), color=colour, label=names.get(action, action))
                    panel.fill_between(
                        steps, runs.min(), runs.max(), color=colour, alpha=0.15, lw=0
                    )
            _finish_actions(panel, group.label if analysis.results.axes else "")
            if panel.lines and (index + 1) % per_row == 0:
                panel.legend(
                    title="action", loc="upper left", bbox_to_anchor=(1, 1), handlelength=1
                )
    return figure


def _finish_actions(panel: Axes, label: str) -> None:
    panel.set(yscale="log", ylim=(LEAST_PROBABILITY / 10, 1.5))
    panel.set_yticks([1e-4, 1e-2, 1])
    panel.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    panel.yaxis.set_minor_locator(NullLocator())
    _label(panel, "Probability")
    panel.text(0.03, 0.03, shorten(label, 44), transform=panel.transAxes, fontsize=7.5)


def _curves(analysis: Analysis, curves: TrainingCurves, columns: Mapping[str, str]) -> Figure:
    colours, legend, legend_title = colour_groups(analysis)
    shown = [(env, column) for env in analysis.by_env for column in columns]
    if columns.keys() <= {*analysis.results.metrics}:  # an environment may lack another's
        shown = [(env, x) for env, x in shown if curves.has(analysis.by_env[env], x)] or shown[:1]
    per_row = 3 if len(columns) == 1 else 2
    with panels([env for env, _ in shown], legend, legend_title, per_row) as (figure, axes):
        for panel, (env, column) in zip(axes, shown, strict=True):
            groups = analysis.by_env[env]
            for group in spread(groups, MAX_CURVES):
                _band(panel, *curves.of(group, column), colours[group], len(groups) <= MAX_LEGEND)
            _label(panel, columns[column])
    return figure


def _band(panel: Axes, steps: np.ndarray, values: np.ndarray, colour: Any, shade: bool) -> None:
    runs = np.ma.masked_invalid(values)
    if not runs.count():
        return
    mean, seeds = runs.mean(0), runs.count(0)
    marker = "o" if len(steps) == 1 else ""
    panel.plot(steps, mean, color=colour, linewidth=1.3 if shade else 0.8, marker=marker)
    if shade and seeds.max() > 1:
        reach = t_quantile(np.maximum(seeds, 2)) * runs.std(0, ddof=1) / np.sqrt(seeds)
        panel.fill_between(steps, mean - reach, mean + reach, color=colour, alpha=0.15, linewidth=0)


def _label(panel: Axes, name: str) -> None:
    panel.set(xlabel="Environment steps", ylabel=name)
    panel.set_xlim(left=0)
    panel.xaxis.set_major_formatter(EngFormatter(sep=""))
