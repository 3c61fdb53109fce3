"""The matrix product of a dense layer, with a weight gradient that a CPU computes faster."""

import jax
from jax import Array

from ppo_jax.speed.batching import on_cpu
from ppo_jax.speed.sparse import OnesAt, sparse_product


def product(inputs: Array | OnesAt, kernel: Array) -> Array:
    """[batch, features] @ [features, width]"""
    if isinstance(inputs, OnesAt):
        return sparse_product(inputs.indices, kernel)
    narrows = kernel.shape[1] < kernel.shape[0]
    return _narrowing_product(inputs, kernel) if narrows and on_cpu() else inputs @ kernel


@jax.custom_vjp
def _narrowing_product(inputs: Array, kernel: Array) -> Array:
    return inputs @ kernel


def _backward(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    inputs, kernel = saved
    # XLA is up to seven times faster with the narrow side first. The barrier keeps it that way.
    return cotangent @ kernel.T, jax.lax.optimization_barrier(cotangent.T @ inputs).T


_narrowing_product.defvjp(lambda inputs, kernel: (inputs @ kernel, (inputs, kernel)), _backward)
