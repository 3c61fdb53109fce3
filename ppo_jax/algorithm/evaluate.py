"""Scores a policy on whole episodes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ppo_jax.algorithm.config import PPO
from ppo_jax.algorithm.policy import weights_of
from ppo_jax.algorithm.records import Actors, Evaluation, TrainState, Weights
from ppo_jax.algorithm.rollout import act, initial_actors
from ppo_jax.speed.keys import EVALUATION_STREAM, stream

# Ends an episode that its environment never would; a longer time limit of its own holds.
MAX_EPISODE_STEPS = 100_000


class Playing(NamedTuple):
    actors: Actors
    steps: Array  # []
    ended: Array  # [episodes]
    returns: Array  # [episodes]
    lengths: Array  # [episodes]


@jax.jit
def evaluate(ppo: PPO, state: TrainState | Weights, key: Array) -> Evaluation:
    """Play `eval_episodes` episodes with sampled actions, and as many with the likeliest.

    Each environment counts for its first episode alone, so short episodes weigh no more than long.
    """
    episodes = 2 * ppo.eval_episodes
    is_sampled = jnp.arange(episodes) < ppo.eval_episodes
    limit = jnp.maximum(getattr(ppo.task.params, "max_steps_in_episode", 0), MAX_EPISODE_STEPS)
    reset_key, play_key = jax.random.split(stream(key, EVALUATION_STREAM))

    def play(now: Playing) -> Playing:
        action_key, env_key = jax.random.split(jax.random.fold_in(play_key, now.steps))
        noise = ppo.task.actions.noise(action_key, (episodes,)) * is_sampled[:, None]
        env_keys = jax.random.split(env_key, episodes)
        actors, _ = act(ppo, weights_of(state), now.actors, noise, env_keys)
        return Playing(
            actors=actors,
            steps=now.steps + 1,
            ended=now.ended | actors.starts,
            returns=jnp.where(now.ended, now.returns, actors.episode_return),
            lengths=now.lengths + ~now.ended,
        )

    actors = initial_actors(ppo.replace(num_envs=episodes), reset_key)
    start = Playing(
        actors, jnp.int32(0), ~actors.starts, actors.episode_return, actors.episode_length
    )
    end = jax.lax.while_loop(lambda now: ~now.ended.all() & (now.steps < limit), play, start)
    return Evaluation(
        eval_return=end.returns.mean(where=is_sampled),
        eval_length=end.lengths.mean(where=is_sampled, dtype=jnp.float32),
        greedy_return=end.returns.mean(where=~is_sampled),
    )
