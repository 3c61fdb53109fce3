"""The products of dense and convolutional layers, in the forms that a CPU computes fastest."""

import itertools

import jax
import jax.numpy as jnp
from jax import Array

from ppo_jax.speed.forms import on_cpu
from ppo_jax.speed.sparse import OnesAt, sparse_product

FEW = 8  # inputs or outputs
_as_it_stands = jax.lax.optimization_barrier


def product(inputs: Array | OnesAt, kernel: Array) -> Array:
    """[batch, features] @ [features, width]"""
    if isinstance(inputs, OnesAt):
        return sparse_product(inputs.indices, kernel)
    return _cpu_product(inputs, kernel) if len(kernel) > FEW and on_cpu() else inputs @ kernel


def convolution(images: Array, kernel: Array, stride: int) -> Array:
    """[batch, height, width, in] with [rows, columns, in, out], without padding."""
    if not on_cpu():
        layouts = "NHWC", "HWIO", "NHWC"
        return jax.lax.conv_general_dilated(
            images, kernel, (stride, stride), "VALID", dimension_numbers=layouts
        )
    # Inside a loop, XLA's own gradient of a convolution is tens of times slower than this.
    rows, columns, _, outputs = kernel.shape
    height, width = images.shape[1] - rows + 1, images.shape[2] - columns + 1
    shifted = [
        images[:, top : top + height : stride, left : left + width : stride]
        for top, left in itertools.product(range(rows), range(columns))
    ]
    windows = jnp.concatenate(shifted, axis=-1)
    flat = product(windows.reshape(-1, windows.shape[-1]), kernel.reshape(-1, outputs))
    return flat.reshape(*windows.shape[:-1], outputs)


@jax.custom_vjp
def _cpu_product(inputs: Array, kernel: Array) -> Array:
    return inputs @ kernel


def _backward(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    inputs, kernel = saved
    features, width = kernel.shape
    if width < features:  # XLA is up to seven times faster with the narrow side first
        for_kernel = _as_it_stands(cotangent.T @ inputs).T
    else:  # a transposition inside the product would choose a slower library
        for_kernel = _as_it_stands(_as_it_stands(inputs).T) @ cotangent
    if width > FEW:
        return cotangent @ kernel.T, for_kernel
    # As a sum of outer products, it fuses into the gradient of the activation before it.
    columns = _as_it_stands(kernel.T)
    first, *others = (cotangent[:, i, None] * column[None] for i, column in enumerate(columns))
    return sum(others, start=first), for_kernel


_cpu_product.defvjp(lambda inputs, kernel: (inputs @ kernel, (inputs, kernel)), _backward)
