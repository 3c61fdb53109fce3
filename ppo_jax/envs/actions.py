"""Action spaces. Each turns a network's outputs into a distribution, and samples into actions."""

import math
from collections.abc import Mapping
from typing import Any

import distrax
import jax
import jax.numpy as jnp
import numpy as np

from ppo_jax.errors import InputError
from ppo_jax.settings.part import Part, traced

NEARLY_CERTAIN = 0.99
# How far a log standard deviation can move from where it starts.
LOG_STD_BELOW, LOG_STD_ABOVE = 5.0, 2.0


class Actions(Part):
    """`policy` below is the parameters of the distribution, [..., size], as plain arrays."""

    @property
    def network_outputs(self) -> int:
        raise NotImplementedError

    @property
    def free_parameters(self) -> int:
        """How many parameters of the policy are learned directly, whatever the state."""
        return 0

    def policy(self, outputs: jax.Array, free: Any, mask: jax.Array | None) -> jax.Array:
        raise NotImplementedError

    def distribution(self, policy: jax.Array) -> distrax.Distribution:
        raise NotImplementedError

    def noise(self, key: jax.Array, batch: tuple[int, ...]) -> jax.Array:
        """All the randomness of a sample, so that it can be drawn ahead. Zero gives the mode."""
        raise NotImplementedError

    def sample(self, policy: jax.Array, noise: jax.Array) -> jax.Array:
        raise NotImplementedError

    def for_env(self, sample: jax.Array) -> Any:
        raise NotImplementedError

    def entropy_level(self, policy: jax.Array) -> jax.Array:
        """The mean entropy, in the unit of `entropy.target`."""
        raise NotImplementedError

    def diagnostics(self, policy: jax.Array) -> dict[str, jax.Array]:
        """Means over a batch [states, size], as fields of Metrics."""
        raise NotImplementedError


class Choices(Actions):
    """One categorical choice, or several independent ones. `policy` is their logits in a row."""

    counts: tuple[int, ...]
    shape: tuple[int, ...] = ()  # of an action
    first: tuple[int, ...] = ()  # the value of each choice's first option, if not 0
    structure: Any = None  # where an action is a tuple or dict of choices

    @property
    def network_outputs(self) -> int:
        return sum(self.counts)

    @property
    def max_entropy(self) -> float:
        return sum(map(math.log, self.counts))

    def policy(self, outputs: jax.Array, free: Any, mask: jax.Array | None) -> jax.Array:
        if mask is None:
            return outputs
        # With no legal option, as in some final states, all count as legal; the policy is not NaN.
        masks = [part | ~part.any(-1, keepdims=True) for part in self._split(mask)]
        return jnp.where(jnp.concatenate(masks, -1), outputs, -jnp.inf)

    def distribution(self, policy: jax.Array) -> distrax.Distribution:
        if len(self.counts) == 1:
            return distrax.Categorical(logits=policy)
        return distrax.Independent(distrax.Categorical(logits=self._padded(policy)), 1)

    def noise(self, key: jax.Array, batch: tuple[int, ...]) -> jax.Array:
        return jax.random.gumbel(key, (*batch, self.network_outputs), jnp.float32)

    def sample(self, policy: jax.Array, noise: jax.Array) -> jax.Array:
        noisy = policy + noise if len(self.counts) == 1 else self._padded(policy + noise)
        return jnp.argmax(noisy, -1).astype(jnp.int32)

    def for_env(self, sample: jax.Array) -> Any:
        batch = sample.shape if len(self.counts) == 1 else sample.shape[:-1]
        choices = sample.reshape(*batch, len(self.counts))
        if self.structure is not None:
            return self.structure.unflatten(jnp.unstack(choices, axis=-1))
        if self.first:
            choices = choices + jnp.broadcast_to(jnp.array(self.first, jnp.int32), choices.shape)
        return choices.reshape(batch + self.shape)

    def entropy_level(self, policy: jax.Array) -> jax.Array:
        """A share of the most that the legal actions allow."""
        most = jnp.log(jnp.isfinite(self._padded(policy)).sum(-1)).sum(-1).mean()
        return jnp.where(most > 0, self.distribution(policy).entropy().mean() / most, 1.0)

    def diagnostics(self, policy: jax.Array) -> dict[str, jax.Array]:
        probabilities = [jax.nn.softmax(logits) for logits in self._split(policy)]
        likeliest = math.prod(choice.max(-1) for choice in probabilities)
        # A state with one legal action says nothing about collapse.
        has_choice = jnp.isfinite(policy).sum(-1) > len(self.counts)
        return {
            "entropy_share": self.entropy_level(policy),
            "deterministic_share": jnp.mean(likeliest > NEARLY_CERTAIN, where=has_choice),
            "action_probability": jnp.concatenate(probabilities, -1).mean(0),
        }

    def _split(self, row: jax.Array) -> list[jax.Array]:
        return jnp.split(row, np.cumsum(self.counts)[:-1], axis=-1)

    def _padded(self, logits: jax.Array) -> jax.Array:
        """[..., size] -> [..., choices, most options]"""
        batch = [(0, 0)] * (logits.ndim - 1)
        padded = [
            jnp.pad(part, [*batch, (0, max(self.counts) - count)], constant_values=-jnp.inf)
            for count, part in zip(self.counts, self._split(logits), strict=True)
        ]
        return jnp.stack(padded, -2)


class Continuous(Actions):
    """A diagonal Gaussian. `policy` is its means followed by its log standard deviations."""

    shape: tuple[int, ...]
    low: Any = traced()  # [dimensions]
    high: Any = traced()  # [dimensions]

    @property
    def network_outputs(self) -> int:
        return math.prod(self.shape)

    @property
    def free_parameters(self) -> int:
        return self.network_outputs

    def policy(self, outputs: jax.Array, free: Any, mask: jax.Array | None) -> jax.Array:
        # Unit noise would nearly always fall outside a range as narrow as +-0.1.
        initial = jnp.log(jnp.clip((self.high - self.low) / 2, 1e-6, 1.0))
        reach = jnp.where(free < 0, LOG_STD_BELOW, LOG_STD_ABOVE)
        log_std = initial + reach * jnp.tanh(free / reach)  # unlike a clip, it keeps a gradient
        return jnp.concatenate([outputs, jnp.broadcast_to(log_std, outputs.shape)], -1)

    def distribution(self, policy: jax.Array) -> distrax.Distribution:
        mean, log_std = jnp.split(policy, 2, axis=-1)
        return distrax.Independent(distrax.Normal(mean, jnp.exp(log_std)), 1)

    def noise(self, key: jax.Array, batch: tuple[int, ...]) -> jax.Array:
        return jax.random.normal(key, (*batch, self.network_outputs), jnp.float32)

    def sample(self, policy: jax.Array, noise: jax.Array) -> jax.Array:
        mean, log_std = jnp.split(policy, 2, axis=-1)
        return mean + jnp.exp(log_std) * noise

    def for_env(self, sample: jax.Array) -> jax.Array:
        low, high = (jnp.broadcast_to(bound, sample.shape) for bound in (self.low, self.high))
        return jnp.clip(sample, low, high).reshape(sample.shape[:-1] + self.shape)

    def entropy_level(self, policy: jax.Array) -> jax.Array:
        """Nats a dimension."""
        return self.distribution(policy).entropy().mean() / self.network_outputs

    def diagnostics(self, policy: jax.Array) -> dict[str, jax.Array]:
        return {"action_std": jnp.exp(policy[:, self.network_outputs :]).mean()}


def actions_for(space: Any) -> Actions:
    """Goes by attributes, because other suites bring space classes of their own."""
    if hasattr(space, "nvec"):
        return Choices(counts=tuple(np.ravel(space.nvec).tolist()), shape=np.shape(space.nvec))
    if hasattr(space, "n"):
        return Choices(counts=(int(space.n),))
    if hasattr(space, "low"):
        return _box_actions(space)
    parts = getattr(space, "spaces", ())
    leaves, structure = jax.tree.flatten(dict(parts) if isinstance(parts, Mapping) else (*parts,))
    if not leaves or not all(hasattr(leaf, "n") for leaf in leaves):
        raise InputError(
            f"The action space {space!r} is not supported. Use Discrete, Box, or a Tuple or Dict "
            "of Discrete."
        )
    return Choices(counts=tuple(int(leaf.n) for leaf in leaves), structure=structure)


def _box_actions(space: Any) -> Actions:
    shape = (space.shape,) if isinstance(space.shape, int) else tuple(space.shape)
    low, high = (np.broadcast_to(bound, shape).ravel() for bound in (space.low, space.high))
    if not np.all(low <= high):
        raise InputError(f"The action bounds are the wrong way round: {low} to {high}.")
    if jnp.issubdtype(space.dtype, jnp.floating):
        return Continuous(shape=shape, low=low.astype(np.float32), high=high.astype(np.float32))
    low, high = low.astype(int), high.astype(int)
    return Choices(counts=tuple((high - low + 1).tolist()), shape=shape, first=tuple(low.tolist()))
