"""XLand-MiniGrid. Its observations are codes, which networks get one-hot."""

from collections.abc import Iterable
from typing import Any

import xminigrid
from gymnax.environments import spaces
from jax import Array
from xminigrid.core.constants import NUM_COLORS, NUM_TILES

from ppo_jax.envs.observations import Categories
from ppo_jax.envs.suites.adapter import Move, SuiteAdapter


class Adapter(SuiteAdapter):
    limit_option = "max_steps"

    def __init__(
        self, task: str, benchmark: str = "trivial-1m", ruleset: int = 0, **options: Any
    ) -> None:
        self.env, self._params = xminigrid.make(task, **options)
        self.time_limit = self._params.max_steps or self.time_limit
        if hasattr(self._params, "ruleset"):  # without one there is no goal; this downloads it
            rules = xminigrid.load_benchmark(benchmark).get_ruleset(ruleset)
            self._params = self._params.replace(ruleset=rules)

    @staticmethod
    def tasks() -> Iterable[str]:
        return xminigrid.registered_environments()

    @staticmethod
    def options(task: str) -> dict[str, Any]:
        params = xminigrid.make(task)[1]
        rules = {"benchmark": "trivial-1m", "ruleset": 0} if hasattr(params, "ruleset") else {}
        return {"view_size": params.view_size, "max_steps": params.max_steps, **rules}

    def action_space(self, params: Any) -> spaces.Discrete:
        return spaces.Discrete(self.env.num_actions(self._params))

    def observation_space(self, params: Any) -> Categories:
        return Categories(max(NUM_TILES, NUM_COLORS))

    def begin(self, key: Array) -> tuple[Any, Any]:
        step = self.env.reset(self._params, key)
        return step, step.observation

    def move(self, key: Array, state: Any, action: Array) -> Move:
        step = self.env.step(self._params, state, action)
        return Move(step, step.observation, step.reward, step.discount == 0, step.last())
