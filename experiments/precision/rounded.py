"""The built-in MLP with the inputs of its products rounded to TF32, as a GPU's tensor cores do.

A CPU has no TF32, so this stands in for it. The two heads, which a part cannot reach, get rounded
features and are otherwise float32.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

import ppo_jax


def rounded(array):
    return jax.lax.reduce_precision(array, exponent_bits=8, mantissa_bits=10)


@jax.custom_vjp
def product(left, right):
    return rounded(left) @ rounded(right)


def backward(inputs, cotangent):
    left, right = inputs
    return product(cotangent, right.T), product(left.T, cotangent)


product.defvjp(lambda *inputs: (product(*inputs), inputs), backward)


class TF32(ppo_jax.Network):
    width: int = 64

    def features(self, observation):
        features = observation.reshape(len(observation), -1)
        for _ in range(2):
            layer = nn.Dense(
                self.width,
                kernel_init=nn.initializers.orthogonal(jnp.sqrt(2)),
                dot_general=lambda left, right, *_, **__: product(left, right),
            )
            features = nn.tanh(layer(features))
        return features + jax.lax.stop_gradient(rounded(features) - features)
