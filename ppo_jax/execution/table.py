"""The metrics of a chunk of updates as one array, which takes one kernel to fill and one copy."""

import jax
import jax.numpy as jnp
from flax import struct

from ppo_jax.algorithm.records import Metrics
from ppo_jax.pure.columns import columns_of, logged


class Table(struct.PyTreeNode):
    values: jax.Array  # [updates, columns]
    diverged_in: jax.Array  # [updates] as in Metrics
    columns: tuple[str, ...] = struct.field(pytree_node=False)
    custom: tuple[str, ...] = struct.field(pytree_node=False)  # those that parts and `info` added

    @classmethod
    def blank(cls, shapes: Metrics, updates: int) -> Table:
        columns = tuple(columns_of(shapes))
        values = jnp.zeros((updates, len(columns)), jnp.float32)
        return cls(values, jnp.zeros(updates, jnp.int32), columns, tuple(shapes.custom))

    def with_row(self, row: jax.Array, metrics: Metrics) -> Table:
        values = jnp.hstack(list(logged(metrics).values()), dtype=jnp.float32)
        cause = metrics.diverged_in.astype(jnp.int32)
        return self.replace(
            values=self.values.at[row].set(values, mode="promise_in_bounds"),
            diverged_in=self.diverged_in.at[row].set(cause, mode="promise_in_bounds"),
        )
