"""Begins new episodes where the old ones ended, without a reset for every other environment."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend import core

from ppo_jax.speed.batching import is_table, over_envs
from ppo_jax.speed.platforms import PLAIN, computed_once, on_cpu, on_gpu, traced_for

# In the units of `cost_of`. On a GPU, a loop of unknown length waits for the host at each turn.
DEAR_ON_A_CPU, DEAR_ELSEWHERE = 6_000, 300_000
RANDOM_BITS_COST, TURNS_OF_A_LOOP = 20, 16
ENVS_A_TURN_ELSEWHERE = 1 / 16
SMALL_STATE_BYTES = 2048
BOARD_SIZE = 64

Reset = Callable[[Any, Array], Any]  # (parameters, key) -> one fresh state


def pays_ahead(cost: int, state_bytes: int) -> bool:
    """Whether to reset for all steps of a rollout at once, which keeps kernels out of its loop."""
    return on_gpu() and state_bytes <= SMALL_STATE_BYTES and not _is_dear(cost)


def reset_where(
    ended: Array, reset: Reset, cost: int, params: Any, keys: Array, states: Any
) -> Any:
    """`states` [B, ...], with `reset(params, keys[i])` in place of each one that has ended."""
    if not _is_dear(cost):

        def choose(ended: Array, key: Array, state: Any) -> Any:
            fresh = jax.tree.map(_with_boards_once, reset(params, key))
            return jax.tree.map(partial(jnp.where, ended), fresh, state)

        return over_envs(choose)(ended, keys, states)
    leaves, structure = jax.tree.flatten(params)
    tables = {place: leaf for place, leaf in enumerate(leaves) if is_table(leaf)}
    each = {i: jax.lax.broadcast(x, ended.shape) for i, x in enumerate(leaves) if i not in tables}
    one_by_one = on_cpu()

    def in_turn(tables: dict[int, Array], *arguments: Any) -> Any:
        def with_tables(own: dict[int, Array], key: Array) -> Any:
            return reset(
                jax.tree.unflatten(structure, [(own | tables)[i] for i in range(len(leaves))]), key
            )

        return _reset_in_turn(with_tables, one_by_one, *arguments)

    return _over_all_runs(in_turn)(tables, ended, each, keys, states)


def cost_of(function: Callable[[Array], Any], key: Array) -> int:
    """Roughly how many numbers it computes from the key. It reads shapes, so it never varies."""
    program = jax.make_jaxpr(function)(key).jaxpr
    return _cost(program, {*program.invars})


def _with_boards_once(leaf: Array) -> Array:
    """A CPU would otherwise draw a fixed board again for each environment."""
    return computed_once(leaf) if leaf.size >= BOARD_SIZE else leaf


def _is_dear(cost: int) -> bool:
    return cost > (DEAR_ON_A_CPU if on_cpu() else DEAR_ELSEWHERE) and traced_for() != PLAIN


def _reset_in_turn(
    reset: Reset, one_by_one: bool, ended: Array, params: Any, keys: Array, states: Any
) -> Any:
    count = 1 if one_by_one else math.ceil(len(ended) * ENVS_A_TURN_ELSEWHERE)

    def turn(carry: tuple[Array, Any]) -> tuple[Array, Any]:
        left, states = carry
        chosen = (
            left.argmax() if one_by_one else jnp.nonzero(left, size=count, fill_value=len(left))[0]
        )
        given = jax.tree.map(lambda leaf: leaf[chosen], (params, keys))
        fresh = reset(*given) if one_by_one else jax.vmap(reset)(*given)
        states = jax.tree.map(lambda old, new: old.at[chosen].set(new, mode="drop"), states, fresh)
        return left.at[chosen].set(False, mode="drop"), states

    return jax.lax.while_loop(lambda carry: carry[0].any(), turn, (ended, states))[1]


def _over_all_runs(function: Callable[..., Any]) -> Callable[..., Any]:
    """Under vmap, the environments of all runs are one batch. A vmapped loop would select again.

    The first argument is what all environments share.
    """
    mapped = jax.custom_batching.custom_vmap(function)

    @mapped.def_vmap
    def as_one_batch(runs: int, is_batched: Any, shared: Any, *arguments: Any) -> Any:
        def merge(leaf: Array, has_runs: bool) -> Array:
            return jax.lax.collapse(leaf if has_runs else jax.lax.broadcast(leaf, (runs,)), 0, 2)

        if any(jax.tree.leaves(is_batched[0])):  # each run has its own
            axes = jax.tree.map(lambda has_runs: 0 if has_runs else None, tuple(is_batched))
            results = jax.vmap(function, axes)(shared, *arguments)
        else:
            results = mapped(shared, *jax.tree.map(merge, arguments, tuple(is_batched[1:])))
            results = jax.tree.map(lambda x: x.reshape(runs, len(x) // runs, *x.shape[1:]), results)
        return results, jax.tree.map(lambda _: True, results)

    return mapped


def _cost(program: core.Jaxpr, varying: set[Any]) -> int:
    """What does not depend on the key is computed once, outside the loop over steps."""
    total = 0
    for equation in program.eqns:
        depends = [isinstance(x, core.Var) and x in varying for x in equation.invars]
        if not any(depends):
            continue
        varying |= {*equation.outvars}
        name, inner = equation.primitive.name, list(core.jaxprs_in_params(equation.params))
        turns = TURNS_OF_A_LOOP if name == "while" else equation.params.get("length", 1)
        for body in inner:
            given = zip(body.invars, depends, strict=False)
            total += turns * _cost(
                body, {x for x, varies in given if varies} if name == "jit" else {*body.invars}
            )
        if not inner:
            size = sum(getattr(x.aval, "size", 0) for x in equation.outvars)
            total += size * (
                RANDOM_BITS_COST if name in ("random_bits", "random_split", "sort") else 1
            )
    return total
