"""The `advantage` setting: how much better each action was than expected."""

from abc import abstractmethod

import chex
import jax.numpy as jnp
from jax import Array

from ppo_jax.parts.records import Experience
from ppo_jax.settings.part import Part
from ppo_jax.speed.loops import scan


class Advantage(Part):
    """Subclass this and write `__call__`."""

    @abstractmethod
    def __call__(self, experience: Experience) -> tuple[Array, Array]:
        """The advantages [T, B], and the targets [T, B] for the value."""


class GAE(Advantage):
    """Generalised advantage estimates.

    delta_t = r_t + gamma V(s') (1 - terminated_t) - V(s_t)
    A_t     = delta_t + gamma lambda A_{t+1} (1 - ended_t)
    """

    def __call__(self, experience: Experience) -> tuple[Array, Array]:
        later = jnp.where(experience.terminated, 0.0, experience.next_value)
        delta = experience.reward + experience.gamma * later - experience.value
        ended = experience.terminated | experience.truncated
        decay = jnp.where(ended, 0.0, experience.gamma * experience.gae_lambda)
        advantage = discounted_sum(delta, decay)
        return advantage, advantage + experience.value


def discounted_sum(values: Array, decay: Array) -> Array:
    """x_t = values_t + decay_t x_{t+1}, from the last step backwards. All are [T, ...]."""
    chex.assert_equal_shape([values, decay])

    def backwards(later: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        total = (now[0] + now[1] * later).astype(values.dtype)
        return total, total

    return scan(backwards, jnp.zeros_like(values[0]), (values, decay), copies=16, reverse=True)[1]


BUILT_IN_ADVANTAGES = {"gae": GAE}
