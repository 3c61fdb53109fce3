"""Turns any observation into what a network reads: float32 arrays, and perhaps an action mask."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ppo_jax.envs.facts import Facts
from ppo_jax.errors import InputError

MASK_KEY = "action_mask"

# An observation as rollouts store it: one flat, compact array for each of the environment's.
Packed = tuple[jax.Array, ...]


@dataclass(frozen=True)
class Channel:
    """One array of an observation."""

    shape: tuple[int, ...]
    stored_as: np.dtype
    categories: int = 0  # a Discrete value becomes one-hot
    scale: float = 1.0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def feature_shape(self) -> tuple[int, ...]:
        return self.shape or (self.categories or 1,)

    def pack(self, leaf: Any) -> jax.Array:
        array = jnp.asarray(leaf)
        batch = array.shape[: max(array.ndim - len(self.shape), 0)]
        if array.shape != batch + self.shape:
            raise InputError(
                f"Expected an observation of shape {self.shape}, or a batch of them, "
                f"not {array.shape}."
            )
        return array.astype(self.stored_as).reshape(*batch, self.size)

    def features(self, stored: jax.Array) -> jax.Array:
        """[..., size] -> [..., *feature_shape]"""
        if self.categories:
            return jax.nn.one_hot(stored[..., 0], self.categories, dtype=jnp.float32)
        return (stored.astype(jnp.float32) * self.scale).reshape(
            stored.shape[:-1] + self.feature_shape
        )


@dataclass(frozen=True)
class Observations:
    """How to store and read the observations of one environment."""

    channels: tuple[Channel, ...]
    structure: Any  # the pytree that the channels are the leaves of
    most_ones: int  # see Facts

    @classmethod
    def describe(cls, example: Any, space: Any, facts: Facts) -> "Observations":
        """Shapes and dtypes come from a real observation, since declared spaces are often wrong."""
        leaves, structure = jax.tree.flatten_with_path(example)
        binary = facts.binary_observations
        channels = [_channel(leaf, _subspace(space, path), binary) for path, leaf in leaves]
        return cls(tuple(channels), structure, facts.most_ones)

    @property
    def stored_bytes(self) -> int:
        return sum(c.size * c.stored_as.itemsize for c in self.channels)

    @property
    def num_features(self) -> int:
        return sum(math.prod(channel.feature_shape) for channel in self.channels)

    def pack(self, observation: Any) -> Packed:
        """One observation, or a batch with any leading axes -> [..., size] for each channel."""
        leaves = self.structure.flatten_up_to(observation)
        return tuple(map(Channel.pack, self.channels, leaves))

    def features(self, packed: Packed) -> Any:
        """The environment's own structure, with float32 leaves [..., *feature_shape]."""
        pairs = zip(self.channels, packed, strict=True)
        return self.structure.unflatten([channel.features(array) for channel, array in pairs])

    def mask(self, packed: Packed) -> jax.Array | None:
        """[..., actions] True where an action is legal, if the environment says."""
        observation = self.structure.unflatten(packed)
        if isinstance(observation, Mapping) and MASK_KEY in observation:
            return observation[MASK_KEY].astype(bool)
        return None

    def blank(self, *batch: int) -> Packed:
        return tuple(jnp.zeros((*batch, c.size), c.stored_as) for c in self.channels)


def _channel(leaf: Any, space: Any, binary: bool) -> Channel:
    if hasattr(space, "n") and jnp.issubdtype(leaf.dtype, jnp.integer) and not leaf.shape:
        return Channel((), np.dtype(np.int32), categories=int(space.n))
    if binary or leaf.dtype == bool:
        return Channel(leaf.shape, np.dtype(np.uint8))
    if leaf.dtype == np.uint8:
        is_pixels = np.all(np.asarray(getattr(space, "high", 0)) == 255)
        return Channel(leaf.shape, np.dtype(np.uint8), scale=1 / 255 if is_pixels else 1.0)
    return Channel(leaf.shape, np.dtype(np.float32))


def _subspace(space: Any, path: tuple[Any, ...]) -> Any:
    """The declared space of one leaf, or None."""
    for entry in path:
        step = next(getattr(entry, name) for name in ("key", "idx", "name") if hasattr(entry, name))
        try:
            space = space.spaces[step]
        except (AttributeError, LookupError, TypeError):
            return None
    return space
