"""The layers that torsos are made of."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from ppo_jax.speed.products import product
from ppo_jax.speed.sparse import OnesAt

HIDDEN_GAIN = math.sqrt(2)


class Dense(nn.Module):
    """An affine layer with orthogonal initial weights."""

    width: int
    gain: float = HIDDEN_GAIN

    @nn.compact
    def __call__(self, inputs: jax.Array | OnesAt) -> jax.Array:
        """[batch, features] -> [batch, width]"""
        shape = (inputs.shape[-1], self.width)
        kernel = self.param("kernel", nn.initializers.orthogonal(self.gain), shape, jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, (self.width,), jnp.float32)
        return product(inputs, kernel) + bias[None]


def flatten(observation: Any) -> Any:
    """A pytree of [batch, ...] -> [batch, features]"""
    if isinstance(observation, OnesAt):
        return observation
    leaves = jax.tree.leaves(observation)
    return jnp.concatenate([leaf.reshape(leaf.shape[0], -1) for leaf in leaves], axis=1)
