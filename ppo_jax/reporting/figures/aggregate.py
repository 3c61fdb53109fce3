"""Figures of normalised scores over all environments, as Agarwal et al. (2021) proposed them."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from ppo_jax.errors import InputError
from ppo_jax.reporting.figures.canvas import MAX_LEGEND, Pen, panels, pens, visible_length
from ppo_jax.reporting.figures.scales import pens_of_groups, pens_of_outsiders
from ppo_jax.reporting.figures.view import View
from ppo_jax.statistics import estimates
from ppo_jax.statistics.anchors import Anchor
from ppo_jax.statistics.groups import Group

Ends = Mapping[str, tuple[float, float]]
NARROWEST = 1.1  # inches for a panel
AGGREGATES = {
    "Median": estimates.median_of_means,
    "IQM": estimates.pooled_interquartile_mean,
    "Mean": estimates.mean_of_means,
    "Optimality gap": estimates.optimality_gap,
}


def aggregate(view: View, ends: Ends | None = None) -> Figure | None:
    """Normalised scores over the environments. A smaller optimality gap is better."""
    scores, note = _normalised(view, ends or {})
    if not scores:
        return None
    by_group, names = _pens(view, scores), [view.label(group) or "ppo_jax" for group in scores]
    for_names = 0.07 * max(map(visible_length, names))  # inches
    room = (view.width or math.inf) - for_names
    columns = 4 if room > 4 * NARROWEST else 2 if room > 2 * NARROWEST else 1
    shape = (NARROWEST if view.width else 1.6 + for_names / 4, 0.9 + 0.24 * len(scores))
    note += " Bars are 95% stratified bootstrap intervals."
    with panels(view, list(AGGREGATES), note, columns=columns, shape=shape) as (figure, axes):
        for index, (panel, estimate_of) in enumerate(zip(axes, AGGREGATES.values(), strict=True)):
            for row, (group, by_env) in enumerate(scores.items()):
                value, low, high = estimate_of(by_env)
                if np.isfinite(low):
                    panel.barh(row, high - low, 0.6, low, color=by_group[group].color, alpha=0.6)
                panel.vlines(value, row - 0.38, row + 0.38, color="black", linewidth=1.2)
            panel.set_yticks(range(len(scores)), [""] * len(names) if index % columns else names)
            panel.set_ylim(len(scores) - 0.4, -0.6)
            panel.use_sticky_edges = False
            panel.locator_params(axis="x", nbins=3)
            panel.tick_params(axis="y", length=0)
    return figure


def profile(view: View, ends: Ends | None = None) -> Figure | None:
    """The share of runs above each normalised score, with every environment weighed the same."""
    scores, note = _normalised(view, ends or {})
    if not scores:
        return None
    every = np.concatenate([own for by_env in scores.values() for own in by_env])
    thresholds = np.linspace(min(every.min(), 0), max(every.max(), 1), 101)
    by_group = _pens(view, scores)
    legend = {view.label(group) or "ppo_jax": pen for group, pen in by_group.items()}
    note += " Bands are pointwise 95% Wilson intervals."
    with panels(view, [""], note, legend) as (figure, (panel,)):
        for place, (group, by_env) in enumerate(scores.items()):
            share, low, high = estimates.share_above(by_env, thresholds)
            panel.plot(
                thresholds, share, markevery=(3 + 4 * place % 17, 20), **by_group[group]._asdict()
            )
            panel.fill_between(thresholds, low, high, color=by_group[group].color, alpha=0.13, lw=0)
        panel.set(xlabel=view.text("Normalised score"), ylabel=view.text("Share of runs above it"))
        panel.set_ylim(-0.02, 1.02)
    return figure


def _normalised(view: View, ends: Ends) -> tuple[dict[Group, list[np.ndarray]], str]:
    """For each setting that has scores in all anchored environments, by one of its groups."""
    analysis = view.analysis
    for env, (low, high) in ends.items():
        if env not in analysis.by_env or low == high:
            raise InputError(
                f"anchors takes two different scores for each of {', '.join(analysis.by_env)}."
            )
    found = {
        env: Anchor(*ends[env]) if env in ends else analysis.anchor(env) for env in view.by_env
    }
    anchors = {env: anchor for env, anchor in found.items() if anchor}
    alike: dict[str, list[Group]] = {}
    for group in view.everyone:
        if group.env in anchors and len(group.finished(analysis.column)):
            alike.setdefault(group.label, []).append(group)
    whole = [groups for groups in alike.values() if len(groups) == len(anchors)][:MAX_LEGEND]
    scores = {
        groups[0]: [anchors[x.env].normalize(x.finished(analysis.column)) for x in groups]
        for groups in whole
    }
    envs = f"{len(anchors)}{f' of {len(found)}' * (len(anchors) < len(found))} environment"
    note = f"{view.seeds(x for groups in whole for x in groups)} on {envs}{'s' * (len(found) > 1)}"
    shown = f", and {len(whole)} of {len(alike)} settings" * (len(whole) < len(alike))
    return scores, f"{note}{shown}."


def _pens(view: View, scores: Mapping[Group, object]) -> dict[Group, Pen]:
    ours, theirs = pens_of_groups(view)[0], pens_of_outsiders(view)
    chosen = {x: theirs[view.label(x)] if x.is_outside else ours[x] for x in scores}
    is_shared = len({id(pen) for pen in chosen.values()}) < len(chosen)
    return dict(zip(scores, pens(len(scores)), strict=True)) if is_shared else chosen
