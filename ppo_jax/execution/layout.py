"""Divides runs into blocks."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from ppo_jax.config.memory import estimate_bytes, shared_bytes
from ppo_jax.config.ppo import PPO
from ppo_jax.execution.devices import Hardware
from ppo_jax.results.blocks import Block, split
from ppo_jax.results.plans import Config, RunId
from ppo_jax.sweeps.gpu_shares import MAX_WIDTH, AlikeRuns, share

# A CPU gains from a wider block only while it spreads the fixed cost of each rollout step.
# One with up to twice the environments may still need less padding.
CPU_ENVS_A_BLOCK = 128
CPU_BYTES_A_BLOCK = 2**28
CPU_MAX_WIDTH = 16
CPU_COST_OF_A_BLOCK = 0.3  # in runs
CPU_COST_OF_COMPILING = 1_000_000  # in steps


def lay_out(
    runs: Sequence[RunId],
    configs: Mapping[str, Config],
    ppo_of: Callable[[str], PPO],
    program_of: Callable[[str], Any],
    stored: Iterable[Block],
    hardware: Hardware,
    is_alone: bool = True,
) -> tuple[list[Block], list[Block]]:
    """The stored blocks that still fit, and new ones for the other runs.

    Rounding depends on a run's block, so keeping the stored ones makes a resume exact. A shard
    is not alone, and its new blocks must not depend on what the others have stored by now.
    """
    left = dict.fromkeys(runs)
    kept, compiled = [], defaultdict(set)
    for block in stored:
        if is_alone:
            for run in block.runs:
                compiled[run.config].add(block.width)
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
            ppo, cores = ppo_of(own[0].config), len(hardware.workers)
            even = split(own, math.ceil(len(own) / choose_width(len(own), ppo, cores)))
            widths = {width for config in {run.config for run in own} for width in compiled[config]}
            blocks += _at_a_compiled_width(own, even[0].width, widths, ppo, cores) or even
        return kept, blocks

    def for_a_gpu(own: list[RunId]) -> AlikeRuns:
        ppo = ppo_of(own[0].config)
        fitting = int((hardware.bytes_a_worker - shared_bytes(ppo)) / estimate_bytes(ppo))
        return AlikeRuns(own, configs[own[0].config], min(max(fitting, 1), MAX_WIDTH))

    shared = share([*map(for_a_gpu, groups.values())], len(hardware.workers))
    return kept, [block for block, _ in shared]


def choose_width(runs: int, ppo: PPO, cores: int) -> int:
    """The width at which a CPU's cores end soonest."""
    most_bytes = CPU_BYTES_A_BLOCK / estimate_bytes(ppo)
    widest = min(CPU_MAX_WIDTH, 2 * CPU_ENVS_A_BLOCK / ppo.num_envs, most_bytes)
    return min(range(1, max(int(widest), 1) + 1), key=partial(_duration, runs, ppo, cores))


def _at_a_compiled_width(
    runs: Sequence[RunId], best: int, widths: set[int], ppo: PPO, cores: int
) -> list[Block]:
    """A folder that grows keeps a width that it has, unless compiling the best one would pay."""
    duration = partial(_duration, len(runs), ppo, cores)
    width = min(sorted(widths), key=duration, default=0)
    if not width or (duration(width) - duration(best)) * ppo.total_steps > CPU_COST_OF_COMPILING:
        return []
    return [Block(x.runs, width) for x in split(runs, math.ceil(len(runs) / width))]


def _duration(runs: int, ppo: PPO, cores: int, width: int) -> float:
    """In the time of one run. Padding takes as long as a run does."""
    places_a_core = math.ceil(math.ceil(runs / width) / cores) * width
    sharing = min(width, max(CPU_ENVS_A_BLOCK // ppo.num_envs, 1))
    return places_a_core * (1 + CPU_COST_OF_A_BLOCK / sharing)
