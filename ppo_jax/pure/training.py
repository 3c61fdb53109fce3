"""The pure functions that train and score one run."""

from functools import partial

import jax
from jax import Array

from ppo_jax.algorithm import evaluate as evaluation
from ppo_jax.algorithm import train as loop
from ppo_jax.algorithm.records import Evaluation, Metrics, TrainState, Weights
from ppo_jax.config.ppo import PPO
from ppo_jax.errors import blaming
from ppo_jax.parts.bonuses import Shannon
from ppo_jax.pure.acting import weights_of
from ppo_jax.pure.columns import check_custom_names
from ppo_jax.pure.entry import entry_point
from ppo_jax.settings.contract import strongly_typed
from ppo_jax.speed.batching import run_by_run
from ppo_jax.speed.platforms import traced_for, tracing_for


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
    state = loop.init(ppo, key, weights)
    return state.replace(learner=strongly_typed(state.learner))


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
    state, metrics = loop.step(ppo, state)
    check_custom_names(ppo, metrics)
    return state, metrics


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


play_episodes = jax.jit(entry_point(run_by_run(evaluation.evaluate)))


def check_parts(ppo: PPO, has_users_code: bool) -> None:
    """Run every part on shapes alone, so that a fault shows before anything is written.

    Training then finds the trace in JAX's cache, so this costs next to nothing.
    """
    if not has_users_code and type(ppo.bonus) is Shannon:
        return  # built-in parts all fit together, but for a bonus that needs a closed form
    with blaming("A part fails in training."), tracing_for(traced_for()):
        state = init.eval_shape(ppo, jax.eval_shape(jax.random.PRNGKey, 0))
        step.eval_shape(ppo, state)
        play_episodes.eval_shape(ppo, state.learner.weights, state.key)
