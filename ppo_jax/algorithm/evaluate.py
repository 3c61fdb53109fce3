"""Scores a policy on whole episodes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ppo_jax.algorithm.acting import weights_of
from ppo_jax.algorithm.entry import entry_point
from ppo_jax.algorithm.records import Actors, Evaluation, TrainState, Weights
from ppo_jax.algorithm.rollout import act, draw, initial_actors
from ppo_jax.config.ppo import PPO
from ppo_jax.envs.adapter import NO_TIME_LIMIT
from ppo_jax.envs.task import Chance
from ppo_jax.speed.batching import run_by_run
from ppo_jax.speed.keys import EVALUATION_STREAM, stream

# Ends an episode that its environment never would; a longer time limit of its own holds.
MAX_EPISODE_STEPS = 100_000


class Playing(NamedTuple):
    actors: Actors
    steps: Array  # []
    ended: Array  # [episodes]
    returns: Array  # [episodes]
    lengths: Array  # [episodes]


def evaluate(ppo: PPO, state: TrainState | Weights, key: Array) -> Evaluation:
    """Play `eval_episodes` episodes with sampled actions, and as many with the likeliest.

    Args:
        ppo: The run's settings, with the environment to play in.
        state: A training state, or the weights alone.
        key: The run's own key gives the episodes that a sweep scores it on.

    Returns:
        The mean returns and the mean length.
    """
    return play_episodes(ppo, weights_of(state), key)[0]


@jax.jit
@entry_point
@run_by_run
def play_episodes(ppo: PPO, weights: Weights, key: Array) -> tuple[Evaluation, Array]:
    """Also gives how many episodes never ended, and were cut off."""
    key = stream(key, EVALUATION_STREAM)
    # In turn, so that each stops with its own last episode.
    ends = jax.lax.map(lambda greedy: _play(ppo, weights, key, greedy), jnp.arange(2))
    returns, lengths = ends[0].mean(1), ends[1].mean(1, dtype=jnp.float32)
    return Evaluation(returns[0], lengths[0], returns[1]), (~ends[2]).sum()


def _play(ppo: PPO, weights: Weights, key: Array, greedy: Array) -> tuple[Array, Array, Array]:
    """[episodes] Returns, lengths and whether each ended. `greedy` is 0 or 1.

    Each environment counts for its first episode alone, so short episodes weigh no more than long.
    """
    episodes = ppo.eval_episodes
    limit = getattr(ppo.task.params, "max_steps_in_episode", NO_TIME_LIMIT)
    limit = jnp.maximum(jnp.where(limit == NO_TIME_LIMIT, 0, limit), MAX_EPISODE_STEPS)
    reset_key, play_key = jax.random.split(key)

    def env_keys(key: Array) -> Array:
        return jax.random.split(key, (2, episodes))[greedy]

    def play(now: Playing) -> Playing:
        key = jax.random.fold_in(play_key, now.steps)
        chance = Chance.of(env_keys(jax.random.split(key)[1]))
        draws = draw(ppo, key, (episodes,))._replace(chance=chance)
        actors, _ = act(ppo, weights, now.actors, draws, greedy == 1, training=False)
        return Playing(
            actors=actors,
            steps=now.steps + 1,
            ended=now.ended | actors.starts,
            returns=jnp.where(now.ended, now.returns, actors.episode_return),
            lengths=now.lengths + ~now.ended,
        )

    actors = initial_actors(ppo, env_keys(reset_key))
    start = Playing(
        actors, jnp.int32(0), ~actors.starts, actors.episode_return, actors.episode_length
    )
    end = jax.lax.while_loop(lambda now: ~now.ended.all() & (now.steps < limit), play, start)
    return end.returns, end.lengths, end.ended
