"""The `bonus` setting: what `c_entropy` multiplies."""

import math
from abc import abstractmethod

import distrax
import jax
import jax.numpy as jnp
from jax import Array

from ppo_jax.errors import InputError
from ppo_jax.parts.records import Terms
from ppo_jax.settings.declare import setting
from ppo_jax.settings.part import Part

NEARLY_ONE = 1e-3  # closer than this, float32 cannot tell an order from Shannon's


class Bonus(Part):
    """Subclass this and write `__call__`."""

    @abstractmethod
    def __call__(self, terms: Terms) -> Array:
        """[N] The bonus of each sample. More is better."""

    def as_reward(self, terms: Terms) -> Array:
        """[N] The bonus under `entropy_in=reward`, before advantages and targets are known."""
        return self(terms)


class Shannon(Bonus):
    """-sum p ln p"""

    def __call__(self, terms: Terms) -> Array:
        return terms.policy.entropy()

    def as_reward(self, terms: Terms) -> Array:
        """Its mean is the entropy, and it credits the very action that was unlikely."""
        return -terms.log_prob


class Renyi(Bonus):
    """ln(sum p^q) / (1 - q)"""

    q: float = setting(2.0, "The entropy's order; 1 is Shannon's.", above=0)

    def __call__(self, terms: Terms) -> Array:
        is_shannon = jnp.abs(self.q - 1) < NEARLY_ONE
        q = jnp.where(is_shannon, 2.0, self.q)
        entropy = self.from_power_sum(log_power_sum(terms.policy, q), q)
        return jnp.where(is_shannon, terms.policy.entropy(), entropy)

    def from_power_sum(self, logarithm: Array, q: Array) -> Array:
        return logarithm / (1 - q)


class Tsallis(Renyi):
    """(1 - sum p^q) / (q - 1)"""

    def from_power_sum(self, logarithm: Array, q: Array) -> Array:
        return jnp.expm1(logarithm) / (1 - q)


def log_power_sum(policy: distrax.Distribution, q: Array) -> Array:
    """ln sum p^q over all actions, or the same of the integral for continuous ones."""
    if isinstance(policy, distrax.Independent):
        axes = range(-policy.reinterpreted_batch_ndims, 0)
        return log_power_sum(policy.distribution, q).sum(tuple(axes))
    if isinstance(policy, distrax.MultivariateNormalDiag):
        return log_power_sum(distrax.Normal(policy.loc, policy.scale_diag), q).sum(-1)
    if isinstance(policy, distrax.Categorical):
        return jax.nn.logsumexp(q * policy.logits, axis=-1)
    if isinstance(policy, distrax.Normal):
        return (1 - q) * (jnp.log(policy.scale) + math.log(2 * math.pi) / 2) - jnp.log(q) / 2
    raise InputError(
        "The Tsallis and Renyi bonuses need a categorical or diagonal Gaussian policy, "
        f"not {type(policy).__name__}."
    )


BUILT_IN_BONUSES = {"shannon": Shannon, "tsallis": Tsallis, "renyi": Renyi}
