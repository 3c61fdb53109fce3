"""Starts a run's extensions, and gives each its turn after an update."""

import jax
import jax.numpy as jnp
from jax import Array

from ppo_jax.algorithm.networks import no_memory
from ppo_jax.algorithm.records import Batch, ExtensionState, Inputs, Learner, Stage, Weights
from ppo_jax.algorithm.update import initial_optimizer
from ppo_jax.algorithm.views import experience_of, with_own_key
from ppo_jax.config.ppo import PPO
from ppo_jax.parts.records import Experience, Update
from ppo_jax.settings.contract import Caller, strongly_typed, with_usable_keys


def initial_extensions(ppo: PPO, weights: Weights, key: Array) -> tuple[ExtensionState, ...]:
    states = []
    for index, extension in enumerate(ppo.extension):
        example = _blank_experience(ppo, weights, jax.random.fold_in(key, index))
        params = strongly_typed(with_usable_keys(extension.init_params, with_own_key(example, 0)))
        state = strongly_typed(with_usable_keys(extension.init_state, with_own_key(example, 1)))
        optimizer = initial_optimizer(ppo, params, type(extension).__name__)
        states.append(ExtensionState(params, optimizer, state))
    return tuple(states)


def after_update(ppo: PPO, learner: Learner, experience: Experience, call: Caller) -> Learner:
    """In order, each on the Update that the one before left."""
    params, optimizer, states = learner.weights.params, learner.optimizer, []
    for index, (extension, own) in enumerate(zip(ppo.extension, learner.extensions, strict=True)):
        before = Update(own.params, own.state, params, optimizer)
        seen = with_own_key(experience, 2 + len(ppo.extension) + index)
        after = call(extension, "after_update", before, seen, like=before)
        params, optimizer = after.network_params, after.optimizer_state
        states.append(own._replace(params=after.params, state=after.state))
    weights = learner.weights._replace(params=params)
    return learner.replace(weights=weights, optimizer=optimizer, extensions=tuple(states))


def _blank_experience(ppo: PPO, weights: Weights, key: Array) -> Experience:
    shape, sample = (ppo.rollout_length, ppo.num_envs), ppo.task.actions.blank_sample()
    zeros, observation = jnp.zeros(shape, jnp.float32), ppo.task.observations.blank(*shape)
    batch = Batch(*[zeros] * len(Batch._fields))._replace(  # type: ignore[arg-type]
        inputs=Inputs(observation, zeros > 0, no_memory(ppo, 1, ppo.num_envs)),
        next_observation=observation,
        sample=jnp.broadcast_to(sample, shape + sample.shape),
        terminated=zeros > 0,
    )
    stage = Stage(zeros[0, 0], zeros[0, 0], zeros[0, 0], key)
    return experience_of(ppo, weights, batch, zeros, zeros > 0, stage)
