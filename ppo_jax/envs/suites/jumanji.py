"""Jumanji. One policy moves all agents of a task, for the sum of their rewards."""

import copy
import inspect
from collections.abc import Iterable
from typing import Any

import jax
import jumanji
import numpy as np
from gymnasium import spaces
from jax import Array

from ppo_jax.envs.actions import JointDiscrete
from ppo_jax.envs.adapter import NO_TIME_LIMIT
from ppo_jax.envs.suites.adapter import Move, SuiteAdapter, scalar_defaults
from ppo_jax.speed.keys import any_key


class Adapter(SuiteAdapter):
    limit_option = "time_limit"

    def __init__(self, task: str, **options: Any) -> None:
        self.env = jumanji.make(task, **options)
        self.time_limit = getattr(self.env, "time_limit", self.time_limit)
        # Its tasks show their clock, and pay nothing after it has run out.
        self.bootstrap_timeouts = not hasattr(self.env, "time_limit")
        self._endless = copy.copy(self.env)
        self._endless.time_limit = NO_TIME_LIMIT

    @staticmethod
    def tasks() -> Iterable[str]:
        return jumanji.registered_environments()

    @staticmethod
    def options(task: str) -> dict[str, Any]:
        env = jumanji.make(task)
        names = {*scalar_defaults(type(env))} | {"time_limit"} & {
            *inspect.signature(type(env)).parameters
        }
        values = {name: getattr(env, name, None) for name in sorted(names)}
        return {k: v if isinstance(v, int | float | str) else None for k, v in values.items()}

    def action_space(self, params: Any) -> Any:
        spec = self.env.action_spec
        mask = getattr(jax.eval_shape(self.begin, any_key())[1], "action_mask", None)
        low, high = (np.broadcast_to(bound, spec.shape) for bound in (spec.minimum, spec.maximum))
        if mask is None or spec.shape == ():
            return spaces.Box(low, high, spec.shape, spec.dtype)
        if mask.shape == tuple(high + 1):  # it allows combinations, and not each entry's values
            return JointDiscrete(mask.shape)
        return spaces.MultiDiscrete(np.full(spec.shape, mask.shape[-1]))

    def begin(self, key: Array) -> tuple[Any, Any]:
        state, timestep = self.env.reset(key)
        return state, timestep.observation

    def move(self, key: Array, state: Any, action: Array) -> Move:
        action = action.astype(self.env.action_spec.dtype)
        # Jumanji calls most time limits terminations. The compiler drops what these two share.
        _, without_limit = self._endless.step(state, action)
        terminated = without_limit.last() & (without_limit.discount.max() == 0)
        state, step = self.env.step(state, action)
        return Move(
            state, step.observation, step.reward.sum(), terminated, step.last(), step.extras
        )
