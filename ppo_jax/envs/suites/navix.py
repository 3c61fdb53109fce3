"""Navix, a MiniGrid in JAX."""

from collections.abc import Iterable
from typing import Any

import navix
from gymnax.environments import spaces
from jax import Array
from navix.environments.environment import StepType

from ppo_jax.envs.suites.adapter import Move, SuiteAdapter
from ppo_jax.errors import InputError

VIEWS = [x + side for x in ("symbolic", "categorical", "rgb") for side in ("", "_first_person")]


class Adapter(SuiteAdapter):
    limit_option = "max_steps"

    def __init__(self, task: str, observation: str = "symbolic", **options: Any) -> None:
        if observation not in VIEWS:
            raise InputError(f"env.observation must be one of {', '.join(VIEWS)}.")
        view = getattr(navix.observations, observation)
        self.env = navix.make(task, observation_fn=view).replace(**options)
        self.time_limit, self._is_drawn = self.env.max_steps, observation.startswith("rgb")

    @staticmethod
    def tasks() -> Iterable[str]:
        return navix.registry()

    @staticmethod
    def options(task: str) -> dict[str, Any]:
        return {"observation": "symbolic", "max_steps": navix.make(task).max_steps}

    def action_space(self, params: Any) -> spaces.Discrete:
        return spaces.Discrete(len(self.env.action_set))

    def observation_space(self, params: Any) -> Any:
        return spaces.Box(0, 255, self.env.observation_space.shape) if self._is_drawn else None

    def begin(self, key: Array) -> tuple[Any, Any]:
        step = self.env.reset(key)
        if not self._is_drawn:  # the picture of the empty grid is most of the state
            step = step.replace(state=step.state.replace(cache=None))
        return step, step.observation

    def move(self, key: Array, state: Any, action: Array) -> Move:
        # The public `step` also computes a reset, for the step after an episode's last.
        step = self.env._step(state, action)
        terminated, truncated = (
            step.step_type == x for x in (StepType.TERMINATION, StepType.TRUNCATION)
        )
        return Move(step, step.observation, step.reward, terminated, truncated)
