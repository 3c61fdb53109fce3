"""Epochs of minibatch gradient steps on one batch."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from ppo_jax.algorithm.config import PPO
from ppo_jax.algorithm.objective import objective
from ppo_jax.algorithm.records import Batch, Learner, Losses, Memory
from ppo_jax.speed.shuffle import permutations

ADAM_EPSILON = 1e-5


def optimizer(ppo: PPO) -> optax.GradientTransformation:
    """Gives the direction of a step. The learning rate follows updates, not steps, so is apart."""
    return optax.chain(
        optax.clip_by_global_norm(ppo.max_grad_norm), optax.scale_by_adam(eps=ADAM_EPSILON)
    )


def update(
    ppo: PPO,
    learner: Learner,
    batch: Batch,
    memory: Memory,
    c_entropy: Array,
    learning_rate: Array,
    key: Array,
) -> tuple[Learner, Losses, Array]:
    """Returns the learner, the mean losses of the steps taken, and how many those were."""
    batch, memory = as_sequences(ppo, batch, memory)
    order = permutations(key, ppo.num_epochs, batch.starts.shape[1])
    minibatches = order.reshape(ppo.num_epochs * ppo.num_minibatches, -1)

    def gradient_step(carry: tuple[Learner, Array], now: tuple[Array, Array]) -> tuple[Any, Any]:
        (learner, going), (chosen, is_first) = carry, now
        minibatch = jax.tree.map(lambda leaf: leaf.at[:, chosen].get(mode="promise_in_bounds"), batch)
        first_memory = jax.tree.map(lambda leaf: leaf[chosen], memory)
        stepped, losses = descend(ppo, learner, minibatch, first_memory, c_entropy, learning_rate)
        # Before the first step the KL is only rounding error.
        going &= is_first | ~(losses.approx_kl > ppo.target_kl)
        learner = jax.tree.map(lambda new, old: jnp.where(going, new, old), stepped, learner)
        return (learner, going), (losses, going)

    is_first = jnp.arange(len(minibatches)) == 0
    (learner, _), (losses, taken) = jax.lax.scan(
        gradient_step, (learner, jnp.bool(True)), (minibatches, is_first)
    )
    return learner, jax.tree.map(lambda x: x.mean(where=taken), losses), taken.sum()


def descend(
    ppo: PPO,
    learner: Learner,
    minibatch: Batch,
    memory: Memory,
    c_entropy: Array,
    learning_rate: Array,
) -> tuple[Learner, Losses]:
    """One gradient step."""
    weights = learner.weights

    def loss_at(params: Any) -> tuple[Array, Losses]:
        return objective(ppo, weights._replace(params=params), minibatch, memory, c_entropy)

    gradient, losses = jax.grad(loss_at, has_aux=True)(weights.params)
    direction, optimizer_state = optimizer(ppo).update(gradient, learner.optimizer)
    params = optax.tree.add_scale(weights.params, -learning_rate, direction)
    learner = learner.replace(weights=weights._replace(params=params), optimizer=optimizer_state)
    return learner, losses._replace(grad_norm=optax.tree.norm(gradient))


def as_sequences(ppo: PPO, batch: Batch, memory: Memory) -> tuple[Batch, Memory]:
    """A recurrent network learns from whole columns of the rollout, and others from single steps."""
    if ppo.network.memory_size:
        return batch, memory
    empty = jnp.zeros((ppo.rollout_steps, 0), jnp.float32)
    steps = jax.tree.map(lambda leaf: leaf.reshape(1, ppo.rollout_steps, *leaf.shape[2:]), batch)
    return steps, Memory(empty, empty)
