"""One-step environments whose spaces and ends are easy to misread."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from gymnasium import spaces as gym
from gymnax.environments import environment, spaces
from gymnax.wrappers.purerl import GymnaxWrapper


class OneStep(environment.Environment):
    default_params = environment.EnvParams(max_steps_in_episode=100)
    actions = spaces.Discrete(2)

    def action_space(self, params=None):
        return self.actions

    def observation_space(self, params=None):
        return spaces.Box(0, 1, (1,))

    def see(self):
        return jnp.ones(1)

    def reset_env(self, key, params):
        return self.see(), environment.EnvState(jnp.int32(0))

    def step_env(self, key, state, action, params):
        return self.see(), state, jnp.float32(self.pay(action)), True, {}

    def pay(self, action):
        return 0


class Shifted(OneStep):
    actions = gym.Discrete(3, start=-1)

    def pay(self, action):
        return action == -1


class Bits(OneStep):
    actions = gym.MultiBinary(4)

    def pay(self, action):
        return jnp.sum(action)


@struct.dataclass
class DialParams(environment.EnvParams):
    max_steps_in_episode: int = 100
    low: float = 5.0
    high: float = 35.0
    best: float = 0.5  # of the way from low to high


class Dial(OneStep):
    default_params = DialParams()

    def action_space(self, params):
        return spaces.Box(params.low, params.high, (1,))

    def step_env(self, key, state, action, params):
        share = (action[0] - params.low) / (params.high - params.low)
        return self.see(), state, -3 * jnp.abs(share - params.best), True, {}


class Seen(NamedTuple):
    place: jax.Array
    action_mask: jax.Array


@struct.dataclass
class SeenAsDataclass:
    place: jax.Array
    action_mask: jax.Array


def masked(container):
    class Masked(OneStep):
        def see(self):
            return container(place=jnp.ones(1), action_mask=jnp.array([True, False]))

        def pay(self, action):
            return action

    return Masked


@struct.dataclass
class InheritedLimit(environment.EnvParams):
    pass


class OldStyle(OneStep):
    """As under gymnax 0.x, step_env alone ends an episode."""

    default_params = InheritedLimit()

    def step_env(self, key, state, action, params):
        return self.see(), state.replace(time=state.time + 1), 1.0, state.time + 1 >= 10, {}


class WithIsTerminal(OldStyle):
    default_params = environment.EnvParams(max_steps_in_episode=5)  # which 0.x left to the class

    def is_terminal(self, state, params):
        return state.time >= 2 * params.max_steps_in_episode

    def step_env(self, key, state, action, params):
        state = state.replace(time=state.time + 1)
        info = {"discount": self.discount(state, params)}
        return self.see(), state, 1.0, self.is_terminal(state, params), info


class WithoutClock(OldStyle):
    def reset_env(self, key, params):
        return self.see(), {"timestep": 0}

    def step_env(self, key, state, action, params):
        return self.see(), {"timestep": state["timestep"] + 1}, 1.0, state["timestep"] >= 9, {}


class FiveValueWrapper(GymnaxWrapper):
    def step(self, key, state, action, params=None):
        observation, state, reward, done, info = self._env.step(key, state, action, params)
        return observation, state, reward, done, info


class Endless(OldStyle):
    def reset_env(self, key, params):
        return self.see(), {}

    def step_env(self, key, state, action, params):
        return self.see(), state, 1.0, False, {}
