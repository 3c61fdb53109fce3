"""Random keys that are cheap inside a loop."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.random import define_prng_impl

from ppo_jax.speed.platforms import computed_once

# Update n uses stream n, which is below 2**31.
INIT_STREAM, EVALUATION_STREAM = np.uint32(2**31), np.uint32(2**31 + 1)


def stream(key: Array, number: Array | np.uint32) -> Array:
    """A Philox key for the `number`th stream of a key of any kind.

    On a CPU, each use of JAX's default generator is a loop of some eighty tiny kernels, and each
    environment step has several. Philox fuses into one. It is made to give unrelated streams
    for any two keys, however alike, so the number needs no hashing.
    """
    words = jax.random.key_data(key)[-2:] ^ (jnp.uint32(number) * np.array([1, 0], np.uint32))
    return jax.random.wrap_key_data(words, impl=PHILOX)


def gradient_step_key(update_key: Array, number: Array) -> Array:
    """Apart from the keys of parts, which fold small numbers into the same key."""
    return jax.random.fold_in(update_key, number + jnp.uint32(2**31))


def any_key() -> Array:
    """A key of the kind that training uses, for finding shapes."""
    return jax.random.wrap_key_data(jnp.zeros(2, jnp.uint32), impl=PHILOX)


def _seed(seed: Array) -> Array:
    return jax.random.key_data(jax.random.key(seed, impl="philox4x32"))


def _split(words: Array, shape: tuple[int, ...]) -> Array:
    return computed_once(jax.random.key_data(jax.random.split(_key(words), shape)))


def _fold_in(words: Array, number: Any) -> Array:
    folded = jax.random.fold_in(_key(words), computed_once(number))
    return computed_once(jax.random.key_data(folded))


def _bits(words: Array, width: int, shape: tuple[int, ...]) -> Array:
    return computed_once(jax.random.bits(_key(words), shape, f"uint{width}"))


def _key(words: Array) -> Array:
    return jax.random.wrap_key_data(computed_once(words), impl="philox4x32")


# The numbers of JAX's own Philox. A CPU would repeat its ten rounds in every kernel that reads one.
PHILOX: Any = define_prng_impl(
    key_shape=(2,),
    seed=_seed,
    split=_split,
    random_bits=_bits,
    fold_in=_fold_in,
    name="ppo_jax_philox",
    tag="philox",
)
