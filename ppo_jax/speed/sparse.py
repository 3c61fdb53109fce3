"""A dense layer on binary inputs that are nearly all zero, as a sum of rows of its kernel."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.experimental.xla_metadata import set_xla_metadata

WORD = 32
# Where nothing is known of the ones, rows of this size get room for this share of them, or so many.
FEWEST_FEATURES, SHARE_OF_ONES, MOST_ONES = 128, 1 / 8, 64


class OnesAt(struct.PyTreeNode):
    """Rows of `size` zeros and ones, by where the ones are."""

    indices: Array  # [..., most], padded with `size`
    size: int = struct.field(pytree_node=False)
    # Where that was only a guess: whether it held, and the rows to use if not.
    fits: Array | None = None  # [...]
    rows: Array | None = None  # [..., size]

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.indices.shape[:-1], self.size)


def guess_ones(rows: Array) -> OnesAt:
    """`rows` [..., size] are binary. Unless all of them are nearly all zero, nothing is gained."""
    *batch, size = rows.shape
    most = min(int(size * SHARE_OF_ONES), MOST_ONES)
    fits = rows.sum(-1, dtype=jnp.int32).max() <= most
    blank = jnp.zeros((*batch, most), jnp.uint32)
    indices = jax.lax.cond(fits, lambda: find_ones(rows, most).indices, lambda: blank)
    return OnesAt(indices, size, jnp.full(batch, fits), rows)


def times(ones: OnesAt, kernel: Array) -> Array:
    """[batch, size] @ [size, width]"""
    if ones.fits is None:
        return sparse_product(ones.indices, kernel)
    return _guessed_product(ones, kernel)


@jax.custom_vjp
def _guessed_product(ones: Any, kernel: Array) -> Array:
    sparse = partial(sparse_product, ones.indices, kernel)
    return jax.lax.cond(ones.fits[0], sparse, lambda: ones.rows.astype(kernel.dtype) @ kernel)


def _guessed_backward(saved: tuple[Any, Array], cotangent: Array) -> tuple[None, Array]:
    ones, kernel = saved
    return None, jax.lax.cond(
        ones.fits[0],
        lambda: _backward((ones.indices, kernel), cotangent)[1],
        lambda: jax.lax.optimization_barrier(cotangent.T @ ones.rows.astype(kernel.dtype)).T,
    )


def find_ones(rows: Array, most: int) -> OnesAt:
    """`rows` [..., size] holds at most `most` ones a row."""
    *batch, size = rows.shape
    bits = jnp.pad(rows.reshape(-1, size), ((0, 0), (0, -size % WORD))).astype(jnp.uint32)
    shifts = np.arange(WORD, dtype=np.uint32)[None, None, ::-1]
    words = (bits.reshape(len(bits), -1, WORD) << shifts).sum(-1, dtype=jnp.uint32).T
    offsets = WORD * np.arange(len(words), dtype=np.uint32)[:, None]

    def take_first(words: Array, _: None) -> tuple[Array, Array]:
        firsts = jnp.where(words != 0, offsets + jax.lax.clz(words), size)
        first = firsts.min(0)
        without = words & ~(jnp.uint32(2 ** (WORD - 1)) >> (firsts % WORD))
        return jnp.where(firsts == first[None], without, words), first

    indices = jax.lax.scan(take_first, words, length=most)[1]
    return OnesAt(indices.T.reshape(*batch, most), size)


@jax.custom_vjp
def sparse_product(indices: Array, kernel: Array) -> Array:
    """The rows that `indices` [batch, most] stand for, times `kernel` [size, width]."""
    return _as_one_function(_sum_rows, jnp.pad(kernel, ((0, 1), (0, 0))), indices)


def _backward(saved: tuple[Array, Array], cotangent: Array) -> tuple[None, Array]:
    indices, kernel = saved
    blank = jnp.zeros((len(kernel) + 1, kernel.shape[1]), kernel.dtype)
    return None, _as_one_function(_add_rows, blank, indices, cotangent)[:-1]


def _as_one_function(function: Callable[..., Array], *arguments: Array) -> Array:
    """Has XLA compile a call on its own, and whole.

    A loop then runs five times faster than XLA's scatter, and a sum of lookups is not repeated
    inside each of its consumers.
    """
    result = jax.jit(function)(*arguments)
    return set_xla_metadata(result, xla_cpu_small_call="true", inlineable="false")


def _sum_rows(table: Array, indices: Array) -> Array:
    """For each row of `indices` [batch, most], the sum of those rows of `table`."""

    def sum_for(places: Array) -> Array:
        first, *others = (jax.lax.dynamic_index_in_dim(table, at, keepdims=False) for at in places)
        return sum(others, start=first)

    return jax.lax.map(sum_for, indices)


def _add_rows(total: Array, indices: Array, rows: Array) -> Array:
    """Add each of `rows` [batch, width] to `total` at each of its `indices` [batch, most]."""

    def add_row(total: Array, now: tuple[Array, Array]) -> tuple[Array, None]:
        places, row = now
        for place in places:
            updated = jax.lax.dynamic_index_in_dim(total, place, keepdims=False) + row
            total = jax.lax.dynamic_update_index_in_dim(total, updated, place, 0)
        return total, None

    return jax.lax.scan(add_row, total, (indices, rows))[0]


sparse_product.defvjp(lambda *inputs: (sparse_product(*inputs), inputs), _backward)
_guessed_product.defvjp(lambda *inputs: (_guessed_product(*inputs), inputs), _guessed_backward)
