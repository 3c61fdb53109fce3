"""Figures of the trials of a sampled sweep or a search."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from ppo_jax.reporting.figures.canvas import MAX_LEGEND, Pen, panels, pens
from ppo_jax.reporting.figures.view import View
from ppo_jax.settings.ranges import read_range
from ppo_jax.settings.values import is_number
from ppo_jax.statistics.estimates import bounds_of_the_mean

MAX_SETTINGS, BINS, TRIALS_A_BIN = 6, 8, 4
UNEXPLAINED = 0.2  # below this share of the variance, the forest has found mostly noise


def against_settings(view: View) -> Figure | None:
    """Each dot is a trial. A line joins the means of trials that have similar values."""
    trials, by_method = view.analysis.trials, _pens(view)
    names = [x for x in view.analysis.results.searched if x in trials.settings]
    names = (names or list(trials.settings))[:MAX_SETTINGS]
    if not (shown := [(env, name) for env in _envs(view) for name in names]):
        return None
    note = f"Dots are trials. Lines are their means, with {view.intervals}."
    titles, columns = [env for env, _ in shown], len(names) if len(names) > 1 else 3
    with panels(view, titles, note, _legend(view, by_method), columns=columns) as (figure, axes):
        for panel, (env, name) in zip(axes, shown, strict=True):
            places = _places(view, panel, name)
            for method, rows in _methods(view, env):
                own = pd.DataFrame({"x": places[rows.index], "y": rows["score"]}).dropna()
                _draw_trials(view, panel, own, by_method[method])
            panel.set(xlabel=view.text(name), ylabel=view.score_name)
    return figure


def importance(view: View) -> Figure | None:
    """Each setting's share of the differences between trials, within the ranges that were tried."""
    table = view.analysis.trials.importance.dropna(subset="share")
    by_env = {env: rows for env, rows in table.groupby("env", sort=False) if env in view.by_env}
    if not (by_env := {str(env): rows for env, rows in by_env.items() if len(rows) > 1}):
        return None
    note = "Permutation importance in a random forest, with 95% intervals."
    with panels(view, list(by_env), note) as (figure, axes):
        for panel, rows in zip(axes, by_env.values(), strict=True):
            places, explained = -np.arange(len(rows)), rows["explained"].iloc[0]
            panel.barh(places, rows["share"], 0.6, color=pens(1)[0].color)
            panel.hlines(places, rows["low"], rows["high"], color="black", linewidth=1)
            panel.set_yticks(places, [view.text(name, 22) for name in rows["setting"]])
            fit = (
                f"of the {explained:.0%} explained"
                if explained >= UNEXPLAINED
                else "(mostly noise)"
            )
            panel.set(xlim=(0, 1), xlabel=f"Share {fit}")
    return figure


def expected_best(view: View) -> Figure | None:
    """The score to expect of the best of so many trials, drawn at random from those tried."""
    trials, by_method = view.analysis.trials, _pens(view)
    if not (_envs(view) and trials.question.has_direction):
        return None
    curves = {
        env: {method: trials.expected_best(rows.index) for method, rows in _methods(view, env)}
        for env in _envs(view)
    }
    note = "Bands are 95% bootstrap intervals. "
    if all(is_fair for own in curves.values() for _, is_fair in own.values()):
        note += "The best trial is chosen on some seeds, and scored on another."
    else:
        note += "With one seed a trial, the best score includes that seed's luck."
    with panels(view, list(curves), note, _legend(view, by_method)) as (figure, axes):
        for panel, own in zip(axes, curves.values(), strict=True):
            for method, ((mean, low, high), _) in own.items():
                counts, pen = np.arange(1, len(mean) + 1), by_method[method]
                panel.plot(counts, mean, **pen._replace(marker="")._asdict())
                panel.fill_between(counts, low, high, color=pen.color, alpha=0.13, lw=0)
            panel.set_xscale("log", base=2)
            panel.xaxis.set_major_formatter("{x:g}")
            panel.set(xlabel=view.text("Trials"), ylabel=view.score_name)
    return figure


def _envs(view: View) -> list[str]:
    return [env for env in view.analysis.trials.table["env"].unique() if env in view.by_env]


def _methods(view: View, env: str) -> list[tuple[str, pd.DataFrame]]:
    """The trials of each, among those that `where` chooses."""
    trials = view.analysis.trials
    rows = trials.table[trials.table["env"] == env]
    for axis in view.where.keys() & {*view.analysis.swept}:
        chosen = {group.values[axis] for group in view.by_env[env]}
        configs = view.analysis.results.configs
        rows = rows[[configs[key].values.get(axis) in chosen for key in rows.index]]
    return [(str(method), own) for method, own in rows.groupby("method", sort=False)]


def _pens(view: View) -> dict[str, Pen]:
    methods = dict.fromkeys(method for env in _envs(view) for method, _ in _methods(view, env))
    return dict(zip(methods, pens(len(methods), ordered=False), strict=True))


def _legend(view: View, by_method: dict[str, Pen]) -> dict[str, Pen]:
    is_legible = 1 < len(by_method) <= MAX_LEGEND
    return {view.text(method): pen for method, pen in by_method.items()} if is_legible else {}


def _places(view: View, panel: Axes, name: str) -> pd.Series:
    """Where each trial lies along the panel, whose scale this sets."""
    values: Any = view.analysis.trials.settings[name]
    known = values.dropna().unique().tolist()
    if all(is_number(value) and np.isfinite(value) for value in known):
        span = read_range(name, view.analysis.results.searched.get(name))
        if span.kind == "log" if span else 0 < 30 * min(known) < max(known):
            panel.set_xscale("log")
            if max(known) < 100 * min(known):  # too few powers of ten to read it by
                panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
                panel.xaxis.set_major_formatter("{x:g}")
                panel.xaxis.set_minor_formatter(NullFormatter())
        else:
            panel.xaxis.set_major_locator(MaxNLocator(4))
        return values.astype(float)
    panel.set_xticks(range(len(known)), [view.tick(name, value) for value in known])
    return values.map(dict(zip(known, range(len(known)), strict=True)))


def _draw_trials(view: View, panel: Axes, trials: pd.DataFrame, pen: Pen) -> None:
    panel.plot(trials["x"], trials["y"], ".", color=pen.color, alpha=0.35, markersize=5, mew=0)
    bins = min(len(trials) // TRIALS_A_BIN, BINS)
    if bins < 2:
        return
    has_few_values = trials["x"].nunique() <= BINS
    alike = trials["x"] if has_few_values else pd.qcut(trials["x"], bins, duplicates="drop")
    points = [
        (rows["x"].median(), *bounds_of_the_mean(rows[["y"]].to_numpy(), view.interval)[:, 0])
        for _, rows in trials.groupby(alike)
    ]
    x, mean, low, high = np.array(points).T
    panel.plot(x, mean, markersize=3, **pen._asdict())
    panel.vlines(x, low, high, color=pen.color, linewidth=0.8)
