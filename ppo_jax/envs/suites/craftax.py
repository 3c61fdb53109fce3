"""Craftax. Its achievements become `info` metrics, and results/crafter.py its score."""

import dataclasses
import importlib
from collections.abc import Iterable
from typing import Any

from craftax.craftax_env import make_craftax_env_from_name
from jax import Array

from ppo_jax.envs.adapter import NO_TIME_LIMIT
from ppo_jax.envs.suites.adapter import Move, SuiteAdapter


class Adapter(SuiteAdapter):
    limit_option = "max_timesteps"

    def __init__(self, task: str, **options: Any) -> None:
        self.env = make_craftax_env_from_name(task, auto_reset=False)
        self._params = self.env.default_params.replace(**options)
        self.time_limit = self._params.max_timesteps
        game = "craftax_classic" if "Classic" in task else "craftax"
        achievements = importlib.import_module(f"craftax.{game}.constants").Achievement
        self._achievements = {f"Achievements/{x.name.lower()}": x for x in achievements}

    @staticmethod
    def tasks() -> Iterable[str]:
        games, views = ("Craftax", "Craftax-Classic"), ("Symbolic", "Pixels")
        return [f"{game}-{view}-v1" for game in games for view in views]

    @staticmethod
    def options(task: str) -> dict[str, Any]:
        params = make_craftax_env_from_name(task, auto_reset=False).default_params
        return {k: v for k, v in dataclasses.asdict(params).items() if isinstance(v, int | float)}

    def action_space(self, params: Any) -> Any:
        return self.env.action_space(self._params)

    def begin(self, key: Array) -> tuple[Any, Any]:
        observation, state = self.env.reset(key, self._params)
        return state, observation

    def move(self, key: Array, state: Any, action: Array) -> Move:
        observation, state, reward, done, _ = self.env.step(key, state, action, self._params)
        terminated = self.env.is_terminal(state, self._params.replace(max_timesteps=NO_TIME_LIMIT))
        # Craftax's own info hides them unless it ended the episode itself.
        info = {k: 100.0 * state.achievements[x.value] for k, x in self._achievements.items()}
        return Move(state, observation, reward, terminated, done, info)
