"""How much memory a run needs, from its shapes alone."""

import itertools

from ppo_jax.config.ppo import PPO, SIZES
from ppo_jax.errors import InputError
from ppo_jax.parts.networks import CNN, MLP

MAX_RUN_BYTES = 256 * 2**30


def estimate_bytes(ppo: PPO) -> int:
    """Good to a small factor. Once a program is compiled, its real need takes over."""
    observations = ppo.task.observations
    channels = max(ppo.network.channels) if isinstance(ppo.network, CNN) else 0
    hidden = ppo.network.hidden if isinstance(ppo.network, MLP) else (64,)
    inputs = observations.num_features * (1 + channels // 2)
    widths = [inputs, *hidden, 4 * ppo.network.memory_size]
    weights = 2 * sum(a * b for a, b in itertools.pairwise(widths))
    a_step = 3 * observations.stored_bytes + 4 * (sum(widths) + ppo.num_epochs + 24)
    a_gradient = 4 * 4 * sum(widths) * ppo.rollout_steps // ppo.num_minibatches
    an_evaluation = 2 * ppo.eval_episodes * a_step
    return max(a_step * ppo.rollout_steps + a_gradient, an_evaluation) + 4 * 8 * weights


def check_fits_limit(ppo: PPO) -> None:
    if (needed := estimate_bytes(ppo)) > MAX_RUN_BYTES:
        raise InputError(
            f"One run would need about {needed / 2**30:,.0f} GiB, and the limit is "
            f"{MAX_RUN_BYTES // 2**30} GiB. Lower num_envs, rollout_length or network.hidden.",
            SIZES,
        )
