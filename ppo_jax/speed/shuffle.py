"""Random permutations without a sort."""

import jax
import jax.numpy as jnp
from jax import Array

from ppo_jax.speed.loops import scan

# Two items stay linked only if they meet the same swaps, which halves with every round.
SPARE_ROUNDS = 10


def permutations(key: Array, count: int, size: int) -> Array:
    """[count, size] Independent permutations of range(size).

    The swap-or-not shuffle of Hoang, Morris and Rogaway (2012): each round pairs position x with
    (pivot - x) mod size, and a keyed coin decides for each pair whether the two swap.
    """
    rounds = size.bit_length() + SPARE_ROUNDS
    pivots, salts = jax.random.bits(key, (2, rounds, count, 1), jnp.uint32)

    def swap(positions: Array, keys: tuple[Array, Array]) -> tuple[Array, None]:
        pivot, salt = keys
        partners = jnp.where(pivot >= positions, pivot, pivot + size) - positions
        heads = _scramble(jnp.maximum(positions, partners) ^ salt) >> 31 == 1
        return jnp.where(heads, partners, positions), None

    start = jnp.tile(jnp.arange(size, dtype=jnp.uint32), (count, 1))
    return scan(swap, start, (pivots % size, salts), copies=4)[0]


def _scramble(bits: Array) -> Array:
    """The multiply and shift steps of MurmurHash3's finaliser."""
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B)
    return (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
