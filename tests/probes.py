"""Environments so small that the right answer is known."""

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces


@struct.dataclass
class State(environment.EnvState):
    cue: jax.Array


@struct.dataclass
class Params(environment.EnvParams):
    max_steps_in_episode: int = 1000
    length: int = 1
    reward: float = 1.0
    unread: float = 0.0


class Steady(environment.Environment):
    """The same observation and reward at every step. Terminates after `length` steps."""

    @property
    def default_params(self):
        return Params()

    def reset_env(self, key, params):
        state = State(time=0, cue=jax.random.bernoulli(key).astype(jnp.int32))
        return self.see(state), state

    def step_env(self, key, state, action, params):
        reward = params.reward * self.pay(state, action)
        state = state.replace(time=state.time + 1)
        return self.see(state), state, reward, state.time >= params.length, {}

    def see(self, state):
        return jnp.ones(1)

    def pay(self, state, action):
        return 1.0

    def action_space(self, params):
        return spaces.Discrete(2)

    def observation_space(self, params):
        return spaces.Box(0, 1, (1,))


class Bandit(Steady):
    def pay(self, state, action):
        return action == 0


class Clock(Steady):
    def see(self, state):
        return jnp.array([state.time], jnp.float32)


class Fork(Steady):
    """Action 0 leads to a state with four actions, and action 1 to one with a single action."""

    def step_env(self, key, state, action, params):
        state = State(time=state.time + 1, cue=action)
        return self.see(state), state, 0.0, state.time >= 2, {}

    def see(self, state):
        place = jnp.where(state.time == 0, 0, 1 + state.cue)
        legal = jnp.arange(4) < jnp.array([2, 4, 1])[place]
        return {"place": jax.nn.one_hot(place, 3), "action_mask": legal}

    def action_space(self, params):
        return spaces.Discrete(4)


class Echo(Steady):
    """Pays the action that it was given."""

    def pay(self, state, action):
        return action[0]

    def action_space(self, params):
        return spaces.Box(-2.0, 2.0, (1,))


class Cued(Steady):
    """Pays 1 for the action that a picture asks for. Its observation is a dict of all kinds."""

    def __init__(self, actions: str = "discrete"):
        self.actions = actions

    def see(self, state):
        seen = {
            "picture": jnp.zeros((4, 4), jnp.uint8).at[3 * state.cue, 1].set(255),
            "index": jnp.int32(2),
        }
        if self.actions == "masked":
            seen["action_mask"] = jnp.array([True, True, False])
        return seen

    def pay(self, state, action):
        if self.actions == "continuous":
            return 1 - jnp.abs(action - (state.cue - 0.5)).mean()
        if self.actions == "multi":
            return (action[0] == state.cue) & (action[1] == 2 * state.cue)
        return (action == state.cue) + 5 * (action == 2)

    def action_space(self, params):
        return {
            "discrete": spaces.Discrete(2),
            "masked": spaces.Discrete(3),
            "multi": spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)]),
            "continuous": spaces.Box(-1.0, 1.0, (2,)),
        }[self.actions]

    def observation_space(self, params):
        picture = spaces.Box(0, 255, (4, 4), jnp.uint8)
        return spaces.Dict({"picture": picture, "index": spaces.Discrete(3)})


class FarFromZero(Steady):
    def see(self, state):
        return jnp.array([100.0 + state.cue])

    def pay(self, state, action):
        return action == state.cue


class FiveValues:
    """The step of gymnax 0.x, Craftax and Navix, with a random key in its state as they have."""

    default_params = Params()

    def reset(self, key, params):
        return jnp.ones(1), {"time": 0, "key": key}

    def step(self, key, state, action, params):
        done = state["time"] + 1 >= 3
        state = {"time": jnp.where(done, 0, state["time"] + 1), "key": key}
        return jnp.ones(1), state, (action == 0) * 1.0, done, {}

    action_space = Steady.action_space
    observation_space = Steady.observation_space
