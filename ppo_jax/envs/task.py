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
from ppo_jax.speed.precision import using_precision
from ppo_jax.speed.resets import pays_ahead, reset_where

PHYSICS = "float32"  # whatever the networks' precision
WRAPPER_STREAM = 2**31  # beyond any that an environment splits off the same key


class WrapperState(NamedTuple):
    own: Any
    last_observation: Any  # that it was given, if it has a `reward` that may read it


class Situation(NamedTuple):
    """Where an environment stands."""

    env_state: Any
    wrapper_states: tuple[WrapperState, ...]
    observation: Packed


class Chance(NamedTuple):
    """The randomness of steps in environments, with leading axes [B] or [T, B]."""

    step_keys: Array
    reset_keys: Array
    fresh: Situation | None = None  # what the reset keys give, if that is known already

    @classmethod
    def of(cls, keys: Array) -> Chance:
        halves = jax.vmap(jax.random.split)(keys.ravel())
        step_keys, reset_keys = jnp.unstack(halves, axis=1)
        return cls(step_keys.reshape(keys.shape), reset_keys.reshape(keys.shape))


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


class Sizes(NamedTuple):
    """Of one environment, read from shapes."""

    state_bytes: int = 0
    reset_cost: int = 0  # see speed/resets.py
    step_operations: int = 0


class Task(Part):
    """An environment with its parameters and wrappers, as the agent meets it."""

    adapter: Adapter
    params: Any = traced()
    wrappers: tuple[Wrapper, ...] = ()
    env_observations: Observations  # inside the wrappers
    observations: Observations
    actions: Actions
    sizes: Sizes = Sizes()

    @property
    def env(self) -> Any:
        return self.adapter.env

    @property
    def changes_observations(self) -> bool:
        return any(x.overrides("observation") or x.overrides("step") for x in self.wrappers)

    def reset(self, key: Array) -> Situation:
        with using_precision(PHYSICS):
            return self._begin(key, *self.adapter.reset(key, self.params))

    def with_resets(self, chance: Chance) -> Chance:
        """For a whole rollout [T, B], where that is faster than resetting step by step."""
        if not pays_ahead(self.sizes.reset_cost, self.sizes.state_bytes):
            return chance
        return chance._replace(fresh=jax.vmap(jax.vmap(self.reset))(chance.reset_keys))

    def step_all(
        self, chance: Chance, situations: Situation, samples: Array, restart: bool = True
    ) -> tuple[Situation, Outcome]:
        """One step in each of B environments, with the actions that `samples` stand for.

        One whose episode ends begins the next, or without `restart` stays where it was.
        """
        step_keys, reset_keys, ahead = chance
        with using_precision(PHYSICS):
            after, outcome, fresh = over_envs(self._advance)(step_keys, situations, samples)
        fresh = ahead if fresh is None else fresh
        if fresh is None and restart:
            cost, reset = self.sizes.reset_cost, Task.reset
            return reset_where(outcome.ended, reset, cost, self, reset_keys, after), outcome
        instead = fresh if restart else situations
        return jax.tree.map(partial(jax.vmap(jnp.where), outcome.ended), instead, after), outcome

    def step(self, key: Array, situation: Situation, sample: Array) -> tuple[Situation, Outcome]:
        """`step_all` for one environment."""
        keys, *given = jax.tree.map(lambda leaf: leaf[None], (key, situation, sample))
        return jax.tree.map(lambda leaf: leaf[0], self.step_all(Chance.of(keys), *given))

    def translate(self, action: Any, down_to: int = 0) -> Any:
        """The agent's action as the environment gets it, or the wrapper at that place."""
        for wrapper in reversed(self.wrappers[down_to:]):
            action = wrapper.action(action)
        return action

    def observe(
        self, packed: Packed, states: tuple[WrapperState, ...] | None, key: Array
    ) -> tuple[Packed, tuple[WrapperState, ...]]:
        """The environment's observation as the agent sees it. Without states an episode begins."""
        features, states = self.wrap(self.env_observations.features(packed), states, key)
        return self._stored(features, packed), states

    def wrap(
        self, features: Any, states: tuple[WrapperState, ...] | None, key: Array
    ) -> tuple[Any, tuple[WrapperState, ...]]:
        after = []
        for place, wrapper in enumerate(self.wrappers):
            if states is None:
                action = self.translate(self.actions.for_env(self.actions.blank_sample()), place)
                own = strongly_typed(wrapper.init(features, action))
            else:
                own = states[place].own
            features, state = _show(wrapper, features, own, jax.random.fold_in(key, place))
            after.append(state)
        return features, tuple(after)

    def _stored(self, features: Any, env_observation: Packed) -> Packed:
        if not self.changes_observations:
            return env_observation
        return self.observations.pack(features, self.env_observations.mask(env_observation))

    def _begin(self, key: Array, env_state: Any, observation: Any) -> Situation:
        packed = self.env_observations.pack(observation)
        packed, wrapper_states = self.observe(packed, None, jax.random.fold_in(key, WRAPPER_STREAM))
        return Situation(strongly_typed(env_state), wrapper_states, packed)

    def _advance(
        self, key: Array, situation: Situation, sample: Array
    ) -> tuple[Situation, Outcome, Situation | None]:
        """Where a step led, and the next episode's start if the environment reset itself."""
        states = situation.env_state, situation.wrapper_states
        step = self._step_through(self.wrappers, key, states, self.actions.for_env(sample))
        seen = self._stored(step.observation, step.env_observation)
        truncated = step.truncated & ~step.terminated
        outcome = Outcome(
            step.reward, step.score, step.terminated, truncated, seen, step.info, step.metrics or {}
        )
        fresh = None
        # A wrapper may end an episode that the environment knows nothing of.
        if step.observation_after_reset is not None and not any(
            x.overrides("step") for x in self.wrappers
        ):
            fresh = self._begin(key, step.state[0], step.observation_after_reset)
        return Situation(step.state[0], step.state[1], seen), outcome, fresh

    def _step_through(
        self, wrappers: tuple[Wrapper, ...], key: Array, states: tuple[Any, Any], action: Any
    ) -> Step:
        """The Step's state is a pair like `states`: the environment's, and these wrappers'."""
        env_state, wrapper_states = states
        if not wrappers:
            step = self.adapter.step(key, env_state, action, self.params)
            packed = self.env_observations.pack(step.observation)
            return step._replace(
                state=(jax.tree.map_with_path(_typed_as, step.state, env_state), ()),
                observation=self.env_observations.features(packed),
                env_observation=packed,
            )
        wrapper, before = wrappers[-1], wrapper_states[-1]
        step_key, seeing_key = jax.random.split(key)
        inner, action = partial(self._step_through, wrappers[:-1]), wrapper.action(action)
        result = wrapper.step(inner, step_key, (env_state, wrapper_states[:-1]), action, before.own)
        step, own = check_like(wrapper, "step", result, (Step, before.own))
        call, ends = Caller(step.metrics or {}), (step.terminated, step.truncated)
        transition = Transition(
            before.last_observation, action, step.reward, step.observation, *ends
        )
        reward = call(wrapper, "reward", transition, like=SCALAR)
        observation, after = _show(wrapper, step.observation, own, seeing_key)
        state = step.state[0], (*step.state[1], after)
        return step._replace(
            state=state, observation=observation, reward=reward, metrics=call.metrics
        )


def _show(wrapper: Wrapper, given: Any, own: Any, key: Array) -> tuple[Any, WrapperState]:
    shown, own = check_like(
        wrapper, "observation", wrapper.observation(given, own, key), (..., own)
    )
    return shown, WrapperState(own, strongly_typed(given) if wrapper.overrides("reward") else ())


def _typed_as(path: Any, leaf: Any, like: Array) -> Array:
    given, kept = jnp.asarray(leaf).dtype, like.dtype
    loses_fractions = jnp.issubdtype(given, jnp.floating) and not jnp.issubdtype(kept, jnp.floating)
    if loses_fractions or (kept == jnp.bool and given != jnp.bool):
        raise InputError(
            f"The environment's state{jax.tree_util.keystr(path)} is {kept} after a reset but "
            f"{given} after a step. Give it the same type in both."
        )
    return jnp.asarray(leaf, kept)
