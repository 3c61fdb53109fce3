"""Random keys that are cheap inside a loop."""

import jax
import jax.numpy as jnp
import numpy as np

# Update n uses stream n, which is below 2**31.
INIT_STREAM, EVALUATION_STREAM = np.uint32(2**31), np.uint32(2**31 + 1)


def stream(key: jax.Array, number: jax.Array | np.uint32) -> jax.Array:
    """A Philox key for the `number`th stream of a key of any kind.

    On a CPU, each use of JAX's default generator is a loop of some eighty tiny kernels, and each
    environment step has several. Philox fuses into one. It is made to give unrelated streams
    for any two keys, however alike, so the number needs no hashing.
    """
    words = jax.random.key_data(key)[-2:] ^ (jnp.uint32(number) * np.array([1, 0], np.uint32))
    return jax.random.wrap_key_data(words, impl="philox4x32")


def any_key() -> jax.Array:
    """A key of the kind that training uses, for finding shapes."""
    return jax.random.wrap_key_data(jnp.zeros(2, jnp.uint32), impl="philox4x32")
