"""The metrics of a chunk of updates as one array, which takes one kernel to fill and one copy."""

from dataclasses import fields
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from ppo_jax.algorithm.records import Metrics


class Table(struct.PyTreeNode):
    values: jax.Array  # [updates, columns]
    diverged: jax.Array  # [updates]
    columns: tuple[str, ...] = struct.field(pytree_node=False)

    @classmethod
    def blank(cls, shapes: Metrics, updates: int) -> "Table":
        columns = tuple(
            f"{name}_{index}" if leaf.shape else name
            for name, leaf in _logged(shapes).items()
            for index in range(leaf.size)
        )
        values = jnp.zeros((updates, len(columns)), jnp.float32)
        return cls(values, jnp.zeros(updates, bool), columns)

    def with_row(self, row: jax.Array, metrics: Metrics) -> "Table":
        values = jnp.hstack(list(_logged(metrics).values()), dtype=jnp.float32)
        return self.replace(
            values=self.values.at[row].set(values, mode="promise_in_bounds"),
            diverged=self.diverged.at[row].set(metrics.diverged, mode="promise_in_bounds"),
        )


def _logged(metrics: Metrics) -> dict[str, Any]:
    named = {field.name: getattr(metrics, field.name) for field in fields(metrics)}
    return {name: leaf for name, leaf in named.items() if leaf is not None and name != "diverged"}
