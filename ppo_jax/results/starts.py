"""The folder's copy of the policies that its runs start from, or that it scores."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ppo_jax.errors import DamagedFile
from ppo_jax.results.files import DIGEST, digest, read_arrays, write_arrays
from ppo_jax.results.plans import FIRST_FRESH_SEED, Start

Arrays = dict[str, np.ndarray]


class Policies(NamedTuple):
    seeds: list[int]
    arrays: Arrays  # [seeds, ...] by name; NaN for a run that had diverged


def write_policies(directory: Path, name: str, policies: Policies) -> None:
    """`name` is that of a Start. A seed's first copy holds."""
    stored = read_policies(directory, name)
    if rows := [row for row, seed in enumerate(policies.seeds) if seed not in stored]:
        seeds = [policies.seeds[row] for row in rows]
        path = directory / f"{name}-{digest(json.dumps(seeds).encode())}.npz"
        write_arrays(path, seeds, {key: array[rows] for key, array in policies.arrays.items()})


def read_policies(directory: Path, name: str) -> dict[int, Arrays]:
    """By seed. A damaged file holds none."""
    by_seed = {}
    for path in sorted(directory.glob(f"{name}-{DIGEST}.npz")):
        with suppress(DamagedFile):
            seeds, arrays = read_arrays(path, ("",))
            for row, seed in enumerate(seeds):
                by_seed[seed] = {key: array[row] for key, array in arrays.items()}
    return by_seed


def stacked(by_seed: Mapping[int, Arrays]) -> Policies:
    names = next(iter(by_seed.values()), {})
    arrays = {name: np.stack([own[name] for own in by_seed.values()]) for name in names}
    return Policies(list(by_seed), arrays)


def policies_of(directory: Path, runs: Sequence[tuple[Start, int]]) -> Arrays:
    """[runs, ...] for each start and seed. Fresh seeds have none, and take others in turn."""
    stored = {name: read_policies(directory, name) for name in {start.name for start, _ in runs}}
    chosen = {}
    for row, (start, seed) in enumerate(runs):
        own = stored[start.name]
        if seed >= FIRST_FRESH_SEED and own:
            seed = sorted(own)[(seed - FIRST_FRESH_SEED) % len(own)]
        if seed not in own:
            raise DamagedFile(
                f"The policy that seed {seed} starts from is missing or damaged in {directory}. "
                "Repeat the command that made this folder, and it is copied again."
            )
        chosen[row] = own[seed]
    return stacked(chosen).arrays
