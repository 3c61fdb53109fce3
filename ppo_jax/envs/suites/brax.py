"""Brax. Its own AutoResetWrapper would return to one first state for ever, so it is left out."""

from collections.abc import Iterable
from typing import Any

from brax import envs
from gymnax.environments import spaces
from jax import Array

from ppo_jax.envs.suites.adapter import Move, SuiteAdapter, scalar_defaults

# Brax has no public list of its tasks.
CLASSES = envs._envs


class Adapter(SuiteAdapter):
    time_limit = 1000

    def __init__(self, task: str, **options: Any) -> None:
        self.env = envs.get_environment(task, **options)

    @staticmethod
    def tasks() -> Iterable[str]:
        return CLASSES.keys() - {"fast"}  # that one is for Brax's own tests

    @staticmethod
    def options(task: str) -> dict[str, Any]:
        return scalar_defaults(CLASSES[task])

    def action_space(self, params: Any) -> spaces.Box:
        return spaces.Box(-1.0, 1.0, (self.env.action_size,))

    def begin(self, key: Array) -> tuple[Any, Any]:
        state = self.env.reset(key)
        return state, state.obs

    def move(self, key: Array, state: Any, action: Array) -> Move:
        state = self.env.step(state, action)
        return Move(state, state.obs, state.reward, state.done, info=state.metrics)
