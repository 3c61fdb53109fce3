"""The `anneal_lr` setting: how the learning rate moves during training."""

from abc import abstractmethod

import jax.numpy as jnp
from jax import Array

from ppo_jax.settings.declare import setting
from ppo_jax.settings.part import Part


class Schedule(Part):
    """Subclass this and write `__call__`."""

    @abstractmethod
    def __call__(self, progress: Array) -> Array:
        """[] The factor on `learning_rate`. `progress` runs from 0 to 1 over `total_steps`."""


class Steady(Schedule):
    """Rises from 0 to 1 during the warm-up, and stays there."""

    warmup: float = setting(0.0, "The share of training that warms up.", at_least=0, at_most=0.99)

    def __call__(self, progress: Array) -> Array:
        later = self.after_warmup((progress - self.warmup) / (1 - self.warmup))
        return jnp.where(progress < self.warmup, progress / jnp.maximum(self.warmup, 1e-30), later)

    def after_warmup(self, progress: Array) -> Array:
        return jnp.ones_like(progress)


class LinearDecay(Steady):
    """Falls in a straight line to 0 after the warm-up."""

    def after_warmup(self, progress: Array) -> Array:
        return 1 - progress


class CosineDecay(Steady):
    """Falls to 0 along half a cosine after the warm-up."""

    def after_warmup(self, progress: Array) -> Array:
        return (1 + jnp.cos(jnp.pi * progress)) / 2


BUILT_IN_SCHEDULES = {True: LinearDecay, False: Steady, "cosine": CosineDecay}
