"""Acts in the environments. The critic has no part in this."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from ppo_jax.agent.agent import Agent
from ppo_jax.agent.forward import layer_keys, no_memory
from ppo_jax.agent.policy import action_noise
from ppo_jax.algorithm.records import Actors, Draws, Inputs, Rollout, Weights
from ppo_jax.config.ppo import PPO


def initial_actors(ppo: PPO, keys: Array) -> Actors:
    """One environment for each of `keys` [B]."""
    zeros = jnp.zeros(len(keys), jnp.float32)
    return Actors(
        task_state=ppo.task.reset_all(keys),
        starts=jnp.ones(len(keys), bool),
        memory=no_memory(ppo, len(keys)),
        episode_return=zeros,
        episode_length=zeros.astype(jnp.int32),
        discounted_return=zeros,
    )


def collect(ppo: PPO, weights: Weights, actors: Actors, key: Array) -> tuple[Actors, Rollout]:
    """Take `rollout_length` steps in every environment."""
    draws = draw(ppo, key, (ppo.rollout_length, ppo.num_envs))
    after, rollout = ppo.task.scan(partial(act, ppo, weights), actors, draws)  # as jax.lax.scan
    # With its first memory and the same keys, a network can later replay the whole rollout.
    first_memory = jax.tree.map(lambda leaf: leaf[None], actors.memory)
    inputs = rollout.inputs._replace(memory=first_memory, layer_keys=draws.layer_keys)
    return after, rollout._replace(inputs=inputs)


def draw(ppo: PPO, key: Array, shape: tuple[int, ...]) -> Draws:
    action_key, env_key, layer_key = jax.random.split(key, 3)
    return Draws(
        action_noise(ppo, action_key, shape),
        ppo.task.env_keys(jax.random.split(env_key, shape)),
        layer_keys(ppo, layer_key, shape),
    )


def act(
    ppo: PPO,
    weights: Weights,
    actors: Actors,
    draws: Draws,
    greedy: Array | bool = False,
    training: bool = True,
) -> tuple[Actors, Rollout]:
    """One step in every environment, and its row [B] of the rollout.

    Outside `training`, dropout is off and no environment begins a second episode.
    """
    inputs = Inputs(actors.task_state.observation, actors.starts, actors.memory)
    # `outputs` are the logits, or a Gaussian's parameters. Log-probabilities come from them later.
    action, outputs, memory = Agent(ppo, weights).act(inputs, draws, greedy, dropout=training)
    task_state, outcome = ppo.task.step_all(
        draws.env_keys, actors.task_state, action, restart=training
    )

    def so_far(total: Array) -> Array:
        return jnp.where(actors.starts, 0, total)

    # The score is the environment's own reward, and is reported. Wrappers may change the reward.
    after = Actors(
        task_state=task_state,
        starts=outcome.ended,
        memory=actors.memory._replace(actor=memory),
        episode_return=so_far(actors.episode_return) + outcome.score,
        episode_length=so_far(actors.episode_length) + 1,
        discounted_return=ppo.gamma * so_far(actors.discounted_return) + outcome.reward,
    )
    return after, Rollout(
        inputs=inputs,
        outputs=outputs,
        action=action,
        outcome=outcome,
        episode_return=after.episode_return,
        episode_length=after.episode_length,
        discounted_return=after.discounted_return,
    )
