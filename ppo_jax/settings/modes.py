"""JAX's process-wide options that change numbers. They are part of what a run is."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import jax

from ppo_jax.settings.values import Value

# The context that sets each option, and its usual value.
OPTIONS: dict[str, tuple[Any, Any]] = {
    "jax_enable_x64": (jax.enable_x64, False),
    "jax_default_prng_impl": (jax.default_prng_impl, "threefry2x32"),
    "jax_threefry_partitionable": (jax.threefry_partitionable, True),
}


def current_modes() -> dict[str, Value]:
    """The options that are not as usual."""
    now = {name: getattr(jax.config, name) for name in OPTIONS}
    return {name: value for name, value in now.items() if value != OPTIONS[name][1]}


@contextmanager
def in_modes(modes: Mapping[str, Value]) -> Iterator[None]:
    """For this thread, whatever the process was started with."""
    now = current_modes()
    with ExitStack() as stack:
        for name, (context, usual) in OPTIONS.items():
            if modes.get(name) != now.get(name):
                stack.enter_context(context(modes.get(name, usual)))
        yield
