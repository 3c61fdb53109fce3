"""Shares the 5% error among the looks at a comparison, so that adding seeds cannot inflate it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ppo_jax.results.plans import Plan

FIRST_SHARE = 0.7
FEWEST_SEEDS = 3  # with fewer there can be no verdict, so looking costs nothing

Seeds = tuple[tuple[int, Sequence[int]], ...]  # a configuration's, by the place of each plan


class Look(NamedTuple):
    """The defaults are those of a comparison that is looked at once."""

    number: int = 1
    share: float = 1.0  # of the error
    next_share: float = 1.0  # of the look that more seeds would be
    # Under `--seeds auto`: the seeds and the share of the last round.
    most_seeds: int = 0
    last_share: float = 0.0

    @classmethod
    def numbered(cls, number: int) -> Look:
        """The shares of all looks add up to 1."""

        def share(n: int) -> float:
            return FIRST_SHARE if n == 1 else (1 - FIRST_SHARE) / (n * (n - 1))

        return cls(number, share(number), share(number + 1))

    def in_round(self, sizes: Sequence[int], number: int) -> Look:
        """Rounds divide one look among them, in proportion to their seeds."""
        shares = [self.share * size / sum(sizes) for size in sizes]
        return self._replace(share=shares[number], most_seeds=sizes[-1], last_share=shares[-1])


def looks_at(
    plans: Sequence[Plan], pairs: Iterable[tuple[str, str]]
) -> dict[tuple[str, str], Look]:
    """The latest look at each pair of configurations. Each sweep that adds seeds to it is one.

    A pair that joins a folder which has had a look begins at the second.
    """
    histories: dict[str, Seeds] = defaultdict(tuple)
    envs = {}
    for place, plan in enumerate(plans):
        for config in plan.configs:
            seeds = plan.seeds_of(config)
            histories[config.id] += ((place, seeds if isinstance(seeds, range) else tuple(seeds)),)
            envs[config.id] = config.env
    keys = {pair: (histories[pair[0]], histories[pair[1]]) for pair in pairs}
    growth = {key: _plans_that_added(*key) for key in {*keys.values()}}
    first = min((places[0] for places in growth.values() if places), default=0)
    looks = {}
    for pair, key in keys.items():
        added = [plans[place] for place in growth[key]]
        sweeps = {plan.sweep_id for plan in added}
        look = Look.numbered(len(sweeps | {plans[first].sweep_id}) if added else 1)
        if added and (now := added[-1].round):
            look = look.in_round(now.sizes(envs[pair[0]]), now.number)
        looks[pair] = look
    return looks


def _plans_that_added(*histories: Seeds) -> list[int]:
    seeds: list[set[int]] = [set(), set()]
    places, tested = [], 0
    for place in sorted({place for history in histories for place, _ in history}):
        for own, history in zip(seeds, histories, strict=True):
            own.update(dict(history).get(place, ()))
        shared, fewer = len(seeds[0] & seeds[1]), min(map(len, seeds))
        runs = 2 * shared if shared >= math.ceil(fewer / 2) else sum(map(len, seeds))
        if fewer >= FEWEST_SEEDS and runs != tested:
            places.append(place)
            tested = runs
    return places
