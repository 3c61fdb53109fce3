"""MuJoCo Playground, on MuJoCo's JAX implementation. Its robots download their models."""

from collections.abc import Iterable, Mapping
from typing import Any

from gymnax.environments import spaces
from jax import Array
from mujoco_playground import registry

from ppo_jax.envs.suites.adapter import Move, SuiteAdapter

# Playground's own wrappers read these. Here they are env.max_steps_in_episode and a wrapper.
OF_ITS_WRAPPERS = ("episode_length", "action_repeat")


class Adapter(SuiteAdapter):
    def __init__(self, task: str, **options: Any) -> None:
        self.env = registry.load(task, config_overrides={"impl": "jax", **options})
        self.time_limit = registry.get_default_config(task).episode_length

    @staticmethod
    def tasks() -> Iterable[str]:
        return registry.ALL_ENVS

    @staticmethod
    def options(task: str) -> dict[str, Any]:
        config = registry.get_default_config(task).items()
        scalars = {name: value for name, value in config if isinstance(value, int | float | str)}
        return {k: v for k, v in scalars.items() if k not in OF_ITS_WRAPPERS} | {"impl": "jax"}

    def action_space(self, params: Any) -> spaces.Box:
        return spaces.Box(-1.0, 1.0, (self.env.action_size,))

    def begin(self, key: Array) -> tuple[Any, Any]:
        state = self.env.reset(key)
        return state, _for_the_policy(state.obs)

    def move(self, key: Array, state: Any, action: Array) -> Move:
        state = self.env.step(state, action)
        return Move(state, _for_the_policy(state.obs), state.reward, state.done, info=state.metrics)


def _for_the_policy(observation: Any) -> Any:
    """A robot's `privileged_state` holds what a real one could not sense."""
    if not isinstance(observation, Mapping):
        return observation
    return {name: value for name, value in observation.items() if name != "privileged_state"}
