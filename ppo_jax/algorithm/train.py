"""The training loop."""

from functools import partial

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from ppo_jax.algorithm import normalize
from ppo_jax.algorithm.advantages import with_advantages
from ppo_jax.algorithm.metrics import measure
from ppo_jax.algorithm.policy import initial_weights
from ppo_jax.algorithm.records import Actors, Learner, Metrics, Rollout, TrainState
from ppo_jax.algorithm.rollout import collect, initial_actors
from ppo_jax.algorithm.update import optimizer, update
from ppo_jax.config.ppo import PPO
from ppo_jax.speed.batching import run_by_run
from ppo_jax.speed.keys import INIT_STREAM, stream


@jax.jit
@run_by_run
def init(ppo: PPO, key: jax.Array) -> TrainState:
    """The state before the first update. All of a run's randomness comes from `key`."""
    weights_key, env_key = jax.random.split(stream(key, INIT_STREAM))
    weights = initial_weights(ppo, weights_key)
    learner = Learner(
        weights=weights,
        optimizer=optimizer(ppo).init(ravel_pytree(weights.params)[0]),
        entropy_rule=ppo.entropy.init(ppo.c_entropy),
        return_moments=normalize.no_moments(()),
    )
    actors = initial_actors(ppo, jax.random.split(env_key, ppo.num_envs))
    return TrainState(learner, actors, key, jnp.int32(0), jnp.bool(0))


@partial(jax.jit, static_argnames="num_updates")
def train(ppo: PPO, state: TrainState, num_updates: int) -> tuple[TrainState, Metrics]:
    """Advance by `num_updates`. Each metric has a leading axis of that length."""
    return jax.lax.scan(lambda state, _: step(ppo, state), state, length=num_updates)


def step(ppo: PPO, state: TrainState) -> tuple[TrainState, Metrics]:
    """Collect one rollout, then learn from it."""
    rollout_key, update_key = jax.random.split(stream(state.key, state.updates))
    actors, rollout = collect(ppo, state.learner.weights, state.actors, rollout_key)
    progress = jnp.minimum(state.updates / ppo.total_updates, 1.0)
    learner, memory, metrics = learn(ppo, state.learner, actors, rollout, progress, update_key)
    actors = actors.replace(memory=actors.memory._replace(critic=memory))
    diverged = state.diverged | metrics.diverged
    state = TrainState(learner, actors, state.key, state.updates + 1, diverged)
    return state, metrics.replace(diverged=diverged)


@run_by_run
def learn(
    ppo: PPO,
    learner: Learner,
    actors: Actors,
    rollout: Rollout,
    progress: jax.Array,
    key: jax.Array,
) -> tuple[Learner, jax.Array, Metrics]:
    """One PPO update, and the critic's memory [B, M]. `progress` runs from 0 to 1."""
    c_entropy = ppo.entropy.coefficient(ppo.c_entropy, progress, learner.entropy_rule)
    learning_rate = ppo.learning_rate * (1 - progress if ppo.anneal_lr else jnp.float32(1))

    learner = normalize.track_returns(ppo, learner, rollout)
    memory, batch = with_advantages(ppo, learner, actors, rollout, c_entropy)
    learner, losses, steps = update(
        ppo, learner, batch, rollout.memory, c_entropy, learning_rate, key
    )
    # Only now, so that acting and learning saw the same observations.
    learner = normalize.track_observations(ppo, learner, rollout)

    level = ppo.task.actions.entropy_level(rollout.policy)
    learner = learner.replace(entropy_rule=ppo.entropy.update(learner.entropy_rule, level))
    metrics = measure(ppo, learner, rollout, batch, losses, steps, c_entropy, learning_rate)
    return learner, memory, metrics
