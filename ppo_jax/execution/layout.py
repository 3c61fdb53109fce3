"""Divides runs into blocks."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ppo_jax.config.memory import estimate_bytes
from ppo_jax.config.ppo import PPO
from ppo_jax.execution.devices import Hardware
from ppo_jax.results.blocks import Block
from ppo_jax.results.plans import RunId

# A CPU gains from a wider block only while it spreads the fixed cost of each rollout step.
CPU_ENVS_A_BLOCK = 128
CPU_BYTES_A_BLOCK = 2**28
CPU_MAX_WIDTH = 16
GPU_MAX_WIDTH = 4096
FIXED_COST_OF_A_BLOCK = 0.3  # in runs


def lay_out(
    runs: Sequence[RunId],
    ppo_of: Callable[[str], PPO],
    program_of: Callable[[str], Any],
    stored: Iterable[Block],
    hardware: Hardware,
) -> tuple[list[Block], list[Block]]:
    """The stored blocks that still fit, and new ones for the other runs.

    Rounding depends on a run's block, so keeping the stored ones makes a resume exact.
    """
    left = dict.fromkeys(runs)
    kept = []
    for block in stored:
        if all(run in left for run in block.runs):
            kept.append(block)
            for run in block.runs:
                del left[run]

    groups: dict[Any, list[RunId]] = defaultdict(list)
    for config, its_runs in itertools.groupby(left, key=lambda run: run.config):
        groups[program_of(config), ppo_of(config).total_updates].extend(its_runs)
    return kept, [
        block
        for group in groups.values()
        for block in split(group, choose_width(len(group), ppo_of(group[0].config), hardware))
    ]


def split(runs: Sequence[RunId], width: int) -> list[Block]:
    return [Block(tuple(runs[i : i + width]), width) for i in range(0, len(runs), width)]


def choose_width(runs: int, ppo: PPO, hardware: Hardware) -> int:
    """The width at which the workers end soonest. One width a group, so it compiles once."""
    workers, run_bytes = len(hardware.workers), estimate_bytes(ppo)
    if hardware.is_cpu:
        limits = CPU_MAX_WIDTH, CPU_ENVS_A_BLOCK / ppo.num_envs, CPU_BYTES_A_BLOCK / run_bytes
    else:
        limits = GPU_MAX_WIDTH, runs, hardware.bytes_a_worker / run_bytes

    def duration(width: int) -> float:
        return math.ceil(math.ceil(runs / width) / workers) * (width + FIXED_COST_OF_A_BLOCK)

    return min(range(1, max(int(min(limits)), 1) + 1), key=duration)
