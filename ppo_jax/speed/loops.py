"""Loops that launch few kernels on a GPU, where a launch costs more than a small step does."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend import core
from jax.flatten_util import ravel_pytree

from ppo_jax.speed.platforms import on_gpu

MOST_OPERATIONS = 2_000

Body = Callable[[Any, Any], tuple[Any, Any]]


def scan(
    body: Body, start: Any, rows: Any, copies: int = 1, small: int = 1, reverse: bool = False
) -> tuple[Any, Any]:
    """`jax.lax.scan`.

    A GPU does several steps a turn, with at most `copies` of the body to compile. It also joins the
    outputs of at most `small` numbers, since it would store each with a kernel of its own.
    """
    if not on_gpu():
        return jax.lax.scan(body, start, rows, reverse=reverse)
    separate: Callable[[Any], Any]

    def with_outputs_joined(carry: Any, row: Any) -> tuple[Any, Any]:
        nonlocal separate
        carry, outputs = body(carry, row)
        joined, separate = _join(outputs, small)
        return carry, joined

    # The steps that are left over after the last whole turn are copies too.
    length = len(jax.tree.leaves(rows)[0])
    unroll = max(steps for steps in range(1, copies + 1) if steps + length % steps <= copies)
    end, joined = jax.lax.scan(with_outputs_joined, start, rows, reverse=reverse, unroll=unroll)
    return end, jax.vmap(separate)(joined)


def affordable_copies(operations: int) -> int:
    """Compilation takes longer with every copy of a step of that many operations."""
    return min(max(MOST_OPERATIONS // max(operations, 1), 1), 4)


def count_operations(program: core.Jaxpr) -> int:
    inner = (core.jaxprs_in_params(equation.params) for equation in program.eqns)
    return sum(max(sum(map(count_operations, bodies)), 1) for bodies in inner)


def _join(tree: Any, small: int) -> tuple[Any, Callable[[Any], Any]]:
    leaves, structure = jax.tree.flatten(tree)
    rest = dict(enumerate(leaves))

    def take(*dtypes: Any) -> dict[int, Array]:
        chosen = [i for i, x in rest.items() if 0 < x.size <= small and x.dtype in dtypes]
        return {i: rest.pop(i) for i in chosen}

    floats, to_floats = ravel_pytree(take(jnp.float32))
    integers, to_integers = ravel_pytree(take(jnp.int32, jnp.bool))

    def separate(joined: Any) -> Any:
        by_place = to_floats(joined[0]) | to_integers(joined[1]) | joined[2]
        return jax.tree.unflatten(structure, [by_place[i] for i in range(len(leaves))])

    return (floats, integers, rest), separate
