"""Error rates of the statistics on made-up scores. As a script, it prints the manual's tables."""

import numpy as np

import ppo_jax
from ppo_jax.results.plans import Round
from ppo_jax.results.questions import Question
from ppo_jax.statistics.comparison import against_best, judge
from ppo_jax.statistics.estimates import mean_interval
from ppo_jax.statistics.looks import Look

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
        against_baseline = ppo_jax.compare(table, 0, look=1)["verdict"]
        against_top = against_best(table, scores.mean(1).argmax())["verdict"]
        alarms += bool({"better", "worse"} & {*against_baseline, *against_top})
    return alarms / trials


def power(shape, seeds, trials):
    """For a gap of one standard deviation."""
    scores = SHAPES[shape](np.random.default_rng(0), (trials, 2, seeds))
    tables = (ppo_jax.compare({"a": a, "b": b + scores.std()}, look=1) for a, b in scores)
    return np.mean([table["verdict"]["b"] == "better" for table in tables])


def false_equivalence(gap, seeds, trials):
    """Among three settings, any verdict of equivalent."""
    every = GAPS[gap](np.random.default_rng(seeds), (trials, 3, seeds))
    tables = (ppo_jax.compare(dict(enumerate([np.full(seeds, 500.0), *x])), look=1) for x in every)
    return np.mean([(table["verdict"] == "equivalent").any() for table in tables])


DOUBLING = [5, 10, 20, 40, 80]


def verdicts_while_growing(scores, sizes=DOUBLING, margin=None):
    """All that were given at any look. The first row of `scores` is the baseline."""
    said = set()
    for number, seeds in enumerate(sizes, 1):
        looks = dict.fromkeys(range(len(scores)), Look.numbered(number))
        rows = judge(dict(enumerate(scores[:, :seeds])), 0, looks, Question(margin=margin))
        said |= {row.verdict for row in rows.values()}
    return said


def automatic(scores, margin=None, families=1, span=None):
    """Each setting's verdict under `--seeds auto`, and the number of runs that it took."""
    sizes = Round(0, "", {"": scores.shape[1]}).sizes("")
    rounds = dict.fromkeys(range(1, len(scores)), 0)
    while True:
        rounds[0] = max(rounds.values())
        seen = {key: dict(enumerate(scores[key, : sizes[x]])) for key, x in rounds.items()}
        looks = {key: Look.numbered(1).in_round(sizes, x) for key, x in rounds.items()}
        rows = judge(seen, 0, looks, Question(margin=margin), families, span)
        going_on = [key for key, row in rows.items() if row.is_open and rounds[key] == rounds[0]]
        if not going_on:
            return [row.verdict for row in rows.values()], sum(map(len, seen.values()))
        rounds |= {key: rounds[key] + 1 for key in going_on}


def false_over_looks(shape, trials):
    """Among three equal settings, any difference: grown by doubling, and with automatic seeds."""
    every = SHAPES[shape](np.random.default_rng(1), (trials, 3, DOUBLING[-1]))
    ways = verdicts_while_growing, lambda scores: automatic(scores[:, :60])[0]
    return [np.mean([bool({"better", "worse"} & {*way(x)}) for x in every]) for way in ways]


def false_equivalence_over_looks(gap, trials):
    every = GAPS[gap](np.random.default_rng(1), (trials, 3, DOUBLING[-1]))
    every[:, 0] = 500
    ways = verdicts_while_growing, lambda scores: automatic(scores[:, :60])[0]
    return [np.mean(["equivalent" in way(scores) for scores in every]) for way in ways]


def automatic_power(shape, trials):
    """For a gap of one standard deviation and up to 60 seeds. Also gives the mean seeds."""
    every = SHAPES[shape](np.random.default_rng(0), (trials, 2, 60))
    found = [automatic(scores + np.array([[0], [every.std()]])) for scores in every]
    return np.mean([x == ["better"] for x, _ in found]), np.mean([runs / 2 for _, runs in found])


def coverage(shape, seeds, trials):
    """Of the mean's interval."""
    random = np.random.default_rng(seeds)
    truth = SHAPES[shape](random, 2_000_000).mean()
    intervals = map(mean_interval, SHAPES[shape](random, (trials, seeds)))
    return np.mean([low <= truth <= high for _, low, high in intervals])


if __name__ == "__main__":
    for shape in SHAPES:
        rates = false_difference(shape, 5, 2000), false_difference(shape, 20, 2000)
        print(f"| {shape} | {rates[0]:.1%} | {rates[1]:.1%} | {power(shape, 30, 1000):.0%} |")
    for gap in GAPS:
        rates = (false_equivalence(gap, seeds, 2000) for seeds in (3, 10, 16, 40, 80))
        print(f"| {gap} |", *(f"{rate:.1%} |" for rate in rates))
    for shape in SHAPES:
        rates = (coverage(shape, n, 4000) for n in (5, 20, 50))
        print(f"| {shape} |", *(f"{rate:.0%} |" for rate in rates))
    for shape in SHAPES:
        (grown, auto), (found, seeds) = false_over_looks(shape, 2000), automatic_power(shape, 1000)
        print(f"| {shape} | {grown:.1%} | {auto:.1%} | {found:.0%} | {seeds:.0f} |")
    for gap in GAPS:
        print(f"| {gap} |", *(f"{rate:.1%} |" for rate in false_equivalence_over_looks(gap, 2000)))
