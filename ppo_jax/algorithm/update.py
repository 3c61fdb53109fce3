"""Epochs of minibatch gradient steps on one batch."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from ppo_jax.algorithm.objective import objective
from ppo_jax.algorithm.records import Batch, Learner, Losses, Memory
from ppo_jax.config.ppo import PPO
from ppo_jax.speed.shuffle import permutations

ADAM_EPSILON = 1e-5


class Descent(NamedTuple):
    """The parameters are one vector here, which halves the number of kernels to compile and run."""

    params: Array  # [parameters]
    optimizer: Any
    going: Array  # [] false once target_kl has ended the update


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
    sequences, memory = as_sequences(ppo, batch, memory)
    order = permutations(key, ppo.num_epochs, len(sequences.starts))
    minibatches = order.reshape(ppo.num_epochs * ppo.num_minibatches, -1)

    params, unravel = ravel_pytree(learner.weights.params)

    def gradient_step(now: Descent, turn: tuple[Array, Array]) -> tuple[Descent, Any]:
        chosen, is_first = turn
        picked, first_memory = jax.tree.map(
            lambda leaf: leaf.at[chosen].get(mode="promise_in_bounds"), (sequences, memory)
        )
        minibatch = jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), picked)

        def loss_at(params: Any) -> tuple[Array, Losses]:
            weights = learner.weights._replace(params=params)
            return objective(ppo, weights, minibatch, first_memory, c_entropy)

        gradients, losses = jax.grad(loss_at, has_aux=True)(unravel(now.params))
        gradient = ravel_pytree(gradients)[0]
        direction, optimizer_state = optimizer(ppo).update(gradient, now.optimizer)
        # Before the first step the KL is only rounding error.
        going = now.going & (is_first | ~jnp.greater(losses.approx_kl, ppo.target_kl))
        stepped = Descent(now.params - learning_rate * direction, optimizer_state, going)
        after = optax.tree.where(going, stepped, now._replace(going=going))
        return after, (losses._replace(grad_norm=optax.tree.norm(gradient)), going)

    start = Descent(params, learner.optimizer, jnp.bool(True))
    turns = minibatches, jnp.arange(len(minibatches)) == 0
    end, (losses, taken) = jax.lax.scan(gradient_step, start, turns)
    weights = learner.weights._replace(params=unravel(end.params))
    mean_losses = jax.tree.map(lambda x: x.mean(where=taken), losses)
    return learner.replace(weights=weights, optimizer=end.optimizer), mean_losses, taken.sum()


def as_sequences(ppo: PPO, batch: Batch, memory: Memory) -> tuple[Batch, Memory]:
    """[T, B] -> [S, L]: whole columns for a recurrent network, and single steps for others."""
    if ppo.network.memory_size:
        return jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), batch), memory
    empty = jnp.zeros((ppo.rollout_steps, 0), jnp.float32)
    steps = jax.tree.map(lambda leaf: leaf.reshape(ppo.rollout_steps, 1, *leaf.shape[2:]), batch)
    return steps, Memory(empty, empty)
