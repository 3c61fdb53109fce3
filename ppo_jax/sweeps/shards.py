"""Shares of a plan, for the tasks of a job array. They do not depend on the hardware."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ppo_jax.errors import InputError
from ppo_jax.results.blocks import Block
from ppo_jax.results.folder import Contents
from ppo_jax.results.plans import RunId


class Shard(NamedTuple):
    """Runs are dealt out in turn, so each shard gets its share of every costly setting."""

    number: int = 0
    of: int = 1

    @classmethod
    def read(cls, given: str | tuple[int, int] | None) -> "Shard":
        if given is None:
            return cls()
        text = given if isinstance(given, str) else "/".join(map(str, given))
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not match or int(match[1]) >= int(match[2]):
            raise InputError(f"A shard is I/N, with I from 0 to N-1, as in 0/8; not {text!r}.")
        return cls(int(match[1]), int(match[2]))

    def unfinished(
        self, runs: Sequence[RunId], contents: Contents
    ) -> tuple[list[Block], list[RunId]]:
        """This shard's blocks that have a checkpoint, and its runs that have none."""
        started: dict[Block, list[int]] = {}
        fresh = []
        for place, run in enumerate(runs):
            if run not in contents.runs:
                fresh += [run] if place % self.of == self.number else []
            elif contents.status(run) == "unfinished":
                started.setdefault(contents.runs[run].record.block, []).append(place % self.of)
        # A block that was started under another sharding goes, whole, to one of its runs' shards.
        mine = [
            b for b, owners in started.items() if owners[int(b.id, 16) % len(owners)] == self.number
        ]
        return mine, fresh


def shards_with_work(runs: Sequence[RunId], of: int, contents: Contents) -> list[int]:
    unfinished = (place for place, run in enumerate(runs) if contents.status(run) == "unfinished")
    return sorted({place % of for place in unfinished})
