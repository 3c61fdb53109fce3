"""The `entropy` setting: how the coefficient of the bonus moves during training."""

import math
from abc import abstractmethod
from typing import Any

import distrax
import jax.numpy as jnp
from jax import Array

from ppo_jax.envs.actions import Actions, Choices
from ppo_jax.errors import InputError
from ppo_jax.settings.declare import setting
from ppo_jax.settings.part import Part

BITS_PER_NAT = 1 / math.log(2)


def entropy_nats(probs: Any = None, *, logits: Any = None) -> Array:
    """-sum p ln p over the last axis, from probabilities or from logits."""
    probs, logits = (None if x is None else jnp.asarray(x, jnp.float32) for x in (probs, logits))
    if probs is not None and logits is None:
        # Through logits, because distrax's gradient is NaN at a probability of 0.
        probs, logits = None, jnp.where(probs == 0, -jnp.inf, jnp.log(probs + (probs == 0)))
    return distrax.Categorical(logits=logits, probs=probs).entropy() + 0.0


def entropy_bits(probs: Any = None, *, logits: Any = None) -> Array:
    """-sum p log2 p over the last axis, from probabilities or from logits."""
    return entropy_nats(probs, logits=logits) * BITS_PER_NAT


class EntropyRule(Part):
    """Subclass this and write `coefficient`; with a state, also `init` and `update`."""

    def init(self, c_entropy: float) -> Any:
        """The rule's first state, any pytree of arrays."""
        return ()

    @abstractmethod
    def coefficient(self, c_entropy: float, progress: Array, state: Any) -> Any:
        """[] The coefficient for this update. `progress` runs from 0 to 1 over `total_steps`."""

    def update(self, state: Any, level: Array) -> Any:
        """The next state. `level` is the last rollout's entropy, in the unit of entropy.target."""
        return state

    def check(self, actions: Actions) -> None:
        """Raise InputError if the settings make no sense for these actions."""


class Constant(EntropyRule):
    """c_entropy throughout."""

    def coefficient(self, c_entropy: float, progress: Array, state: Any) -> Any:
        return c_entropy


class Linear(EntropyRule):
    """From c_entropy at the first update to entropy.final at the end."""

    final: float = setting(0.0, "The coefficient at the end of training.", at_least=0)

    def coefficient(self, c_entropy: float, progress: Array, state: Any) -> Any:
        return (1 - progress) * c_entropy + progress * self.final


class Target(EntropyRule):
    """Starts at c_entropy, and rises while entropy is below the target and falls while above."""

    target: float = setting(
        0.5,
        "A share of the maximum for discrete actions; "
        "nats a dimension, with the bounds at -1 and 1, for continuous ones.",
    )
    rate: float = setting(
        0.5, "Change of the coefficient's logarithm an update, per unit of error.", above=0
    )
    damping: float = setting(
        4.0, "Immediate change of that logarithm per unit of error.", at_least=0
    )
    min: float = setting(1e-4, "The least coefficient.", above=0)
    max: float = setting(10.0, "The greatest coefficient.", above=0)

    def init(self, c_entropy: float) -> tuple[Array, Array]:
        return jnp.clip(jnp.float32(c_entropy), self.min, self.max), jnp.float32(0)

    def coefficient(self, c_entropy: float, progress: Array, state: tuple[Array, Array]) -> Array:
        # Entropy lags the coefficient, so `slow` alone would swing around the target.
        slow, shortfall = state
        return jnp.clip(slow * jnp.exp(self.damping * shortfall), self.min, self.max)

    def update(self, state: tuple[Array, Array], level: Array) -> tuple[Array, Array]:
        shortfall = self.target - level
        return jnp.clip(state[0] * jnp.exp(self.rate * shortfall), self.min, self.max), shortfall

    def check(self, actions: Actions) -> None:
        if self.min > self.max:
            raise InputError(f"entropy.min ({self.min}) is above entropy.max ({self.max}).")
        if isinstance(actions, Choices) and not 0 <= self.target <= 1:
            raise InputError(
                "For discrete actions entropy.target is a share of the maximum entropy, "
                f"from 0 to 1, not {self.target}."
            )


BUILT_IN_ENTROPY_RULES = {"constant": Constant, "linear": Linear, "target": Target}
