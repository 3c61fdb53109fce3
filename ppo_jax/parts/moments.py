"""A running mean and variance."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

RESOLUTION = 1e-6  # of float32: a smaller share of the mean is rounding, and no variation
SMALLEST = 1e-36  # about the least that float32 holds
LIMIT = 10.0  # standard deviations; a feature that has never varied would otherwise explode
CLIPPED_EPSILON = 1e-8  # joins each variance under `normalization=clipped`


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
        # Measured from one of them, so that a constant has exactly its own mean, and no variance.
        first = values[(0,) * len(axes)]
        values = values - jnp.broadcast_to(first, values.shape)
        shift = first - self.mean + values.mean(axes)
        variance = (1 - share) * (self.variance + share * shift**2) + share * values.var(axes)
        return Moments(self.samples + added, self.mean + share * shift, variance)

    def standardize(self, values: Array, epsilon: float = 0.0) -> Array:
        return self.scale(values - jnp.broadcast_to(self.mean, values.shape), epsilon)

    def scale(self, values: Array, epsilon: float = 0.0) -> Array:
        """Divide by the standard deviation, and clip at +-10. `epsilon` joins the variance."""
        variance = self.variance + epsilon + (RESOLUTION * self.mean) ** 2 + SMALLEST
        factor = jnp.broadcast_to(jax.lax.rsqrt(variance), values.shape)
        return jnp.clip(values * factor, -LIMIT, LIMIT)
