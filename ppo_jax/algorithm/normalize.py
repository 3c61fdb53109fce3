"""Running statistics that standardise observations and scale rewards."""

from typing import Any

import jax
from jax import Array

from ppo_jax.algorithm.records import Learner, Rollout
from ppo_jax.config.ppo import PPO
from ppo_jax.parts.moments import Moments


def initial_observation_moments(ppo: PPO) -> tuple[Moments, ...]:
    observations = ppo.task.observations
    channels = observations.channels[: observations.structure.num_leaves]
    return tuple(Moments.none(x.feature_shape) for x in channels if ppo.normalize_observations)


def standardize(features: Any, moments: tuple[Moments, ...]) -> Any:
    if not moments:
        return features
    leaves, structure = jax.tree.flatten(features)
    return jax.tree.unflatten(structure, map(Moments.standardize, moments, leaves, strict=True))


def track_observations(ppo: PPO, learner: Learner, rollout: Rollout) -> Learner:
    if not ppo.normalize_observations:
        return learner
    features = jax.tree.leaves(ppo.task.observations.features(rollout.inputs.observation))
    moments = tuple(map(Moments.add, learner.weights.observation_moments, features, strict=True))
    return learner.replace(weights=learner.weights._replace(observation_moments=moments))


def track_returns(ppo: PPO, learner: Learner, rollout: Rollout) -> Learner:
    if not ppo.normalize_rewards:
        return learner
    return learner.replace(return_moments=learner.return_moments.add(rollout.discounted_return))


def scale_rewards(ppo: PPO, learner: Learner, reward: Array) -> Array:
    """Divide by the spread of the discounted return. Taking a mean off would change the task."""
    return learner.return_moments.scale(reward) if ppo.normalize_rewards else reward
