"""A running mean and variance."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

EPSILON = 1e-8
LIMIT = 10.0  # standard deviations; a feature that has never varied would otherwise explode


class Moments(NamedTuple):
    """A running mean and variance."""

    samples: Array  # []
    mean: Array  # [...]
    variance: Array  # [...]

    @classmethod
    def none(cls, shape: tuple[int, ...] = ()) -> Moments:
        """Changes nothing until it has seen data, and is then forgotten."""
        return cls(jnp.float32(0), jnp.zeros(shape, jnp.float32), jnp.ones(shape, jnp.float32))

    def add(self, values: Array) -> Moments:
        """Values [..., *shape], by Chan's parallel formula."""
        axes = tuple(range(values.ndim - self.mean.ndim))
        added = values.size // self.mean.size
        share = added / (self.samples + added)
        shift = values.mean(axes) - self.mean
        variance = (1 - share) * (self.variance + share * shift**2) + share * values.var(axes)
        return Moments(self.samples + added, self.mean + share * shift, variance)

    def standardize(self, values: Array) -> Array:
        return self.scale(values - jnp.broadcast_to(self.mean, values.shape))

    def scale(self, values: Array) -> Array:
        """Divide by the standard deviation, and clip at +-10."""
        factor = jnp.broadcast_to(jax.lax.rsqrt(self.variance + EPSILON), values.shape)
        return jnp.clip(values * factor, -LIMIT, LIMIT)
