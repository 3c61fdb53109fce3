"""Error rates of the statistics on made-up scores. As a script, it prints the manual's tables."""

import numpy as np

import ppo_jax
from ppo_jax.statistics.comparison import against_best
from ppo_jax.statistics.estimates import mean_interval

SHAPES = {
    "normal": lambda random, size: random.normal(size=size),
    "skewed": lambda random, size: random.lognormal(size=size),
    "two-peaked": lambda random, size: (
        5 * (random.random(size) < 0.5) + random.normal(0, 0.3, size)
    ),
    "capped": lambda random, size: np.minimum(random.normal(size=size), 0),
    "pass or fail": lambda random, size: 1.0 * (random.random(size) < 0.5),
    "rare failures": lambda random, size: (
        random.normal(10, 0.5, size) - 9 * (random.random(size) < 0.04)
    ),
}
# Each is on average two margins, or 50, below a baseline of 500.
GAPS = {
    "fails on one seed in ten": lambda random, size: 500.0 * (random.random(size) >= 0.1),
    "loses half on one in five": lambda random, size: 500 - 250.0 * (random.random(size) < 0.2),
    "normal": lambda random, size: random.normal(450, 50, size),
}


def false_difference(shape, seeds, trials):
    """Among five equal settings, any verdict against the baseline or exclusion from the best."""
    alarms = 0
    for scores in SHAPES[shape](np.random.default_rng(seeds), (trials, 5, seeds)):
        table = dict(enumerate(scores))
        against_baseline = ppo_jax.compare(table, 0)["verdict"]
        against_top = against_best(table, scores.mean(1).argmax())["verdict"]
        alarms += bool({"better", "worse"} & {*against_baseline, *against_top})
    return alarms / trials


def power(shape, seeds, trials):
    """For a gap of one standard deviation."""
    scores = SHAPES[shape](np.random.default_rng(0), (trials, 2, seeds))
    tables = (ppo_jax.compare({"a": a, "b": b + scores.std()}) for a, b in scores)
    return np.mean([table["verdict"]["b"] == "better" for table in tables])


def false_equivalence(gap, seeds, trials):
    """Among three settings, any verdict of equivalent."""
    every = GAPS[gap](np.random.default_rng(seeds), (trials, 3, seeds))
    tables = (ppo_jax.compare(dict(enumerate([np.full(seeds, 500.0), *x]))) for x in every)
    return np.mean([(table["verdict"] == "equivalent").any() for table in tables])


def coverage(shape, seeds, trials, with_room=True):
    """Of the mean's interval, where nothing is known of the scores' range."""
    random = np.random.default_rng(seeds)
    truth, covered = SHAPES[shape](random, 2_000_000).mean(), 0
    for scores in SHAPES[shape](random, (trials, seeds)):
        ends = min(scores.min(), scores.mean() - abs(scores.mean())), scores.max()
        _, low, high = mean_interval(scores, *(ends if with_room else ()))
        covered += low <= truth <= high
    return covered / trials


if __name__ == "__main__":
    for shape in SHAPES:
        rates = false_difference(shape, 5, 2000), false_difference(shape, 20, 2000)
        print(f"| {shape} | {rates[0]:.1%} | {rates[1]:.1%} | {power(shape, 30, 1000):.0%} |")
    for gap in GAPS:
        rates = (false_equivalence(gap, seeds, 2000) for seeds in (3, 10, 16, 40, 80))
        print(f"| {gap} |", *(f"{rate:.1%} |" for rate in rates))
    for shape in SHAPES:
        rates = (coverage(shape, n, 4000, room) for room in (True, False) for n in (5, 20, 50))
        print(f"| {shape} |", *(f"{rate:.0%} |" for rate in rates))
