"""Running statistics that standardise observations and scale rewards."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ppo_jax.algorithm.records import Learner, Rollout
from ppo_jax.config.ppo import PPO
from ppo_jax.parts.moments import LIMIT, SMALLEST, Moments

EPSILON = 1e-8  # under `normalization=clipped`


def initial_observation_moments(ppo: PPO) -> tuple[Moments, ...]:
    observations = ppo.task.observations
    channels = observations.channels[: observations.structure.num_leaves]
    return tuple(Moments.none(x.feature_shape) for x in channels if ppo.normalize_observations)


def initial_largest_reward(ppo: PPO) -> Array | None:
    return jnp.float32(0) if ppo.normalize_rewards and ppo.normalization == "unit_free" else None


def standardize(ppo: PPO, features: Any, moments: tuple[Moments, ...]) -> Any:
    def standardized(own: Moments, values: Array) -> Array:
        if ppo.normalization == "clipped":
            return own.standardize(values, EPSILON)
        # Before there are statistics, anything but zeros would show the units.
        return jnp.where(own.samples > 0, own.standardize(values), 0)

    if not moments:
        return features
    leaves, structure = jax.tree.flatten(features)
    return jax.tree.unflatten(structure, map(standardized, moments, leaves, strict=True))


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
    if learner.largest_reward is None:
        return learner.return_moments.scale(reward, EPSILON)
    # Or by more, to keep every reward within the limit. A clip would make unequal ones equal.
    spread = jnp.sqrt(learner.return_moments.variance + SMALLEST)
    return reward / jnp.maximum(spread, learner.largest_reward / LIMIT)
