"""Keeps the running statistics of observations and returns, and scales rewards by them."""

import jax
import jax.numpy as jnp
from jax import Array

from ppo_jax.algorithm.records import Learner, Rollout
from ppo_jax.config.ppo import PPO
from ppo_jax.parts.moments import CLIPPED_EPSILON, LIMIT, SMALLEST, Moments


def initial_largest_reward(ppo: PPO) -> Array | None:
    return jnp.float32(0) if ppo.normalize_rewards and ppo.normalization == "unit_free" else None


def track_observations(ppo: PPO, learner: Learner, rollout: Rollout) -> Learner:
    if not ppo.normalize_observations:
        return learner
    features = jax.tree.leaves(ppo.task.observations.features(rollout.inputs.observation))
    moments = tuple(map(Moments.add, learner.weights.observation_moments, features, strict=True))
    return learner.replace(weights=learner.weights._replace(observation_moments=moments))


def track_returns(ppo: PPO, learner: Learner, rollout: Rollout) -> Learner:
    if not ppo.normalize_rewards:
        return learner
    largest = learner.largest_reward
    if largest is not None:
        largest = jnp.maximum(largest, jnp.abs(rollout.outcome.reward).max())
    moments = learner.return_moments.add(rollout.discounted_return)
    return learner.replace(return_moments=moments, largest_reward=largest)


def scale_rewards(ppo: PPO, learner: Learner, reward: Array) -> Array:
    """Divide by the spread of the discounted return. Taking a mean off would change the task."""
    if not ppo.normalize_rewards:
        return reward
    if learner.largest_reward is None:  # normalization=clipped
        return learner.return_moments.scale(reward, CLIPPED_EPSILON)
    # Divide by more where a reward would pass the limit. A clip would make unequal ones equal.
    spread = jnp.sqrt(learner.return_moments.variance + SMALLEST)
    return reward / jnp.maximum(spread, learner.largest_reward / LIMIT)
