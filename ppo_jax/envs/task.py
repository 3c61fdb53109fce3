"""The only code that steps an environment."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ppo_jax.envs.actions import Actions
from ppo_jax.envs.adapter import Adapter, Step
from ppo_jax.envs.observations import Observations, Packed
from ppo_jax.envs.wrappers import Transition, Wrapper
from ppo_jax.errors import InputError
from ppo_jax.settings.contract import SCALAR, Caller, check_like, strongly_typed
from ppo_jax.settings.part import Part, traced
from ppo_jax.speed.batching import over_envs

WRAPPER_STREAM = 2**31  # beyond any that an environment splits off the same key


class Situation(NamedTuple):
    """Where an environment stands."""

    env_state: Any
    wrapper_states: tuple[Any, ...]
    observation: Packed


class Outcome(NamedTuple):
    """Of one step in one environment. All [] but the observation."""

    reward: Array  # to learn from
    score: Array  # the environment's own reward
    terminated: Array  # nothing follows
    truncated: Array  # cut off by the time limit, and not terminated
    final_observation: Packed  # where the step led, before any reset
    info: dict[str, Array]
    metrics: dict[str, Array]  # of the wrappers

    @property
    def ended(self) -> Array:
        return self.terminated | self.truncated


class Task(Part):
    """An environment with its parameters and wrappers, as the agent meets it."""

    adapter: Adapter
    params: Any = traced()
    wrappers: tuple[Wrapper, ...] = ()
    env_observations: Observations  # inside the wrappers
    observations: Observations
    actions: Actions

    @property
    def env(self) -> Any:
        return self.adapter.env

    @property
    def changes_observations(self) -> bool:
        return any(wrapper.definer("observation") is not Wrapper for wrapper in self.wrappers)

    def reset(self, key: Array) -> Situation:
        return self._begin(key, *self.adapter.reset(key, self.params))

    def step_all(
        self, keys: Array, situations: Situation, samples: Array
    ) -> tuple[Situation, Outcome]:
        """One step in each of B environments. Those whose episode ends begin the next."""
        return over_envs(self.step)(keys, situations, samples)

    def step(self, key: Array, situation: Situation, sample: Array) -> tuple[Situation, Outcome]:
        """Take the action that `sample`, a draw from the policy, stands for."""
        step_key, reset_key = jax.random.split(key)
        seeing_key = jax.random.fold_in(key, WRAPPER_STREAM)
        action = self.actions.for_env(sample)
        states = situation.env_state, situation.wrapper_states
        step = self._step_through(self.wrappers, step_key, states, self.translate(action))
        env_state, wrapper_states = step.state
        observation, wrapper_states = self.observe(step.observation, wrapper_states, seeing_key)
        outcome = self._outcome(situation.observation, action, step, observation)

        if step.observation_after_reset is None:
            fresh = self.reset(reset_key)
        else:
            fresh = self._begin(reset_key, env_state, step.observation_after_reset)
        going_on = Situation(env_state, wrapper_states, observation)
        return jax.tree.map(partial(jnp.where, step.ended), fresh, going_on), outcome

    def translate(self, action: Any) -> Any:
        """The agent's action as the environment gets it."""
        for wrapper in reversed(self.wrappers):
            action = wrapper.action(action)
        return action

    def observe(
        self, observation: Any, states: tuple[Any, ...] | None, key: Array
    ) -> tuple[Packed, tuple[Any, ...]]:
        """An observation as the agent sees it. Without the wrappers' states an episode begins."""
        return self.observe_packed(self.env_observations.pack(observation), states, key)

    def observe_packed(
        self, packed: Packed, states: tuple[Any, ...] | None, key: Array
    ) -> tuple[Packed, tuple[Any, ...]]:
        seen, states = self.wrap(self.env_observations.features(packed), states, key)
        if self.changes_observations:
            packed = self.observations.pack(seen, self.env_observations.mask(packed))
        return packed, states

    def wrap(
        self, features: Any, states: tuple[Any, ...] | None, key: Array
    ) -> tuple[Any, tuple[Any, ...]]:
        after = []
        for index, wrapper in enumerate(self.wrappers):
            if states is None:
                action = self.translate(self.actions.for_env(self.actions.blank_sample()))
                state = strongly_typed(wrapper.init(features, action))
            else:
                state = states[index]
            result = wrapper.observation(features, state, jax.random.fold_in(key, index))
            features, state = check_like(wrapper, "observation", result, (..., state))
            after.append(state)
        return features, tuple(after)

    def _begin(self, key: Array, env_state: Any, observation: Any) -> Situation:
        seeing_key = jax.random.fold_in(key, WRAPPER_STREAM)
        packed, wrapper_states = self.observe(observation, None, seeing_key)
        return Situation(strongly_typed(env_state), wrapper_states, packed)

    def _step_through(
        self, wrappers: tuple[Wrapper, ...], key: Array, states: tuple[Any, Any], action: Any
    ) -> Step:
        """The Step's state is a pair like `states`: the environment's, and these wrappers'."""
        env_state, wrapper_states = states
        if not wrappers:
            step = self.adapter.step(key, env_state, action, self.params)
            return step._replace(
                state=(jax.tree.map_with_path(_typed_as, step.state, env_state), ())
            )
        inner = partial(self._step_through, wrappers[:-1])
        own = wrapper_states[-1]
        result = wrappers[-1].step(inner, key, (env_state, wrapper_states[:-1]), action, own)
        step, own = check_like(wrappers[-1], "step", result, (Step, own))
        return step._replace(state=(step.state[0], (*step.state[1], own)))

    def _outcome(self, before: Packed, action: Any, step: Step, after: Packed) -> Outcome:
        call, reward, truncated = Caller(), step.reward, step.truncated & ~step.terminated
        for wrapper in self.wrappers:
            seen, led_to = map(self.observations.features, (before, after))
            transition = Transition(seen, action, reward, led_to, step.terminated, truncated)
            reward = call(wrapper, "reward", transition, like=SCALAR)
        return Outcome(
            reward, step.score, step.terminated, truncated, after, step.info, call.metrics
        )


def _typed_as(path: Any, leaf: Any, like: Array) -> Array:
    given, kept = jnp.asarray(leaf).dtype, like.dtype
    loses_fractions = jnp.issubdtype(given, jnp.floating) and not jnp.issubdtype(kept, jnp.floating)
    if loses_fractions or (kept == jnp.bool and given != jnp.bool):
        raise InputError(
            f"The environment's state{jax.tree_util.keystr(path)} is {kept} after a reset but "
            f"{given} after a step. Give it the same type in both."
        )
    return jnp.asarray(leaf, kept)
