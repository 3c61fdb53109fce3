"""Blocks: runs that train side by side, and what is stored of them."""

import itertools
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ppo_jax.format_1.data import upgrade_arrays
from ppo_jax.results.files import digest, read_arrays, write_arrays
from ppo_jax.results.plans import RunId

# The arrays of a stored block; each has a leading axis of runs.
CURVES = "curves"  # [runs, points, columns]
WEIGHTS = "weights/"  # the policy, in a finished block
KEPT = "kept/"  # then a step and a slash: the policies of `keep_every`
STATE = "state/"  # everything that training needs to go on, in a checkpoint
EVERYTHING = ("",)


@dataclass(frozen=True)
class Block:
    """Runs that are vmapped together, padded to `width` to share a compiled program."""

    runs: tuple[RunId, ...]
    width: int

    @cached_property
    def id(self) -> str:
        return digest(json.dumps([self.runs, self.width]).encode())

    @property
    def padded_runs(self) -> list[RunId]:
        return [*self.runs, *[self.runs[-1]] * (self.width - len(self.runs))]

    def to_json(self) -> dict[str, Any]:
        return {"runs": self.runs, "width": self.width}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Block:
        return cls(tuple(RunId(*run) for run in stored["runs"]), stored["width"])


def split(runs: Sequence[RunId], count: int) -> list[Block]:
    """In order, and as even as they can be. All have one width, so they share a program."""
    ends = [math.ceil(len(runs) * part / count) for part in range(count + 1)]
    return [Block(tuple(runs[start:end]), ends[1]) for start, end in itertools.pairwise(ends)]


@dataclass(frozen=True)
class BlockRecord:
    """A block as saved: finished, or a checkpoint."""

    block: Block
    updates: int
    outcomes: list[dict[str, Any]]  # one a run: status, steps, and the scores that exist
    columns: list[str]  # of the curves
    point_steps: list[int]  # the environment steps at the end of each point of the curves
    origins: list[dict[str, Any]]  # each code, library and device set that trained it
    saved: float  # seconds since the epoch
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def write(self, path: Path) -> None:
        header = {name: value for name, value in vars(self).items() if name != "arrays"}
        write_arrays(path, {**header, "block": self.block.to_json()}, self.arrays)

    @classmethod
    def read(cls, path: Path, prefixes: tuple[str, ...] = ()) -> BlockRecord:
        header, arrays = read_arrays(path, prefixes)
        return cls(
            **{**header, "block": Block.from_json(header["block"])}, arrays=upgrade_arrays(arrays)
        )
