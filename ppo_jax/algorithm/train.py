"""The training loop."""

from functools import partial

import jax
import jax.numpy as jnp
import optax
from jax import Array

from ppo_jax.algorithm import extending, normalize
from ppo_jax.algorithm.advantages import with_advantages
from ppo_jax.algorithm.entry import entry_point
from ppo_jax.algorithm.metrics import entropy_level, measure, with_weights_checked
from ppo_jax.algorithm.networks import initial_weights
from ppo_jax.algorithm.policy import policy_at
from ppo_jax.algorithm.records import Actors, Learner, Metrics, Rollout, Stage, TrainState, Weights
from ppo_jax.algorithm.rollout import collect, initial_actors
from ppo_jax.algorithm.update import initial_optimizer, update
from ppo_jax.config.ppo import PPO
from ppo_jax.parts.moments import Moments
from ppo_jax.settings.contract import SCALAR, Caller, strongly_typed
from ppo_jax.speed.batching import run_by_run
from ppo_jax.speed.keys import INIT_STREAM, stream


@jax.jit
@entry_point
@run_by_run
def init(ppo: PPO, key: Array, weights: Weights | None = None) -> TrainState:
    """The state before the first update.

    Args:
        ppo: The run's settings.
        key: All of the run's randomness comes from it. A sweep's seed N is `jax.random.key(N)`.
        weights: A policy to start from, such as `load_policy(...).weights`.

    Returns:
        The state for `step` and `train`.
    """
    weights_key, env_key, extension_key = jax.random.split(stream(key, INIT_STREAM), 3)
    diverged = jnp.bool(0) if weights is None else ~jnp.isfinite(optax.tree.norm(weights.params))
    weights = initial_weights(ppo, weights_key) if weights is None else weights
    learner = Learner(
        weights=weights,
        optimizer=initial_optimizer(ppo, weights.params),
        entropy_rule=ppo.entropy.init(ppo.c_entropy),
        return_moments=Moments.none(),
        extensions=extending.initial_extensions(ppo, weights, extension_key),
        largest_reward=normalize.initial_largest_reward(ppo),
    )
    actors = initial_actors(ppo, jax.random.split(env_key, ppo.num_envs))
    return TrainState(strongly_typed(learner), actors, key, jnp.int32(0), diverged)


@partial(jax.jit, static_argnames="num_updates")
def train(ppo: PPO, state: TrainState, num_updates: int) -> tuple[TrainState, Metrics]:
    """Make several updates.

    Args:
        ppo: The run's settings. Schedules follow its `total_steps`.
        state: From `init`, `step` or an earlier `train`.
        num_updates: How many. Each number compiles its own program.

    Returns:
        The next state, and metrics whose arrays have a leading axis of `num_updates`.
    """
    return jax.lax.scan(lambda state, _: step(ppo, state), state, length=num_updates)


@jax.jit
@entry_point
def step(ppo: PPO, state: TrainState) -> tuple[TrainState, Metrics]:
    """Make one update: collect a rollout, then learn from it.

    Args:
        ppo: The run's settings.
        state: From `init`, `train` or an earlier `step`.

    Returns:
        The next state, and the update's metrics.
    """
    rollout_key, update_key = jax.random.split(stream(state.key, state.updates))
    actors, rollout = collect(ppo, state.learner.weights, state.actors, rollout_key)
    progress = jnp.minimum(state.updates / ppo.total_updates, 1.0).astype(jnp.float32)
    learner, memory, metrics = learn(ppo, state.learner, actors, rollout, progress, update_key)
    actors = actors.replace(memory=actors.memory._replace(critic=memory))
    diverged = state.diverged | metrics.diverged
    state = TrainState(learner, actors, state.key, state.updates + 1, diverged)
    return state, metrics.replace(diverged=diverged)


@run_by_run
def learn(
    ppo: PPO, learner: Learner, actors: Actors, rollout: Rollout, progress: Array, key: Array
) -> tuple[Learner, Array, Metrics]:
    """Learn from one rollout. Also gives the critic's next memory [B, M]."""
    call, rule_state = Caller(), learner.entropy_rule
    c_entropy = call(ppo.entropy, "coefficient", ppo.c_entropy, progress, rule_state, like=SCALAR)
    learning_rate = ppo.learning_rate * call(ppo.anneal_lr, "__call__", progress, like=SCALAR)
    stage = Stage(progress, c_entropy, learning_rate, key)

    learner = normalize.track_returns(ppo, learner, rollout)
    batch, experience, memory = with_advantages(ppo, learner, actors, rollout, stage, call)
    learner, steps, count = update(ppo, learner, batch, stage, call)
    learner = extending.after_update(ppo, learner, experience, call)
    # Only now, so that acting and learning saw the same observations.
    learner = normalize.track_observations(ppo, learner, rollout)

    policy = policy_at(ppo, rollout.outputs, rollout.inputs.observation)
    level = entropy_level(ppo, policy)
    rule_state = call(ppo.entropy, "update", rule_state, level, like=rule_state)
    learner = learner.replace(entropy_rule=rule_state)
    metrics = measure(ppo, rollout, batch, policy, stage, steps, count, call.metrics)
    return learner, memory, with_weights_checked(metrics, learner.weights)
