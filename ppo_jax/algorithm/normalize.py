"""Running statistics that standardise observations and scale rewards."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ppo_jax.algorithm.records import Learner, Moments, Rollout
from ppo_jax.config.ppo import PPO

EPSILON = 1e-8
LIMIT = 10.0  # standard deviations; a feature that has never varied would otherwise explode


def no_moments(shape: tuple[int, ...]) -> Moments:
    """Changes nothing until it has seen data, and is then forgotten."""
    return Moments(jnp.float32(0), jnp.zeros(shape, jnp.float32), jnp.ones(shape, jnp.float32))


def merge(moments: Moments, values: Array) -> Moments:
    """Add `values` [T, B, ...], by Chan's parallel formula."""
    added = values.shape[0] * values.shape[1]
    share = added / (moments.samples + added)
    shift = values.mean((0, 1)) - moments.mean
    variance = (1 - share) * (moments.variance + share * shift**2) + share * values.var((0, 1))
    return Moments(moments.samples + added, moments.mean + share * shift, variance)


def initial_observation_moments(ppo: PPO) -> tuple[Moments, ...]:
    channels = ppo.task.observations.channels if ppo.normalize_observations else ()
    return tuple(no_moments(channel.feature_shape) for channel in channels)


def standardize(features: Any, moments: tuple[Moments, ...]) -> Any:
    """`features` is a pytree of [T, B, ...]."""
    if not moments:
        return features
    leaves, structure = jax.tree.flatten(features)
    standardized = [
        _limited(leaf - seen.mean[None, None], seen.variance[None, None])
        for leaf, seen in zip(leaves, moments, strict=True)
    ]
    return jax.tree.unflatten(structure, standardized)


def track_observations(ppo: PPO, learner: Learner, rollout: Rollout) -> Learner:
    if not ppo.normalize_observations:
        return learner
    features = jax.tree.leaves(ppo.task.observations.features(rollout.observation))
    moments = tuple(map(merge, learner.weights.observation_moments, features))
    return learner.replace(weights=learner.weights._replace(observation_moments=moments))


def track_returns(ppo: PPO, learner: Learner, rollout: Rollout) -> Learner:
    if not ppo.normalize_rewards:
        return learner
    return learner.replace(return_moments=merge(learner.return_moments, rollout.discounted_return))


def scale_rewards(ppo: PPO, learner: Learner, reward: Array) -> Array:
    """Divide by the spread of the discounted return. Taking a mean off would change the task."""
    return _limited(reward, learner.return_moments.variance) if ppo.normalize_rewards else reward


def _limited(values: Array, variance: Array) -> Array:
    return jnp.clip(values * jax.lax.rsqrt(variance + EPSILON), -LIMIT, LIMIT)
