"""Layers that draw random numbers, such as dropout.

A sample keeps its key from acting to learning, so that it meets the same network both times. With
new masks, the probability ratio would measure the masks and not the update (Hausknecht and
Wagener, 2022).
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from ppo_jax.algorithm.records import Memory


def switched(on: bool) -> AbstractContextManager[None]:
    """Each nn.Dropout follows `on`, unless it says `deterministic=True`. Rates may be traced."""

    def intercept(call: Any, arguments: Any, named: Any, context: Any) -> Any:
        layer = context.module
        if not isinstance(layer, nn.Dropout) or context.method_name != "__call__":
            return call(*arguments, **named)
        given = dict(zip(("inputs", "deterministic"), arguments, strict=False), **named)
        inputs, kept = given["inputs"], 1 - layer.rate
        if not on or layer.deterministic or given.get("deterministic"):
            return inputs
        alike = [axis % inputs.ndim for axis in layer.broadcast_dims]
        shape = [1 if axis in alike else size for axis, size in enumerate(inputs.shape)]
        mask = jax.random.bernoulli(layer.make_rng(layer.rng_collection), kept, shape)
        return jnp.where(mask, inputs / jnp.maximum(kept, 1e-6), 0).astype(inputs.dtype)

    return nn.intercept_methods(intercept)


def sample_by_sample(
    run: Callable[..., Any], observation: Any, memory: Memory, starts: Array, keys: Array
) -> Any:
    """Call `run(observation, memory, starts, key)` on one step of one sequence at a time.

    `run` returns heads by name and anything else. Both come back with leading axes [L, S].
    """

    def one(observation: Any, memory: Memory, start: Array, key: Array) -> Any:
        observation, start = jax.tree.map(lambda x: x[None, None], (observation, start))
        heads, rest = run(observation, jax.tree.map(lambda x: x[None], memory), start, key)
        heads = jax.tree.map(lambda x: x[0, 0], heads)
        after = memory._replace(**{name: head.memories for name, head in heads.items()})
        return after, (heads, rest)

    def step(memory: Memory, now: Any) -> Any:
        return jax.vmap(one)(now[0], memory, *now[1:])

    return jax.lax.scan(step, memory, (observation, starts, keys))[1]
