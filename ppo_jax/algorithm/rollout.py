"""Acts in the environments."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ppo_jax.algorithm.networks import ACTOR, network_keys, no_memory, one_step, run_networks
from ppo_jax.algorithm.policy import choose, draw_noise
from ppo_jax.algorithm.records import Actors, Inputs, Rollout, Weights
from ppo_jax.config.ppo import PPO
from ppo_jax.envs.task import Chance
from ppo_jax.speed.batching import over_envs
from ppo_jax.speed.loops import affordable_copies, scan


class Draws(NamedTuple):
    """The randomness of steps, with leading axes [B] or [T, B]."""

    noise: Array
    chance: Chance
    network_keys: Array | None


def draw(ppo: PPO, key: Array, shape: tuple[int, ...]) -> Draws:
    action_key, env_key, network_key = jax.random.split(key, 3)
    return Draws(
        draw_noise(ppo, action_key, shape),
        Chance.of(jax.random.split(env_key, shape)),
        network_keys(ppo, network_key, shape),
    )


def initial_actors(ppo: PPO, keys: Array) -> Actors:
    """One environment for each of `keys` [B]."""
    zeros = jnp.zeros(len(keys), jnp.float32)
    return Actors(
        situation=over_envs(ppo.task.reset)(keys),
        starts=jnp.ones(len(keys), bool),
        memory=no_memory(ppo, len(keys)),
        episode_return=zeros,
        episode_length=zeros.astype(jnp.int32),
        discounted_return=zeros,
    )


def collect(ppo: PPO, weights: Weights, actors: Actors, key: Array) -> tuple[Actors, Rollout]:
    """Take `rollout_length` steps in every environment. The critic has no part in this."""
    draws = draw(ppo, key, (ppo.rollout_length, ppo.num_envs))
    draws = draws._replace(chance=ppo.task.with_resets(draws.chance))
    copies, small = affordable_copies(ppo.task.sizes.step_operations), 8 * ppo.num_envs
    after, rollout = scan(partial(act, ppo, weights), actors, draws, copies, small)
    memory = jax.tree.map(lambda leaf: leaf[None], actors.memory)
    inputs = rollout.inputs._replace(memory=memory, keys=draws.network_keys)
    return after, rollout._replace(inputs=inputs)


def act(
    ppo: PPO,
    weights: Weights,
    actors: Actors,
    draws: Draws,
    greedy: Any = False,
    training: bool = True,
) -> tuple[Actors, Rollout]:
    """One step in every environment, and its row of the rollout.

    Outside `training`, dropout is off and no environment begins a second episode.
    """
    observation = actors.situation.observation
    inputs = one_step(observation, actors.starts, actors.memory, draws.network_keys)
    actor = run_networks(ppo, weights, inputs, ACTOR, with_dropout=training).heads["actor"]
    sample = choose(ppo, actor.result[0], observation, draws.noise, greedy)
    situation, outcome = ppo.task.step_all(draws.chance, actors.situation, sample, training)

    def so_far(total: Array) -> Array:
        return jnp.where(actors.starts, 0, total)

    after = Actors(
        situation=situation,
        starts=outcome.ended,
        memory=actors.memory._replace(actor=actor.memories[0]),
        episode_return=so_far(actors.episode_return) + outcome.score,
        episode_length=so_far(actors.episode_length) + 1,
        discounted_return=ppo.gamma * so_far(actors.discounted_return) + outcome.reward,
    )
    return after, Rollout(
        inputs=Inputs(observation, actors.starts, actors.memory),
        outputs=actor.result[0],
        sample=sample,
        outcome=outcome,
        episode_return=after.episode_return,
        episode_length=after.episode_length,
        discounted_return=after.discounted_return,
    )
