"""The `loss` setting: how the policy is pushed towards advantageous actions."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from ppo_jax.algorithm.records import PolicyTerms
from ppo_jax.settings.declare import setting
from ppo_jax.settings.part import Part


class Loss(Part):
    """Subclass this and write `__call__`. The value loss and entropy bonus are added for you."""

    uses_clip_eps: ClassVar[bool] = True

    def __call__(self, terms: PolicyTerms) -> Array:
        """[L, S] The loss of each sample."""
        raise NotImplementedError


class Clipped(Loss):
    """PPO: -min(ratio A, clip(ratio, 1 - eps, 1 + eps) A)"""

    def __call__(self, terms: PolicyTerms) -> Array:
        clipped = jnp.clip(terms.ratio, 1 - terms.clip_eps, 1 + terms.clip_eps)
        return -jnp.minimum(terms.ratio * terms.advantage, clipped * terms.advantage)


class A2C(Loss):
    """The plain policy gradient: -log pi(a) A"""

    uses_clip_eps = False

    def __call__(self, terms: PolicyTerms) -> Array:
        return -terms.log_prob * terms.advantage


class KLPenalty(Loss):
    """PPO with a penalty in place of the clip: -ratio A + c_kl KL(old || new)"""

    uses_clip_eps = False

    c_kl: float = setting(1.0, "Weight of the KL penalty.", at_least=0)

    def __call__(self, terms: PolicyTerms) -> Array:
        divergence = terms.old_policy.kl_divergence(terms.policy)
        return -terms.ratio * terms.advantage + self.c_kl * divergence


LOSSES = {"clipped": Clipped, "a2c": A2C, "kl_penalty": KLPenalty}
