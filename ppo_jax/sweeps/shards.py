"""Shares of a plan, for the tasks of a job array. Each task works out the same ones."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ppo_jax.errors import InputError
from ppo_jax.results.blocks import Block
from ppo_jax.results.folder import Contents
from ppo_jax.results.plans import Plan, RunId, runs_of
from ppo_jax.sweeps.gpu_shares import alike, share


class Shard(NamedTuple):
    number: int = 0
    of: int = 1
    for_gpus: bool = False

    @classmethod
    def read(cls, given: str | tuple[int, int] | None, for_gpus: bool) -> Shard:
        if given is None:
            return cls()
        text = given if isinstance(given, str) else "/".join(map(str, given))
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not match or int(match[1]) >= int(match[2]):
            raise InputError(f"A shard is I/N, with I from 0 to N-1, as in 0/8; not {text!r}.")
        return cls(int(match[1]), int(match[2]), for_gpus)

    def owners(self, plans: Sequence[Plan]) -> dict[RunId, int]:
        """The number of each run's shard.

        CPUs are dealt runs in turn, so that each gets its share of every costly setting. A GPU
        trains many runs as fast as few, so it gets whole groups.
        """
        runs = runs_of(plans)
        if not self.for_gpus:
            return {run: place % self.of for place, run in enumerate(runs)}
        groups = alike(runs, {config.id: config for plan in plans for config in plan.configs})
        shared = share(groups, min(self.of, len(runs)))
        return {run: owner for block, owner in shared for run in block.runs}

    def unfinished(
        self, plans: Sequence[Plan], contents: Contents
    ) -> tuple[list[Block], list[RunId]]:
        """This shard's blocks that have a checkpoint, and its runs that have none."""
        started: dict[Block, list[int]] = {}
        fresh = []
        for run, owner in self.owners(plans).items():
            if run not in contents.runs:
                fresh += [run] if owner == self.number else []
            elif contents.status(run) == "unfinished":
                started.setdefault(contents.runs[run].record.block, []).append(owner)
        # A block that was started under another sharding goes, whole, to one of its runs' shards.
        mine = [
            b for b, owners in started.items() if owners[int(b.id, 16) % len(owners)] == self.number
        ]
        return mine, fresh

    def all_with_work(self, plans: Sequence[Plan], contents: Contents) -> list[Shard]:
        """Of this shard and the others of its division."""
        owners = self.owners(plans).items()
        numbers = {owner for run, owner in owners if contents.status(run) == "unfinished"}
        return [self._replace(number=number) for number in sorted(numbers)]
