"""Computes something at the few steps of a rollout that need it, and not at all of them."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ppo_jax.speed.platforms import PLAIN, on_gpu, traced_for


def where_needed(
    needed: Array, function: Callable[[Any], Array], inputs: Any, otherwise: Array
) -> Array:
    """`jnp.where(needed, vmap(function)(inputs), otherwise)`, on arrays [T, B, ...].

    Each round takes just the first step that is left in every environment.
    """
    if traced_for() == PLAIN:
        return jnp.where(needed, jax.lax.map(function, inputs), otherwise)
    if on_gpu():  # where a loop of unknown length would wait for the host at each turn
        # After `otherwise` and not beside it, which would take twice the memory.
        inputs, otherwise = jax.lax.optimization_barrier((inputs, otherwise))
        return jnp.where(needed, jax.vmap(function)(inputs), otherwise)
    times, envs = jnp.arange(needed.shape[0])[:, None], jnp.arange(needed.shape[1])

    def take_first(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        left, results = carry
        first = left.argmax(0)
        taken = left & (times == first[None])
        computed = function(jax.tree.map(lambda leaf: leaf[first, envs], inputs))
        return left & ~taken, jnp.where(taken, computed[None], results)

    return jax.lax.while_loop(lambda carry: carry[0].any(), take_first, (needed, otherwise))[1]
