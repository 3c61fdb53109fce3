"""How a function is mapped over environments, and over the runs of a block."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax

from ppo_jax.speed.platforms import PLAIN, on_cpu, traced_for

TABLE_SIZE = 1024


def is_table(leaf: Any) -> bool:
    """Whether an array is too large to copy for each run or environment."""
    return getattr(leaf, "size", 1) >= TABLE_SIZE


def over_envs(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.vmap`. The plain form loops, so that without jit the function sees numbers."""
    if traced_for() == PLAIN:
        return lambda *arguments: jax.lax.map(lambda row: function(*row), arguments)
    return jax.vmap(function)


def run_by_run[Function: Callable[..., Any]](function: Function) -> Function:
    """Under vmap on a CPU, loop over the runs.

    Each run's arrays then stay in the cache. It also keeps orthogonal initialisation from a batched
    QR decomposition, two of which at once can deadlock XLA's thread pool.
    """

    @functools.wraps(function)
    def choose(*arguments: Any, **named: Any) -> Any:
        if not on_cpu():
            return function(*arguments, **named)
        positional = inspect.signature(function).bind(*arguments, **named).args
        # Traced here, once. The batching rule would run the Python function again.
        traced, constants = jax.closure_convert(function, *positional)
        return jax.custom_batching.sequential_vmap(traced)(*positional, *constants)

    return choose  # type: ignore[return-value]
