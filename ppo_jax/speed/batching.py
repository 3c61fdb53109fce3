"""How a function is mapped over the runs of a block."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import jax

Function = TypeVar("Function", bound=Callable[..., Any])


def on_cpu() -> bool:
    """Whether what is being traced will run on a CPU. It only ever chooses between equal forms."""
    device = jax.config.jax_default_device  # type: ignore[attr-defined]
    return (getattr(device, "platform", device) or jax.default_backend()) == "cpu"


def run_by_run(function: Function) -> Function:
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
