"""Which form of a computation is traced. All forms compute the same."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import jax

CPU, GPU, PLAIN = "cpu", "gpu", "plain"

_form = jax.make_user_context(default_value=None)


def using_form(name: str) -> AbstractContextManager[None]:
    """`name` is the platform that the program is for, or PLAIN for no trick at all."""
    return _form(name)


def current_form() -> str:
    device = jax.config.jax_default_device
    return _form.value or getattr(device, "platform", device) or jax.default_backend()


def on_cpu() -> bool:
    return current_form() == CPU


def on_gpu() -> bool:
    """Or on any other accelerator."""
    return current_form() not in (CPU, PLAIN)


def computed_once(array: jax.Array) -> jax.Array:
    """Keeps a CPU from computing it again inside each kernel that reads it."""
    return jax.lax.optimization_barrier(array) if on_cpu() else array


def for_each_platform[Result](function: Callable[[], Result]) -> Result:
    """Calls `function` in the form for the platform that the program is later compiled for.

    Under a user's own jit that is not known yet, so both forms are traced and JAX keeps one.
    """
    if _form.value:
        return function()

    def in_form(name: str) -> Result:
        with using_form(name):
            return function()

    return jax.lax.platform_dependent(cpu=lambda: in_form(CPU), default=lambda: in_form(GPU))


def gradient_with_aux(function: Callable[[Any], Any], params: Any) -> Any:
    """The plain form first calls the function by itself, so that a breakpoint shows numbers."""
    if current_form() != PLAIN:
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
