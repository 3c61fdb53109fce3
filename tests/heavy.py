"""An environment whose state is far larger than its observation."""

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces

SIDE = 256


@struct.dataclass
class State(environment.EnvState):
    world: jax.Array


class World(environment.Environment):
    num_actions = 3

    @property
    def default_params(self):
        return environment.EnvParams(max_steps_in_episode=50)

    def reset_env(self, key, params):
        state = State(time=0, world=jnp.full((SIDE, SIDE), jax.random.uniform(key)))
        return state.world[0, :6], state

    def step_env(self, key, state, action, params):
        state = State(time=state.time + 1, world=jnp.roll(state.world, 1, 0).at[action].add(1))
        return state.world[0, :6], state, state.world[1, 1] % 1, False, {}

    def action_space(self, params=None):
        return spaces.Discrete(3)

    def observation_space(self, params):
        return spaces.Box(0, 100, (6,))
