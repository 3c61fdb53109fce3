"""Calls a part's methods, holds them to their shapes, and collects the metrics that they add."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ppo_jax.errors import InputError
from ppo_jax.settings.part import Part

SCALAR = jax.ShapeDtypeStruct((), jnp.float32)

_collected: ContextVar[dict[str, Array] | None] = ContextVar("collected", default=None)


@contextmanager
def collecting_metrics() -> Iterator[dict[str, Array]]:
    """Gathers what parts log inside it, by name. An outer one does not get them too."""
    metrics: dict[str, Array] = {}
    with _collected.set(metrics):
        yield metrics


def dropping_metrics() -> AbstractContextManager[object]:
    """For a part that is called again, after or before the call that logs."""
    return collecting_metrics()


def log_metrics(source: str, metrics: Mapping[str, Any]) -> None:
    """Outside `collecting_metrics` they are only checked."""
    collected = _collected.get()
    for name, value in metrics.items():
        if not (isinstance(name, str) and name and name.isprintable()):
            raise InputError(f"{source} must name each metric by a line of text, not {name!r}.")
        if "." in name:
            raise InputError(
                f"{source} adds the metric {name}, but a dot marks a setting. Give it another name."
            )
        if not _fits(value, SCALAR):
            raise InputError(
                f"{source} gives {_shapes(value)} for the metric {name}, which must be a "
                "scalar of shape (). Take a mean."
            )
        if collected is None:
            continue
        if name in collected:
            raise InputError(f"{source} adds the metric {name}, which another part adds too.")
        collected[name] = jax.lax.stop_gradient(jnp.asarray(value, jnp.float32))


def merged_metrics(*several: Mapping[str, Array]) -> dict[str, Array]:
    with collecting_metrics() as merged:
        for metrics in several:
            log_metrics("A part", metrics)
    return merged


def checked_call(
    part: Part, method: str, *arguments: Any, like: Any = ..., or_scalar: bool = False
) -> Any:
    """The method's value, if that is shaped `like` this. It may return `(value, metrics)`."""
    result = with_usable_keys(getattr(part, method), *arguments)
    has_metrics = type(result) is tuple and len(result) == 2 and isinstance(result[1], Mapping)
    if has_metrics and (like is ... or not _fits(result, like)):
        result, metrics = result
        log_metrics(f"{type(part).__name__}.{method}", metrics)
    return check_like(part, method, result, SCALAR if or_scalar and _shape(result) == () else like)


def with_own_key[Record: Any](record: Record, number: int) -> Record:
    """Terms or an Experience for one part, so that two parts never draw the same numbers."""
    return record._replace(key=jax.random.fold_in(record.key, number))


def with_usable_keys(method: Callable[..., Any], *arguments: Any) -> Any:
    """Our keys are faster than JAX's own, but a sampler such as Poisson's takes only those."""
    try:
        return method(*arguments)
    except NotImplementedError:
        return method(*map(_with_threefry, arguments))


def as_threefry(key: Array) -> Array:
    return jax.random.wrap_key_data(jax.random.key_data(key), impl="threefry2x32")


def _with_threefry(argument: Any) -> Any:
    if "key" in getattr(argument, "_fields", ()):
        return argument._replace(key=as_threefry(argument.key))
    is_key = isinstance(argument, Array) and jnp.issubdtype(argument.dtype, jax.dtypes.prng_key)
    return as_threefry(argument) if is_key else argument


def check_like(part: Part, method: str, result: Any, like: Any) -> Any:
    """`result` in the dtypes of `like`, if it has its structure and shapes.

    In `like`, `...` stands for anything and a class for any of its instances.
    """
    if not _fits(result, like):
        raise InputError(
            f"{type(part).__name__}.{method} must return {_shapes(like)}, "
            f"but returned {_shapes(result)}."
        )

    def typed(wanted: Any, given: Any) -> Any:
        if wanted is ... or isinstance(wanted, type):
            return given
        dtype = wanted.dtype
        if jnp.issubdtype(jnp.result_type(given), jnp.floating) > jnp.issubdtype(
            dtype, jnp.inexact
        ):
            raise InputError(
                f"{type(part).__name__}.{method} returned floats where its state began as {dtype}. "
                "Begin with floats, as in jnp.zeros(()) or 0.0."
            )
        return jnp.asarray(given, dtype)

    return jax.tree.map(typed, like, result)


def strongly_typed(tree: Any) -> Any:
    """A state with Python's numbers or weak types in it would cost a second compilation."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.asarray(leaf).dtype), tree)


def _fits(result: Any, like: Any) -> bool:
    def fits(wanted: Any, given: Any) -> bool:
        if wanted is ... or isinstance(wanted, type):
            return wanted is ... or isinstance(given, wanted)
        return _shape(given) == _shape(wanted)

    try:
        return all(jax.tree.leaves(jax.tree.map(fits, like, result)))
    except ValueError:  # another structure
        return False


def _shape(leaf: Any) -> tuple[int, ...] | None:
    return () if isinstance(leaf, int | float) else getattr(leaf, "shape", None)


def _shapes(tree: Any) -> str:
    class Text(str):
        def __repr__(self) -> str:
            return str(self)

    def describe(leaf: Any) -> Text:
        if leaf is ...:
            return Text("anything")
        if isinstance(leaf, type) or _shape(leaf) is None:
            return Text(f"a {(leaf if isinstance(leaf, type) else type(leaf)).__name__}")
        return Text(f"shape {_shape(leaf)}")

    return repr(jax.tree.map(describe, tree, is_leaf=lambda x: hasattr(x, "log_prob")))[:400]
