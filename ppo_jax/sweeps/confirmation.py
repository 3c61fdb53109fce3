"""Plans the fresh-seed runs that test a sweep's winner."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ppo_jax.execution.job import Job
from ppo_jax.results.folder import Folder
from ppo_jax.results.load import Results
from ppo_jax.results.plans import Config
from ppo_jax.sweeps import origins
from ppo_jax.sweeps.planning import MAX_RUNS, SEEDS
from ppo_jax.sweeps.shards import Shard

FIRST_FRESH_SEED = 2**31  # above any seed that a sweep can have
FEWEST_BY_DEFAULT = 10


def job_for_confirmation(
    results: Results, configs: Sequence[Config], seeds: Any, device: str
) -> Job:
    """Trains `configs` into the folder's own folder for confirmations."""
    if seeds is None:
        seeds = max(int(results.details["config"].value_counts().max()), FEWEST_BY_DEFAULT)
    count = int(replace(SEEDS, at_most=MAX_RUNS // len(configs)).read(seeds))
    plan = replace(
        results.plans[-1],
        configs=list(configs),
        seeds={c.env: range(FIRST_FRESH_SEED, FIRST_FRESH_SEED + count) for c in configs},
        roots=[root for plan in reversed(results.plans) for root in plan.roots],
        command=shlex.join(["ppo-jax", "confirm", str(results.path), "--seeds", str(count)]),
        created=origins.now(),
        provenance=origins.of_plan(),
    )
    return Job(Folder(results.path).confirmation, [plan], device, Shard())
