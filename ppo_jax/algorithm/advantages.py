"""How much better each action was than expected."""

import jax
import jax.numpy as jnp
from jax import Array

from ppo_jax.algorithm import normalize
from ppo_jax.algorithm.policy import for_learning, values
from ppo_jax.algorithm.records import Actors, Batch, Learner, Rollout, Weights
from ppo_jax.config.ppo import PPO
from ppo_jax.envs.observations import Packed


def gae(
    reward: Array,
    value: Array,
    next_value: Array,
    terminated: Array,
    truncated: Array,
    gamma: Array | float,
    gae_lambda: Array | float,
) -> Array:
    """Generalised advantage estimates. All arrays are [T, ...].

        delta_t = r_t + gamma V(s') (1 - terminated_t) - V(s_t)
        A_t     = delta_t + gamma lambda A_{t+1} (1 - ended_t)

    `next_value` is V(s'), of the state that the step led to before any reset.
    """
    delta = reward + gamma * jnp.where(terminated, 0.0, next_value) - value
    decay = jnp.where(terminated | truncated, 0.0, gamma * gae_lambda)

    def backwards(later: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        advantage = now[0] + now[1] * later
        return advantage, advantage

    return jax.lax.scan(backwards, jnp.zeros_like(delta[0]), (delta, decay), reverse=True)[1]


def with_advantages(
    ppo: PPO, learner: Learner, actors: Actors, rollout: Rollout, c_entropy: Array
) -> tuple[Array, Batch]:
    """Run the critic over a rollout. Also gives its memory [B, M] for the next one."""
    weights, observation = learner.weights, for_learning(ppo, rollout.observation)
    value, memories = values(ppo, weights, observation, rollout.memory.critic, rollout.starts)
    last_value = _value_now(ppo, weights, actors.observation, memories[-1])
    next_value = jnp.concatenate([value[1:], last_value[None]])
    if ppo.bootstrap_timeouts:
        next_value = _with_cut_off_values(ppo, weights, rollout, memories, next_value)
    terminated = rollout.terminated if ppo.bootstrap_timeouts else rollout.ended

    log_prob = ppo.task.actions.distribution(rollout.policy).log_prob(rollout.sample)
    reward = normalize.scale_rewards(ppo, learner, rollout.reward)
    if ppo.entropy_in == "reward":
        reward = reward - c_entropy * log_prob  # its mean over actions is c times the entropy
    advantage = gae(
        reward, value, next_value, terminated, rollout.truncated, ppo.gamma, ppo.gae_lambda
    )
    batch = Batch(
        observation=observation,
        starts=rollout.starts,
        policy=rollout.policy,
        sample=rollout.sample,
        log_prob=log_prob,
        value=value,
        advantage=advantage,
        target=advantage + value,
    )
    return memories[-1], batch


def _value_now(ppo: PPO, weights: Weights, observation: Packed, memory: Array) -> Array:
    """[B] Values of observations [B, ...] that continue an episode."""
    one_step = jax.tree.map(lambda leaf: leaf[None], observation)
    return values(ppo, weights, one_step, memory, jnp.zeros((1, ppo.num_envs), bool))[0][0]


def _with_cut_off_values(
    ppo: PPO, weights: Weights, rollout: Rollout, memories: Array, next_value: Array
) -> Array:
    """Put the value of the final observation into `next_value` [T, B] wherever time ran out.

    Time limits are rare, so each round values just the first one left in every environment.
    """
    envs, times = jnp.arange(ppo.num_envs), jnp.arange(ppo.rollout_length)[:, None]

    def value_first(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        left, next_value = carry
        first = left.argmax(0)
        final = jax.tree.map(lambda x: x[first, envs], (rollout.final_observation, memories))
        valued = left & (times == first[None])
        return left & ~valued, jnp.where(valued, _value_now(ppo, weights, *final)[None], next_value)

    return jax.lax.while_loop(lambda c: c[0].any(), value_first, (rollout.truncated, next_value))[1]
