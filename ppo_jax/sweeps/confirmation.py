"""Plans the fresh-seed runs that test a sweep's winner."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ppo_jax.errors import InputError
from ppo_jax.results.folder import Folder
from ppo_jax.results.load import Results
from ppo_jax.results.plans import FIRST_FRESH_SEED, Config, Plan, roots_of
from ppo_jax.results.questions import Question
from ppo_jax.results.starts import read_policies, stacked
from ppo_jax.sweeps import origins
from ppo_jax.sweeps.grid import MAX_RUNS, SEEDS
from ppo_jax.sweeps.stored import PPOBuilder

FEWEST_BY_DEFAULT = 10


def plan_confirmation(
    results: Results, configs: Sequence[Config], seeds: Any, question: Question
) -> tuple[Folder, Plan]:
    """The folder's own folder for confirmations, and the plan that trains `configs` there."""
    if seeds is None:
        seeds = max(int(results.details["config"].value_counts().max()), FEWEST_BY_DEFAULT)
    count = int(replace(SEEDS, at_most=MAX_RUNS // len(configs)).read(seeds))
    folder = Folder(results.path)
    builder = PPOBuilder(folder, results.plans)
    for config in configs:
        builder.check_unedited(config)
    starts = {config.start.name for config in configs if config.start}
    by_env = {(config.env, config.start and config.start[:3]) for config in configs}
    if len(by_env) > len({config.env for config in configs}) or not configs[0].trains:
        raise InputError(
            "Fresh seeds cannot confirm a difference between stored policies. Train more of "
            "those with --first-seed, and repeat this sweep on them in a new folder."
        )
    folder.confirmation.check_usable()
    return folder.confirmation, replace(
        results.plans[-1],
        configs=list(configs),
        seeds={c.env: range(FIRST_FRESH_SEED, FIRST_FRESH_SEED + count) for c in configs},
        roots=roots_of(results.plans),
        command=shlex.join(["ppo-jax", "confirm", str(results.path), "--seeds", str(count)]),
        created=origins.now(),
        origin=origins.of_plan(),
        copies={x: folder.code(x) for config in configs for x in config.code.values()},
        policies={name: stacked(read_policies(folder.starts, name)) for name in starts},
        question=question,
        round=None,
        own_seeds={},
        searched={},
    )
