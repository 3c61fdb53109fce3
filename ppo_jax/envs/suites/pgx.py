"""Pgx's games for one player. Its MinAtar has sticky actions and no time limit."""

from collections.abc import Iterable
from typing import Any

import pgx
from gymnax.environments import spaces
from jax import Array

from ppo_jax.envs.masks import MASK_KEY
from ppo_jax.envs.suites.adapter import Move, SuiteAdapter, scalar_defaults


class Adapter(SuiteAdapter):
    def __init__(self, task: str, **options: Any) -> None:
        self.env = type(pgx.make(task))(**options)
        self._has_mask = not task.startswith("minatar")  # there, every action is always legal

    @staticmethod
    def tasks() -> Iterable[str]:
        return [name for name in pgx.available_envs() if name.startswith(("minatar", "2048"))]

    @staticmethod
    def options(task: str) -> dict[str, Any]:
        return scalar_defaults(type(pgx.make(task)))

    def action_space(self, params: Any) -> spaces.Discrete:
        return spaces.Discrete(self.env.num_actions)

    def begin(self, key: Array) -> tuple[Any, Any]:
        state = self.env.init(key)
        return state, self._observation(state)

    def move(self, key: Array, state: Any, action: Array) -> Move:
        state = self.env.step(state, action, key)
        return Move(
            state, self._observation(state), state.rewards, state.terminated, state.truncated
        )

    def _observation(self, state: Any) -> Any:
        if not self._has_mask:
            return state.observation
        return {"board": state.observation, MASK_KEY: state.legal_action_mask}
