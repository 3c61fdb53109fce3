"""The `loss` setting: how the policy and the value are pushed towards what was found."""

from abc import abstractmethod
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from ppo_jax.parts.records import Terms
from ppo_jax.settings.declare import setting
from ppo_jax.settings.part import Part


class Loss(Part):
    """Subclass this and write `__call__`. The value loss and the bonus are added for you."""

    uses_clip_eps: ClassVar[bool] = True

    @abstractmethod
    def __call__(self, terms: Terms) -> Array:
        """[N] The policy's loss on each sample."""

    def value_loss(self, terms: Terms) -> Array:
        """[N] What `c_value` multiplies: half the squared error, unless you override it."""
        error = jnp.square(terms.value - terms.target)
        if terms.clip_value:
            change = jnp.clip(terms.value - terms.old_value, -terms.clip_eps, terms.clip_eps)
            error = jnp.maximum(error, jnp.square(terms.old_value + change - terms.target))
        return error / 2


class Clipped(Loss):
    """PPO: -min(ratio A, clip(ratio, 1 - eps, 1 + eps) A)"""

    def __call__(self, terms: Terms) -> Array:
        clipped = jnp.clip(terms.ratio, 1 - terms.clip_eps, 1 + terms.clip_eps)
        return -jnp.minimum(terms.ratio * terms.advantage, clipped * terms.advantage)


class A2C(Loss):
    """The plain policy gradient: -log pi(a) A"""

    uses_clip_eps = False

    def __call__(self, terms: Terms) -> Array:
        return -terms.log_prob * terms.advantage


class KLPenalty(Loss):
    """PPO with a penalty in place of the clip: -ratio A + c_kl KL(old || new)"""

    uses_clip_eps = False

    c_kl: float = setting(1.0, "Weight of the KL penalty.", at_least=0)

    def __call__(self, terms: Terms) -> Array:
        divergence = terms.old_policy.kl_divergence(terms.policy)
        return -terms.ratio * terms.advantage + self.c_kl * divergence


BUILT_IN_LOSSES = {"clipped": Clipped, "a2c": A2C, "kl_penalty": KLPenalty}
