"""Reduces one update to a few numbers."""

import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from ppo_jax.algorithm.records import Batch, Learner, Losses, Metrics, Rollout
from ppo_jax.config.ppo import PPO
from ppo_jax.parts.entropy import BITS_PER_NAT


def measure(
    ppo: PPO,
    learner: Learner,
    rollout: Rollout,
    batch: Batch,
    losses: Losses,
    gradient_steps: Array,
    c_entropy: Array,
    learning_rate: Array,
) -> Metrics:
    policy = rollout.policy.reshape(ppo.rollout_steps, -1)
    entropy = ppo.task.actions.distribution(policy).entropy().mean()
    # Returns cannot tell: NaN logits still pick an action, and environments accept it.
    watched = ravel_pytree((learner.weights, losses.grad_norm, entropy))[0]
    target_variance = batch.target.var()
    return Metrics(
        episodes=rollout.ended.sum(),
        episode_return=rollout.episode_return.mean(where=rollout.ended),
        episode_length=rollout.episode_length.mean(where=rollout.ended, dtype=jnp.float32),
        entropy_nats=entropy,
        entropy_bits=entropy * BITS_PER_NAT,
        current_c_entropy=jnp.float32(c_entropy),
        current_learning_rate=jnp.float32(learning_rate),
        gradient_steps=gradient_steps,
        explained_variance=jnp.where(
            target_variance > 0, 1 - batch.advantage.var() / target_variance, jnp.nan
        ),
        advantage_std=batch.advantage.std(),
        diverged=~jnp.isfinite(watched).all(),
        **losses._asdict(),
        **ppo.task.actions.diagnostics(policy),
    )
