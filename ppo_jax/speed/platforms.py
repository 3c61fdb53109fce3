"""Which platform the code is being traced for. Each trick picks its fastest form by that."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import jax

CPU, GPU, PLAIN = "cpu", "gpu", "plain"

_platform = jax.make_user_context(default_value=None)


def tracing_for(name: str) -> AbstractContextManager[None]:
    """`name` is the platform that the program will run on, or PLAIN for no trick at all."""
    return _platform(name)


def traced_for() -> str:
    device = jax.config.jax_default_device
    return _platform.value or getattr(device, "platform", device) or jax.default_backend()


def on_cpu() -> bool:
    return traced_for() == CPU


def on_gpu() -> bool:
    """Or on any other accelerator."""
    return traced_for() not in (CPU, PLAIN)


def computed_once(array: jax.Array) -> jax.Array:
    """Keeps a CPU from computing it again inside each kernel that reads it."""
    return jax.lax.optimization_barrier(array) if on_cpu() else array


def for_each_platform[Result](function: Callable[[], Result]) -> Result:
    """Traces `function` for the platform that the program is later compiled for.

    Under a user's own jit that is not known yet, so it is traced for both and JAX keeps one.
    """
    if _platform.value:
        return function()

    def on(name: str) -> Result:
        with tracing_for(name):
            return function()

    return jax.lax.platform_dependent(cpu=lambda: on(CPU), default=lambda: on(GPU))


def gradient_with_aux(function: Callable[[Any], Any], params: Any) -> Any:
    """The plain form first calls the function by itself, so that a breakpoint shows numbers."""
    if traced_for() != PLAIN:
        return jax.grad(function, has_aux=True)(params)
    function(params)
    with without_breakpoints():
        return jax.grad(function, has_aux=True)(params)


@contextmanager
def without_breakpoints() -> Iterator[None]:
    """For where a user's code sees tracers and no numbers."""
    hook, sys.breakpointhook = sys.breakpointhook, lambda *_, **__: None
    try:
        yield
    finally:
        sys.breakpointhook = hook
