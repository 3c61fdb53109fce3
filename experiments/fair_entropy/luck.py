"""Simulates ways to tune two sides and compare them, to find one that keeps the 5% error.

    python experiments/fair_entropy/luck.py

A side's true score is a bell over three settings, of which the first matters most.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

from ppo_jax.statistics.estimates import ALPHA
from ppo_jax.statistics.looks import FIRST_SHARE

REPEATS, RUNS = 4000, 160  # the default of --for-each has as many runs for each side
BUDGETS = [40, 80, 120, 160, 240, 320, 480, 640]
FRESH_SHARE = 1 / 5
NOISES = {"little noise": 0.02, "much noise": 0.15, "runs that fail": None}
random = np.random.default_rng(1)


class Side(NamedTuple):
    best_at: float  # in the first setting, whose range is 0 to 1
    width: float = 0.15
    top: float = 1.0


class Design(NamedTuple):
    searches: int
    winners: int = 1  # of each search
    fresh_share: float = FRESH_SHARE


EQUAL = [(Side(0.35), Side(0.65)), (Side(0.5), Side(0.9))]
NARROWER = [(Side(0.4), Side(0.6, width=0.1))]
UNEQUAL = [(Side(0.35, top=0.8), Side(0.65))]
DESIGNS = {
    "One search": Design(1),
    "The best 8 of one search": Design(1, winners=8),
    "4 searches": Design(4),
    "8 searches": Design(8),
    "8 searches, one fresh seed each": Design(8, fresh_share=0),
    "16 searches": Design(16),
}


def true_scores(side, points):
    distances = (points - [side.best_at, 0.5, 0.5]) / [side.width, 0.6, 1.0]
    return side.top * np.exp(-(distances**2).sum(-1) / 2)


def train(scores, noise):
    if noise is None:
        return (random.random(scores.shape) < 0.75 * scores) + random.normal(0, 0.03, scores.shape)
    return scores + random.normal(0, noise, scores.shape)


def share_called_different(design, sides, noise, runs, repeats=REPEATS):
    winners = design.searches * design.winners
    fresh_seeds = max(round(runs * design.fresh_share / winners), 1)
    trials = (runs - winners * fresh_seeds) // design.searches
    shape = repeats, design.searches, trials, 3
    points = (random.random(shape).argsort(2) + random.random(shape)) / trials  # Latin hypercubes
    samples = []
    for side in sides:
        scores = true_scores(side, points)
        best = np.sort(train(scores, noise).argsort(2)[..., -design.winners :], 2)
        won = np.take_along_axis(scores, best, 2).reshape(repeats, winners, 1)
        fresh = train(won.repeat(fresh_seeds, 2), noise)
        samples.append(fresh.mean(2) if winners > 1 else fresh[:, 0])
    return (stats.ttest_rel(*samples, axis=1).pvalue < ALPHA * FIRST_SHARE).mean()


def worst_error(design, cases):
    return max(share_called_different(design, x, y, RUNS) for x in cases for y in NOISES.values())


def runs_needed(design):
    """For a verdict four times in five, with much noise."""
    for runs in BUDGETS:
        if share_called_different(design, *UNEQUAL, NOISES["much noise"], runs, 1000) >= 0.8:
            return str(runs)
    return f"over {BUDGETS[-1]}"


if __name__ == "__main__":
    columns = ["Design", "Equal", "One narrower", *(f"Power, {x}" for x in NOISES), "Runs needed"]
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    for name, design in DESIGNS.items():
        errors = [f"{worst_error(design, cases):.1%}" for cases in (EQUAL, NARROWER)]
        powers = [share_called_different(design, *UNEQUAL, x, RUNS) for x in NOISES.values()]
        cells = [name, *errors, *(f"{power:.0%}" for power in powers), runs_needed(design)]
        print("|", " | ".join(cells), "|")
