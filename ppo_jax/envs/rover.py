"""A task that was built to show why the entropy bonus exists."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces

FORWARD, REVERSE, LEFT, RIGHT = range(4)
TURNING_ROOM = 2  # cells between the rover and the rock that a change of lane needs


@struct.dataclass
class RoverState(environment.EnvState):
    position: jax.Array
    furthest: jax.Array
    in_side_lane: jax.Array
    met_rock: jax.Array


@struct.dataclass
class RoverParams(environment.EnvParams):
    max_steps_in_episode: int = 80
    length: int = 60
    rock: int = 30


class MarsRover(environment.Environment):
    """Drive along a track, for +1 at each new cell.

    Only driving forward ever pays, so a policy without an entropy bonus forgets the other actions.
    Then it meets a rock, which it can pass only by backing up and turning left into a side lane.
    The lane opens once the rock has been met. Stopping at the rock scores 29, and the end 60.
    """

    action_names = ("forward", "reverse", "left", "right")

    @property
    def default_params(self) -> RoverParams:
        return RoverParams()

    def reset_env(self, key: jax.Array, params: RoverParams) -> tuple[jax.Array, RoverState]:
        zero, no = jnp.int32(0), jnp.bool(False)
        state = RoverState(time=zero, position=zero, furthest=zero, in_side_lane=no, met_rock=no)
        return self.get_obs(state, params), state

    def step_env(
        self, key: jax.Array, state: Any, action: jax.Array, params: RoverParams
    ) -> tuple[jax.Array, RoverState, jax.Array, jax.Array, dict[str, Any]]:
        wanted = jnp.maximum(state.position + (action == FORWARD) - (action == REVERSE), 0)
        blocked = (wanted == params.rock) & ~state.in_side_lane
        position = jnp.where(blocked, state.position, wanted)
        can_turn = state.met_rock & (position <= params.rock - TURNING_ROOM)
        turns = can_turn & ((action == LEFT) | (action == RIGHT))
        reward = (position > state.furthest).astype(jnp.float32)
        state = state.replace(
            time=state.time + 1,
            position=position,
            furthest=jnp.maximum(state.furthest, position),
            in_side_lane=jnp.where(turns, action == LEFT, state.in_side_lane),
            met_rock=state.met_rock | blocked,
        )
        return self.get_obs(state, params), state, reward, position >= params.length, {}

    def get_obs(self, state: RoverState, params: Any = None, key: Any = None) -> jax.Array:
        """[3] Position as a share of the track, lane, and whether the rock was met."""
        seen = [state.position / params.length, state.in_side_lane, state.met_rock]
        return jnp.array(seen, jnp.float32)

    @property
    def num_actions(self) -> int:
        return len(self.action_names)

    def action_space(self, params: RoverParams | None = None) -> spaces.Discrete:
        return spaces.Discrete(self.num_actions)

    def observation_space(self, params: RoverParams) -> spaces.Box:
        return spaces.Box(0.0, 1.0, (3,))
