"""Shares runs among GPUs, or among array tasks that have one each.

The cost model is that of docs/gpu.md. A block's time is its kernel launches, which do not
grow with its width, plus its memory traffic, which does. Each block is also compiled.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ppo_jax.results.blocks import Block, split
from ppo_jax.results.plans import Config, RunId

LAUNCH_SECONDS, BYTES_A_SECOND, COMPILE_SECONDS = 2e-6, 2.7e12, 15.0
# As counted for the default network.
LAUNCHES_A_STEP, LAUNCHES_A_GRADIENT, BYTES_A_SAMPLE = 10, 40, 14_000
WORTH_A_SPLIT = 0.95  # of the time without it
MAX_WIDTH = 4096


class Group(NamedTuple):
    """Runs that can train in one block."""

    runs: Sequence[RunId]
    config: Config  # of any of them
    widest: int = MAX_WIDTH  # the most that fit in memory


def block_seconds(config: Config, width: int) -> float:
    settings, epochs = config.settings, int(config.settings["num_epochs"])
    launches = LAUNCHES_A_STEP * int(settings["rollout_length"])
    launches += LAUNCHES_A_GRADIENT * epochs * int(settings["num_minibatches"])
    traffic = BYTES_A_SAMPLE * epochs * config.rollout_steps * width
    an_update = launches * LAUNCH_SECONDS + traffic / BYTES_A_SECOND
    return COMPILE_SECONDS + config.total_updates * an_update


def share(groups: Sequence[Group], workers: int) -> list[tuple[Block, int]]:
    """Blocks, longest first, each with the worker that is free soonest for it.

    A group stays whole unless it does not fit, a worker would be idle, or a split clearly pays.
    """
    counts = [math.ceil(len(group.runs) / group.widest) for group in groups]

    def width(i: int) -> int:
        return math.ceil(len(groups[i].runs) / counts[i])

    def seconds(i: int) -> float:
        return block_seconds(groups[i].config, width(i))

    def dealt() -> tuple[float, list[tuple[int, int]]]:
        loads, owners = [(0.0, worker) for worker in range(workers)], []
        for i in sorted(range(len(groups)), key=seconds, reverse=True):
            for _ in range(counts[i]):
                load, worker = loads[0]
                heapq.heapreplace(loads, (load + seconds(i), worker))
                owners.append((i, worker))
        return max(loads)[0], owners

    def split_the_longest() -> bool:
        divisible = [i for i, group in enumerate(groups) if counts[i] < len(group.runs)]
        if divisible:
            counts[max(divisible, key=seconds)] += 1
        return bool(divisible)

    while sum(counts) < workers and split_the_longest():
        pass
    least, owners = dealt()
    for _ in range(min(workers - 1, 16)):
        if split_the_longest() and (tried := dealt())[0] < WORTH_A_SPLIT * least:
            least, owners = tried
    kept = defaultdict(list)
    for i, worker in owners:
        kept[i].append(worker)
    return [
        pair
        for i, own in kept.items()
        for pair in zip(split(groups[i].runs, len(own)), own, strict=True)
    ]


def alike(runs: Sequence[RunId], configs: Mapping[str, Config]) -> list[Group]:
    """By their settings alone, without JAX: runs that differ only in floats share a program."""
    shapes = {
        name: repr((x.env, x.code, x.modes, sorted(_without_floats(x.settings).items())))
        for name, x in configs.items()
    }
    by_shape: dict[str, list[RunId]] = defaultdict(list)
    for run in runs:
        by_shape[shapes[run.config]].append(run)
    return [Group(own, configs[own[0].config]) for own in by_shape.values()]


def _without_floats(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if not isinstance(value, float)}
