"""Divides runs into blocks."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ppo_jax.config.memory import estimate_bytes
from ppo_jax.config.ppo import PPO
from ppo_jax.execution.devices import Hardware
from ppo_jax.results.blocks import Block, split
from ppo_jax.results.plans import Config, RunId
from ppo_jax.sweeps.gpu_shares import MAX_WIDTH, Group, share

# A CPU gains from a wider block only while it spreads the fixed cost of each rollout step.
CPU_ENVS_A_BLOCK = 128
CPU_BYTES_A_BLOCK = 2**28
CPU_MAX_WIDTH = 16
CPU_COST_OF_A_BLOCK = 0.3  # in runs


def lay_out(
    runs: Sequence[RunId],
    configs: Mapping[str, Config],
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
    if hardware.is_cpu:
        blocks = []
        for own in groups.values():
            width = choose_width(len(own), ppo_of(own[0].config), len(hardware.workers))
            blocks += split(own, math.ceil(len(own) / width))
        return kept, blocks

    def for_a_gpu(own: list[RunId]) -> Group:
        fitting = int(hardware.bytes_a_worker / estimate_bytes(ppo_of(own[0].config)))
        return Group(own, configs[own[0].config], min(max(fitting, 1), MAX_WIDTH))

    shared = share([*map(for_a_gpu, groups.values())], len(hardware.workers))
    return kept, [block for block, _ in shared]


def choose_width(runs: int, ppo: PPO, cores: int) -> int:
    """The width at which a CPU's cores end soonest."""
    most_bytes = CPU_BYTES_A_BLOCK / estimate_bytes(ppo)
    widest = min(CPU_MAX_WIDTH, CPU_ENVS_A_BLOCK / ppo.num_envs, most_bytes)

    def duration(width: int) -> float:
        return math.ceil(math.ceil(runs / width) / cores) * (width + CPU_COST_OF_A_BLOCK)

    return min(range(1, max(int(widest), 1) + 1), key=duration)
