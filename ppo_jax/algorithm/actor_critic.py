"""A policy head and a value head, each on its own trunk or both on one."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from ppo_jax.envs.actions import Actions
from ppo_jax.parts.layers import Dense
from ppo_jax.parts.networks import Network


class Trunk(nn.Module):
    """Gives the layers that a Network makes a place in the parameter tree."""

    network: Network

    @nn.compact
    def __call__(
        self, observation: Any, memory: jax.Array, starts: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        rows = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), observation)
        return self.network.unroll(rows, memory, starts)


class ActorCritic(nn.Module):
    """Reads observations [time, batch, ...], memory [batch, memory] and starts [time, batch].

    `act` and `value` also return the memory after each step, [time, batch, memory].
    """

    network: Network
    actions: Actions

    def setup(self) -> None:
        self.actor = Trunk(self.network)
        self.critic = self.actor if self.network.shared else Trunk(self.network)
        self.policy_head = Dense(self.actions.network_outputs, gain=0.01)
        self.value_head = Dense(1, gain=1.0)
        size = self.actions.free_parameters
        self.free = self.param("free", nn.initializers.zeros, size, jnp.float32) if size else None

    def act(
        self, observation: Any, mask: jax.Array | None, memory: jax.Array, starts: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """The policy's parameters, [time, batch, size]."""
        features, memories = self.actor(observation, memory, starts)
        return self._policy(features, mask, starts), memories

    def value(
        self, observation: Any, memory: jax.Array, starts: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """[time, batch]"""
        features, memories = self.critic(observation, memory, starts)
        return self.value_head(features).reshape(starts.shape), memories

    def __call__(
        self, observation: Any, mask: jax.Array | None, memory: Any, starts: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Policy and value at once, from the pair of memories. A shared trunk runs once."""
        features, _ = self.actor(observation, memory.actor, starts)
        policy = self._policy(features, mask, starts)
        if not self.network.shared:
            features, _ = self.critic(observation, memory.critic, starts)
        return policy, self.value_head(features).reshape(starts.shape)

    def _policy(self, features: jax.Array, mask: jax.Array | None, starts: jax.Array) -> jax.Array:
        outputs = self.policy_head(features).reshape(*starts.shape, -1)
        return self.actions.policy(outputs, self.free, mask)
