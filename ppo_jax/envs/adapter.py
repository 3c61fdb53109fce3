"""The one interface through which every environment is played."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from jax import Array


class Step(NamedTuple):
    """What one action did in one environment."""

    state: Any
    observation: Any  # where the step led, in the environment's own form
    reward: Array  # [] to learn from, which a wrapper may change
    score: Array  # [] the environment's own reward, which is what results report
    terminated: Array  # [] nothing follows
    truncated: Array  # [] cut off by a time limit
    info: dict[str, Array]  # scalars by name
    # From an environment that resets itself: the observation that goes with `state`, which after
    # an end already belongs to the next episode.
    observation_after_reset: Any = None

    @property
    def ended(self) -> Array:
        return self.terminated | self.truncated


class Adapter(ABC):
    """Pure functions of one environment. Everything that a sweep can trace is in `params`."""

    env: Any
    # Whether a step tells a time limit from an end, and shows the state that was cut off.
    tells_time_limits: bool = True

    @property
    def default_params(self) -> Any:
        return self.env.default_params

    @abstractmethod
    def reset(self, key: Array, params: Any) -> tuple[Any, Any]:
        """The first state of an episode and its observation."""

    @abstractmethod
    def step(self, key: Array, state: Any, action: Any, params: Any) -> Step:
        """Never resets, unless the environment cannot be kept from it."""

    def action_space(self, params: Any) -> Any:
        return self.env.action_space(params)

    def observation_space(self, params: Any) -> Any:
        return self.env.observation_space(params)
