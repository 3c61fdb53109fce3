"""The only code that steps an environment."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ppo_jax.envs.actions import Actions
from ppo_jax.envs.observations import Observations, Packed
from ppo_jax.settings.part import Part, traced


class Step(NamedTuple):
    """After either flag, `state` and `observation` already belong to the next episode."""

    state: Any
    observation: Packed
    reward: jax.Array  # []
    terminated: jax.Array  # [] nothing follows
    truncated: jax.Array  # [] cut off by the time limit, and not terminated
    final_observation: Packed  # where the step led, before any reset


class Task(Part):
    """A gymnax environment with its parameters, behind one regular interface."""

    env: Any
    params: Any = traced()
    observations: Observations
    actions: Actions

    def reset(self, key: jax.Array) -> tuple[Any, Packed]:
        observation, state = self.env.reset(key, self.params)
        return jax.tree.map(_strongly_typed, state), self.observations.pack(observation)

    def step(self, key: jax.Array, state: Any, sample: jax.Array) -> Step:
        """Take the action that `sample`, a draw from the policy, stands for."""
        outputs = self.env.step(key, state, self.actions.for_env(sample), self.params)
        observation, next_state, reward, *flags, info = outputs
        ended = jnp.any(jnp.array([jnp.reshape(flag, ()) for flag in flags], bool))
        terminated = ended
        if reports_time_limits(outputs):
            terminated = jnp.asarray(flags[0] if len(flags) == 2 else info["terminated"], bool)
        return Step(
            state=jax.tree.map(_strongly_typed, next_state, state),
            observation=self.observations.pack(observation),
            reward=jnp.reshape(reward, ()).astype(jnp.float32),
            terminated=terminated.reshape(()),
            truncated=ended & ~terminated.reshape(()),
            final_observation=self.observations.pack(info.get("final_observation", observation)),
        )


def reports_time_limits(step_outputs: tuple[Any, ...]) -> bool:
    """Whether a step tells a time limit from an end, and shows the state that was cut off."""
    info = step_outputs[-1]
    return "final_observation" in info and (len(step_outputs) == 6 or "terminated" in info)


def _strongly_typed(leaf: Any, like: Any = None) -> jax.Array:
    """Many environments return weak types from reset, which would cost a second compilation."""
    return jnp.asarray(leaf, dtype=jnp.asarray(leaf if like is None else like).dtype)
