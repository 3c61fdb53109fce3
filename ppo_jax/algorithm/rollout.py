"""Acts in the environments."""

import jax
import jax.numpy as jnp
from jax import Array

from ppo_jax.algorithm.policy import no_memory, policy_now
from ppo_jax.algorithm.records import Actors, Memory, Rollout, Weights
from ppo_jax.config.ppo import PPO


def initial_actors(ppo: PPO, keys: Array) -> Actors:
    """One environment for each of `keys` [B]."""
    env_state, observation = jax.vmap(ppo.task.reset)(keys)
    memory = no_memory(ppo, len(keys))
    zeros = jnp.zeros(len(keys), jnp.float32)
    return Actors(
        env_state=env_state,
        observation=observation,
        starts=jnp.ones(len(keys), bool),
        memory=Memory(memory, memory),
        episode_return=zeros,
        episode_length=zeros.astype(jnp.int32),
        discounted_return=zeros,
    )


def collect(ppo: PPO, weights: Weights, actors: Actors, key: Array) -> tuple[Actors, Rollout]:
    """Take `rollout_length` steps in every environment.

    Only the actor runs in the loop. Values come afterwards, and random numbers before, in bulk.
    """
    action_key, env_key = jax.random.split(key)
    shape = (ppo.rollout_length, ppo.num_envs)
    drawn_ahead = ppo.task.actions.noise(action_key, shape), jax.random.split(env_key, shape)
    after, rollout = jax.lax.scan(lambda now, x: act(ppo, weights, now, *x), actors, drawn_ahead)
    return after, rollout._replace(memory=actors.memory)


def act(
    ppo: PPO, weights: Weights, actors: Actors, noise: Array, env_keys: Array
) -> tuple[Actors, Rollout]:
    """One step in every environment, and its row of the rollout."""
    policy, memory = policy_now(
        ppo, weights, actors.observation, actors.memory.actor, actors.starts
    )
    sample = ppo.task.actions.sample(policy, noise)
    step = jax.vmap(ppo.task.step)(env_keys, actors.env_state, sample)

    def so_far(total: Array) -> Array:
        return jnp.where(actors.starts, 0, total)

    after = Actors(
        env_state=step.state,
        observation=step.observation,
        starts=step.terminated | step.truncated,
        memory=actors.memory._replace(actor=memory),
        episode_return=so_far(actors.episode_return) + step.reward,
        episode_length=so_far(actors.episode_length) + 1,
        discounted_return=ppo.gamma * so_far(actors.discounted_return) + step.reward,
    )
    return after, Rollout(
        observation=actors.observation,
        starts=actors.starts,
        memory=actors.memory,
        policy=policy,
        sample=sample,
        reward=step.reward,
        terminated=step.terminated,
        truncated=step.truncated,
        final_observation=step.final_observation,
        episode_return=after.episode_return,
        episode_length=after.episode_length,
        discounted_return=after.discounted_return,
    )
