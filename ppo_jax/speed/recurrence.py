"""A recurrent layer whose backward loop holds only what cannot be done for all steps at once."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from ppo_jax.speed.loops import scan
from ppo_jax.speed.platforms import PLAIN, traced_for
from ppo_jax.speed.products import product

COPIES = 4  # of a step, on a GPU

# (inputs [..., gates * M], product [..., gates * M], memory [..., M]) -> the next memory [..., M].
# Each unit may depend on its own gates and its own memory alone.
Gates = Callable[[Array, Array, Array], Array]


def _forward(
    gated: Gates, kernel: Array, bias: Array, inputs: Array, memory: Array, starts: Array
) -> tuple[Array, Array]:
    def step(memory: Array, now: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        from_input, start = now
        memory = jnp.where(start[:, None], 0.0, memory)
        mixed = product(memory, kernel)
        memory = gated(from_input, mixed + bias[None], memory)
        return memory, (memory, mixed)

    return scan(step, memory, (inputs, starts), COPIES)[1]


def recur(
    gated: Gates, kernel: Array, bias: Array, inputs: Array, memory: Array, starts: Array
) -> Array:
    """[T, B, M] After each step: gated(input, memory @ kernel + bias, memory).

    `inputs` is [T, B, gates * M]. `memory` [B, M] is cleared wherever `starts` [T, B] is true.
    """
    chosen = _plain if traced_for() == PLAIN else _fast
    return chosen(gated, kernel, bias, inputs, memory, starts)


def _plain(gated: Gates, *arguments: Array) -> Array:
    return _forward(gated, *arguments)[0]


def _saving(gated: Gates, *arguments: Array) -> tuple[Array, tuple[Array, ...]]:
    memories, products = _forward(gated, *arguments)
    return memories, (*arguments, memories, products)


def _backward(gated: Gates, saved: tuple[Array, ...], cotangent: Array) -> tuple[Array | None, ...]:
    kernel, bias, inputs, first, starts, memories, products = saved
    size, gates, transposed = len(kernel), kernel.shape[1] // len(kernel), kernel.T
    before = jnp.where(starts[..., None], 0.0, jnp.concatenate([first[None], memories[:-1]]))
    # Units do not mix inside `gated`, so one pass gives all its slopes.
    after, slopes = jax.vjp(gated, inputs, products + bias[None, None], before)
    by_input, by_product, by_memory = slopes(jnp.ones_like(after))

    def step(later: Array, now: tuple[Array, ...]) -> tuple[Array, Array]:
        own, by_product, by_memory, start = now
        total = later + own
        earlier = total * by_memory + product(jnp.tile(total, gates) * by_product, transposed)
        return jnp.where(start[:, None], 0.0, earlier), total

    steps = cotangent, by_product, by_memory, starts
    for_first, totals = scan(step, jnp.zeros_like(first), steps, COPIES, reverse=True)
    totals = jnp.tile(totals, gates)
    for_product = (totals * by_product).reshape(-1, gates * size)
    for_kernel = product(before.reshape(-1, size).T, for_product)
    return for_kernel, for_product.sum(0), totals * by_input, for_first, None


_fast = jax.custom_vjp(_plain, nondiff_argnums=(0,))
_fast.defvjp(_saving, _backward)
