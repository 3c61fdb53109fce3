"""Scores a policy on whole episodes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ppo_jax.algorithm.records import Actors, Evaluation, Weights
from ppo_jax.algorithm.rollout import act, draw, initial_actors
from ppo_jax.config.ppo import PPO
from ppo_jax.envs.adapter import NO_TIME_LIMIT
from ppo_jax.speed.keys import EVALUATION_STREAM, stream

# Ends an episode that its environment never would; a longer time limit of its own holds.
MAX_EPISODE_STEPS = 100_000


class Playing(NamedTuple):
    actors: Actors
    steps: Array  # []
    ended: Array  # [episodes]
    returns: Array  # [episodes]
    lengths: Array  # [episodes]


def evaluate(ppo: PPO, weights: Weights, key: Array) -> tuple[Evaluation, Array]:
    """The scores, and how many episodes were cut off because they never ended."""
    key = stream(key, EVALUATION_STREAM)
    # First with sampled actions and then with the likeliest, so each stops with its last episode.
    returns, lengths, ended = jax.lax.map(
        lambda greedy: play(ppo, weights, key, greedy), jnp.arange(2)
    )
    returns, lengths = returns.mean(1), lengths.mean(1, dtype=jnp.float32)
    scores = Evaluation(eval_return=returns[0], eval_length=lengths[0], greedy_return=returns[1])
    return scores, (~ended).sum()


def play(ppo: PPO, weights: Weights, key: Array, greedy: Array) -> tuple[Array, Array, Array]:
    """[episodes] Returns, lengths and whether each ended. `greedy` is 0 or 1.

    Each environment counts for its first episode alone, so short episodes weigh no more than long.
    """
    episodes = ppo.eval_episodes
    limit = getattr(ppo.task.params, "max_steps_in_episode", NO_TIME_LIMIT)
    limit = jnp.maximum(jnp.where(limit == NO_TIME_LIMIT, 0, limit), MAX_EPISODE_STEPS)
    reset_key, play_key = jax.random.split(key)

    def own_keys(key: Array) -> Array:
        """Greedy play meets other episodes than sampled play."""
        return jax.random.split(key, (2, episodes))[greedy]

    def step(now: Playing) -> Playing:
        key = jax.random.fold_in(play_key, now.steps)
        _, env_key = jax.random.split(key)  # the one that `draw` gives the environments
        env_keys = ppo.task.env_keys(own_keys(env_key))
        draws = draw(ppo, key, (episodes,))._replace(env_keys=env_keys)
        actors, _ = act(ppo, weights, now.actors, draws, greedy == 1, training=False)
        return Playing(
            actors=actors,
            steps=now.steps + 1,
            ended=now.ended | actors.starts,
            returns=jnp.where(now.ended, now.returns, actors.episode_return),
            lengths=now.lengths + ~now.ended,
        )

    actors = initial_actors(ppo, own_keys(reset_key))
    start = Playing(
        actors, jnp.int32(0), ~actors.starts, actors.episode_return, actors.episode_length
    )
    end = jax.lax.while_loop(lambda now: ~now.ended.all() & (now.steps < limit), step, start)
    return end.returns, end.lengths, end.ended
