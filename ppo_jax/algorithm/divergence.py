"""Says which quantity was the first to become NaN or infinite."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

# In the order in which an update computes them. A cause is a place in this list.
QUANTITIES = (
    "",
    "observation",
    "policy",
    "reward",
    "value",
    "training_reward",
    "advantage",
    "policy_loss",
    "value_loss",
    "bonus",
    "extension_loss",
    "gradient",
    "weights",
)


def first_not_finite(cause: Array | int = 0, **quantities: Any) -> Array:
    """[] `cause` if there is one already, or else the first of these pytrees that went wrong."""
    cause = jnp.int32(cause)
    for name, tree in quantities.items():
        for leaf in jax.tree.leaves(tree):
            if jnp.issubdtype(jnp.result_type(leaf), jnp.floating):
                is_first = (cause == 0) & ~jnp.isfinite(leaf).all()
                cause = jnp.where(is_first, QUANTITIES.index(name), cause)
    return cause
