"""Distributions on (-1, 1) in each dimension, with the entropy of the action itself."""

import math
from typing import Any

import distrax
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

EDGE = 1 - 1e-6  # on the bound itself a density is 0 or infinite

# E[f(z)] = sum of WEIGHTS * f(NODES) for a standard normal z, by Gauss-Hermite quadrature.
NODES, WEIGHTS = (x.astype(np.float32) for x in np.polynomial.hermite_e.hermegauss(24))
WEIGHTS /= WEIGHTS.sum()


class _OnBounds(distrax.Distribution):
    """The image of `base`, whose last axis is the action's dimensions, under a bijection."""

    base: Any

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self.base.batch_shape[-1:]

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.base.batch_shape[:-1]

    def kl_divergence(self, other_dist: Any, **_: Any) -> Array:
        return self.base.kl_divergence(other_dist.base).sum(-1)


class SquashedNormal(_OnBounds):
    """tanh of a diagonal Gaussian."""

    def __init__(self, mean: Array, std: Array) -> None:
        self.base = distrax.Normal(mean, std)

    def _sample_n(self, key: Array, n: int) -> Array:
        return squash(self.base.sample(seed=key, sample_shape=n))

    def log_prob(self, value: Array) -> Array:
        before = jnp.arctanh(jnp.clip(value, -EDGE, EDGE))
        return (self.base.log_prob(before) - _log_slope(before)).sum(-1)

    def entropy(self) -> Array:
        return (self.base.entropy() + self._expected(_log_slope)).sum(-1)

    def mode(self) -> Array:
        """The median, strictly: a wide Gaussian piles up at both bounds."""
        return squash(self.base.loc)

    def variance(self) -> Array:
        return jnp.maximum(self._expected(lambda x: jnp.tanh(x) ** 2) - self.mean() ** 2, 0)

    def mean(self) -> Array:
        return self._expected(jnp.tanh)

    def _expected(self, function: Any) -> Array:
        nodes, weights = (x.reshape(-1, *[1] * self.base.loc.ndim) for x in (NODES, WEIGHTS))
        return (weights * function(self.base.loc[None] + self.base.scale[None] * nodes)).sum(0)


class StretchedBeta(_OnBounds):
    """2 x - 1 of independent Beta distributions."""

    def __init__(self, alpha: Array, beta: Array) -> None:
        self.base = distrax.Beta(alpha, beta)

    def _sample_n(self, key: Array, n: int) -> Array:
        return jnp.clip(2 * self.base.sample(seed=key, sample_shape=n) - 1, -EDGE, EDGE)

    def log_prob(self, value: Array) -> Array:
        return (self.base.log_prob((jnp.clip(value, -EDGE, EDGE) + 1) / 2) - math.log(2)).sum(-1)

    def entropy(self) -> Array:
        return (self.base.entropy() + math.log(2)).sum(-1)

    def mode(self) -> Array:
        return jnp.nan_to_num(2 * self.base.mode() - 1)  # a uniform distribution has none

    def variance(self) -> Array:
        return 4 * self.base.variance()


def squash(values: Array) -> Array:
    return jnp.clip(jnp.tanh(values), -EDGE, EDGE)


def _log_slope(x: Array) -> Array:
    """ln(1 - tanh(x)^2), in a form that stays finite."""
    return 2 * (math.log(2) - x - jax.nn.softplus(-2 * x))
