"""The steps at which a run stops on its way, to be evaluated or to keep its policy."""

from typing import Any

import numpy as np

from ppo_jax.errors import InputError
from ppo_jax.results.log import point_ends
from ppo_jax.results.plans import Config
from ppo_jax.settings.values import read_int


def planned_steps(config: Config, name: str) -> list[int]:
    """For `eval_every` or `keep_every`: the first point at or after each multiple, but the last."""
    if not (every := int(config.settings.get(name, 0))):
        return []
    steps = point_ends(config.total_updates) * config.rollout_steps
    return steps[:-1][np.diff(steps // every, prepend=0)[:-1] > 0].tolist()


def step_kept_for(config: Config, at_step: Any) -> int:
    """The first step from `at_step` on at which a policy was kept, or 0 for the final one."""
    if at_step is None or str(at_step).lower() == "final":
        return 0
    try:
        wanted = read_int(at_step)
    except ValueError:
        raise InputError(f"at_step must be a whole number or final, not {at_step!r}.") from None
    steps = [*planned_steps(config, "keep_every"), config.total_steps]
    every = int(config.settings.get("keep_every", 0))
    if wanted in steps or (every and 0 < wanted <= steps[-1] and wanted % every == 0):
        return next(step for step in steps if step >= wanted) % config.total_steps
    if wanted == config.asked_steps:
        return 0
    kept = f"It kept one every {every:,} steps." if every else "To keep some, set keep_every."
    raise InputError(f"The run has no policy at step {wanted:,} of its {steps[-1]:,}. {kept}")
