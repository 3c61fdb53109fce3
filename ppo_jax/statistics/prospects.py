"""What more seeds could do for a comparison that has no verdict yet."""

import bisect
import math
from typing import NamedTuple

import numpy as np
from scipy import special

from ppo_jax.statistics.differences import Difference
from ppo_jax.statistics.estimates import t_quantile
from ppo_jax.statistics.looks import Look

DEFAULT_MARGIN_SHARE = 0.05
MOST_SEEDS = 1_000_000
POWER = 0.8
QUANTILES = (np.arange(200) + 0.5) / 200


class Test(NamedTuple):
    gap: Difference
    level: float  # from Holm's method, for all looks together
    look: Look
    margin: float
    span: float  # what a run that fails can lose

    @property
    def deviation(self) -> float:
        """Of one seed's difference."""
        return self.gap.error * math.sqrt(self.gap.seeds)


def seeds_to_rule_out_failures(test: Test) -> float:
    """Failures that no seed has shown must be too rare to make a gap of twice the margin.

    Looks need not share this error: seeds that hide them at a later look did so at all before.
    """
    room = 2 * test.margin - abs(test.gap.mean)
    share = room / test.span if test.span else 2 * DEFAULT_MARGIN_SHARE
    if share <= 0:
        return math.inf
    return max(math.ceil(math.log(test.level) / math.log1p(-min(share, 0.99))), 3)


def seeds_needed(test: Test) -> int:
    """For an 80% chance of a verdict at the next look, if what was seen so far is true."""
    gap, level = test.gap, test.level * test.look.next_share
    fewest = max(gap.seeds + 1, math.ceil(math.log(2 / level, 4)))
    if gap.seeds < 2:
        return fewest
    z = special.ndtri(1 - level / 2)
    # The normal approximation, with Guenther's correction for an unknown spread.
    effect = abs(gap.mean) / (z + special.ndtri(POWER))
    difference = (test.deviation / effect) ** 2 + z**2 / 2 if effect else math.inf

    def lies_within_margin(seeds: int) -> bool:
        """Both ends of the interval must."""
        rooms = (test.margin + np.array([-1, 1]) * gap.mean) * math.sqrt(seeds) / test.deviation
        return special.stdtr(seeds - 1, rooms - t_quantile(seeds, level)).sum() - 1 >= POWER

    counts = range(2, MOST_SEEDS if test.deviation else 2)
    within_margin = 2 + bisect.bisect_left(counts, True, key=lies_within_margin)
    equivalence = max(within_margin, seeds_to_rule_out_failures(test))
    return max(math.ceil(min(difference, equivalence, MOST_SEEDS)), fewest)


def chance_of_a_verdict(test: Test) -> float:
    """At the last round of `--seeds auto`, over all the means that it may end with."""
    gap, most = test.gap, test.look.most_seeds
    if gap.seeds < 2:
        return 1.0
    unknown = test.deviation * math.sqrt(1 / gap.seeds - 1 / most)
    means = np.abs(gap.mean + unknown * special.stdtrit(gap.freedom, QUANTILES))
    level = test.level * test.look.last_share
    reach = t_quantile(most, level) * test.deviation / math.sqrt(most)
    can_be_equivalent = most >= seeds_to_rule_out_failures(test)
    return float(np.mean((means > reach) | (can_be_equivalent & (means + reach <= test.margin))))
