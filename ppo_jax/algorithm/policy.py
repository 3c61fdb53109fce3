"""Runs the networks on observations."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ppo_jax.algorithm import normalize
from ppo_jax.algorithm.actor_critic import ActorCritic
from ppo_jax.algorithm.records import Memory, TrainState, Weights
from ppo_jax.config.ppo import PPO
from ppo_jax.envs.observations import Packed
from ppo_jax.speed.batching import on_cpu
from ppo_jax.speed.sparse import OnesAt, find_ones


def initial_weights(ppo: PPO, key: Array) -> Weights:
    observations = ppo.task.observations
    blank, starts = observations.blank(1, 1), jnp.ones((1, 1), bool)
    memory = Memory(no_memory(ppo, 1), no_memory(ppo, 1))
    variables = _networks(ppo).init(key, observations.features(blank), None, memory, starts)
    return Weights(variables["params"], normalize.initial_observation_moments(ppo))


def no_memory(ppo: PPO, *batch: int) -> Array:
    return jnp.zeros((*batch, ppo.network.memory_size), jnp.float32)


def policy_now(
    ppo: PPO, weights: Weights, observation: Packed, memory: Array, starts: Array
) -> tuple[Array, Array]:
    """The policy [B, P] and the actor's next memory [B, M] at observations [B, ...]."""
    observation = jax.tree.map(lambda leaf: leaf[None], observation)
    mask = ppo.task.observations.mask(observation)
    policy, memories = _apply(ppo, weights, "act", observation, mask, memory, starts[None])
    return policy[0], memories[0]


def values(
    ppo: PPO, weights: Weights, observation: Packed, memory: Array, starts: Array
) -> tuple[Array, Array]:
    """Values [T, B] and the critic's memory after each step [T, B, M]."""
    return _apply(ppo, weights, "value", observation, memory, starts)


def policy_and_values(
    ppo: PPO, weights: Weights, observation: Packed, memory: Memory, starts: Array
) -> tuple[Array, Array]:
    """The policy [T, B, P] and values [T, B] at observations [T, B, ...]."""
    mask = ppo.task.observations.mask(observation)
    return _apply(ppo, weights, "__call__", observation, mask, memory, starts)


def for_learning(ppo: PPO, observation: Packed) -> Any:
    """Observations [T, B, ...] in the form that the networks read fastest."""
    most = ppo.task.observations.most_ones
    if most and ppo.network.reads_sparse and not ppo.normalize_observations and on_cpu():
        return (find_ones(observation[0], most),)
    return observation


def matmul_precision() -> str:
    return jax.config.jax_default_matmul_precision or "float32"  # type: ignore[attr-defined]


@partial(jax.jit, static_argnames="greedy")
def select_action(
    ppo: PPO,
    state: TrainState | Weights,
    obs: Any,
    key: Array,
    memory: Array | None = None,
    greedy: bool = False,
) -> tuple[Any, Array, Array]:
    """An action for one observation or a batch, its log-probability, and the policy's entropy.

    The action is ready for the environment. A continuous one is clipped to its bounds, and the
    log-probability is that of the draw before clipping.

    Without `memory` (see `remember`), a recurrent network takes `obs` to begin an episode.
    """
    actions = ppo.task.actions
    policy, _ = _read(ppo, state, obs, memory)
    noise = actions.noise(key, policy.shape[:-1])
    sample = actions.sample(policy, jnp.zeros_like(noise) if greedy else noise)
    distribution = actions.distribution(policy)
    return actions.for_env(sample), distribution.log_prob(sample), distribution.entropy()


@jax.jit
def remember(ppo: PPO, state: TrainState | Weights, obs: Any, memory: Array | None = None) -> Array:
    """The memory [..., M] to pass with the observation that follows `obs`."""
    return _read(ppo, state, obs, memory)[1]


def weights_of(state: TrainState | Weights) -> Weights:
    return state if isinstance(state, Weights) else state.learner.weights


def _read(
    ppo: PPO, state: TrainState | Weights, obs: Any, memory: Array | None
) -> tuple[Array, Array]:
    """`policy_now` for the environment's own observations, with any leading axes."""
    packed = ppo.task.observations.pack(obs)
    batch = packed[0].shape[:-1]
    starts = jnp.zeros(batch, bool).ravel()
    memory = no_memory(ppo, *batch) if memory is None else memory
    packed, memory = jax.tree.map(lambda x: x.reshape(starts.size, x.shape[-1]), (packed, memory))
    outputs = policy_now(ppo, weights_of(state), packed, memory, starts)
    return jax.tree.map(lambda x: x.reshape(batch + x.shape[1:]), outputs)


def _networks(ppo: PPO) -> ActorCritic:
    return ActorCritic(ppo.network, ppo.task.actions)


def _apply(ppo: PPO, weights: Weights, method: str, observation: Packed, *rest: Any) -> Any:
    if isinstance(observation[0], OnesAt):
        features = observation[0]
    else:
        features = ppo.task.observations.features(observation)
        features = normalize.standardize(features, weights.observation_moments)
    # Left to itself, a GPU would multiply with 10 bits of precision.
    with jax.default_matmul_precision(matmul_precision()):
        return _networks(ppo).apply({"params": weights.params}, features, *rest, method=method)
