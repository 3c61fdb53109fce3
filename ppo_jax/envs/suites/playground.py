"""MuJoCo Playground, on MuJoCo's JAX implementation. Its robots download their models."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import jax
from gymnax.environments import spaces
from jax import Array
from mujoco_playground import registry

from ppo_jax.envs.suites.adapter import Move, SuiteAdapter
from ppo_jax.errors import InputError


class Adapter(SuiteAdapter):
    def __init__(self, task: str, **options: Any) -> None:
        self.env = registry.load(task, config_overrides={"impl": "jax", **options})
        config = registry.get_default_config(task)
        # Playground leaves these two to its wrappers, whose episodes count the repeats.
        self._repeats = options.get("action_repeat", config.action_repeat)
        if self._repeats < 1:
            raise InputError("env.action_repeat must be at least 1.")
        self.time_limit = math.ceil(config.episode_length / self._repeats)

    @staticmethod
    def tasks() -> Iterable[str]:
        return registry.ALL_ENVS

    @staticmethod
    def options(task: str) -> dict[str, Any]:
        config = registry.get_default_config(task).items()
        scalars = {name: value for name, value in config if isinstance(value, int | float | str)}
        return {k: v for k, v in scalars.items() if k != "episode_length"} | {"impl": "jax"}

    def action_space(self, params: Any) -> spaces.Box:
        return spaces.Box(-1.0, 1.0, (self.env.action_size,))

    def begin(self, key: Array) -> tuple[Any, Any]:
        state = self.env.reset(key)
        return state, _for_the_policy(state.obs)

    def move(self, key: Array, state: Any, action: Array) -> Move:
        def again(state: Any, _: None) -> tuple[Any, Array]:
            state = self.env.step(state, action)
            return state, state.reward

        state, rewards = jax.lax.scan(again, state, length=self._repeats)
        observation = _for_the_policy(state.obs)
        return Move(state, observation, rewards.sum(), state.done, info=state.metrics)


def _for_the_policy(observation: Any) -> Any:
    """A robot's `privileged_state` holds what a real one could not sense."""
    if not isinstance(observation, Mapping):
        return observation
    return {name: value for name, value in observation.items() if name != "privileged_state"}
