"""The cores and memory that this process may use, which Slurm and containers limit by cgroups."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def usable_cores() -> int:
    quotas = [
        *_limits("", "cpu.max"),
        *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    return min(
        [os.process_cpu_count() or 1, *(math.ceil(quota / period) for quota, period in quotas)]
    )


def usable_memory() -> int:
    """In bytes."""
    limits = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *(limit for (limit,) in limits)])


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in `files`, for our group and each above it that sets a limit.

    Version 1 of cgroups has a tree for each controller. Version 2 has one, which names none.
    """
    lines = MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []
    for _, controllers, path in (line.split(":", 2) for line in lines):
        group = Path(path.lstrip("/"))
        if controller not in controllers.split(","):
            continue
        for level in (group, *group.parents):
            with suppress(OSError, ValueError):  # no such file, or "max"
                texts = [(CGROUPS / controller / level / name).read_text() for name in files]
                if min(numbers := [int(word) for text in texts for word in text.split()]) > 0:
                    yield numbers
