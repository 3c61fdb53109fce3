"""The layers that trunks are made of."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from ppo_jax.speed.products import affine, convolution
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
        return affine(inputs, kernel, bias)


class Convolution(nn.Module):
    """Without padding. The window shrinks to fit a smaller image."""

    channels: int
    window: int
    stride: int

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        """[batch, height, width, any] -> [batch, less high, less wide, channels]"""
        window = (min(self.window, side) for side in images.shape[1:3])
        shape = (*window, images.shape[-1], self.channels)
        kernel = self.param("kernel", nn.initializers.orthogonal(HIDDEN_GAIN), shape, jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, (self.channels,), jnp.float32)
        return convolution(images, kernel, bias, self.stride)


def flatten(observation: Any) -> Any:
    """A pytree of [batch, ...] -> [batch, features]"""
    if isinstance(observation, OnesAt):
        return observation
    leaves = jax.tree.leaves(observation)
    return jnp.concatenate([leaf.reshape(leaf.shape[0], -1) for leaf in leaves], axis=1)
