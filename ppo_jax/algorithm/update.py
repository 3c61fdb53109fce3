"""Epochs of minibatch gradient steps on one batch."""

from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax
from jax import Array

from ppo_jax.algorithm.divergence import first_not_finite
from ppo_jax.algorithm.networks import no_memory
from ppo_jax.algorithm.objective import objective
from ppo_jax.algorithm.records import Batch, Learner, Stage, StepMetrics
from ppo_jax.config.ppo import PPO
from ppo_jax.errors import InputError, blaming
from ppo_jax.settings.contract import Caller
from ppo_jax.speed.flat import packer_for
from ppo_jax.speed.forms import gradient_with_aux
from ppo_jax.speed.loops import scan
from ppo_jax.speed.shuffle import permutations


class Trained(NamedTuple):
    """The networks, or an extension. Each has its own optimiser state and gradient norm."""

    params: Any
    optimizer: Any


def initial_optimizer(ppo: PPO, params: Any, owner: str = "the networks") -> Any:
    if not jax.tree.leaves(params):
        return ()
    name = f"{type(ppo.optimizer).__name__}.transform"
    optimizer = Caller()(ppo.optimizer, "transform", ppo.learning_rate)
    if not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        raise InputError(f"{name} must return an optax transformation, not {optimizer!r}.")
    with blaming(f"{name} fails on the parameters of {owner}."):
        state = optimizer.init(params)
    if optax.tree.get_all_with_path(state, "hyperparams"):
        raise InputError(
            f"{name} uses inject_hyperparams, which would keep "
            "the first learning rate for ever. Leave it out: floats are traced already."
        )
    return state


def update(
    ppo: PPO, learner: Learner, batch: Batch, stage: Stage, call: Caller
) -> tuple[Learner, StepMetrics, Array]:
    """Learn from a batch [T, B].

    Returns:
        The learner, the mean metrics of the steps that were taken, and how many those were.
    """
    batch = as_sequences(ppo, batch)
    order = permutations(stage.key, ppo.num_epochs, batch.value.shape[1])
    minibatches = order.reshape(ppo.num_epochs * ppo.num_minibatches, -1)
    optimizer = call(ppo.optimizer, "transform", stage.learning_rate)
    clip = optax.clip_by_global_norm(ppo.max_grad_norm)
    elementwise = ppo.optimizer.elementwise and ppo.optimizer.vouches("elementwise", "transform")
    pack, unpack = packer_for([own.params for own in _trained(learner)], elementwise)

    def descend(own: Trained, gradient: Any) -> Trained:
        if not jax.tree.leaves(gradient):
            return own
        clipped = clip.update(gradient, optax.EmptyState())[0]
        steps, state = optimizer.update(clipped, own.optimizer, own.params)
        return Trained(
            optax.apply_updates(own.params, steps), optax.tree.cast_like(state, own.optimizer)
        )

    def gradient_step(carry: Any, number: Array) -> Any:
        trained, going = carry
        chosen = minibatches[number]
        minibatch = jax.tree.map(lambda x: x.at[:, chosen].get(mode="promise_in_bounds"), batch)
        now = stage._replace(key=jax.random.fold_in(stage.key, number + jnp.uint32(2**31)))

        def loss_at(params: list[Any]) -> tuple[Array, StepMetrics]:
            return objective(ppo, _with_params(learner, params), minibatch, now)

        gradients, metrics = gradient_with_aux(loss_at, unpack([x.params for x in trained]))
        gradients = pack(gradients)
        stepped = list(map(descend, trained, gradients, strict=True))
        norms = [jnp.float32(optax.tree.norm(gradient)) for gradient in gradients]
        cause = first_not_finite(metrics.diverged_in, gradient=norms, weights=stepped[0].params)
        metrics = metrics._replace(grad_norm=norms[0], diverged_in=cause)
        # Before the first step the KL is only rounding error.
        going &= (number == 0) | ~jnp.greater(metrics.approx_kl, ppo.target_kl)
        return (optax.tree.where(going, stepped, trained), going), (metrics, going)

    start = pack(_trained(learner)), jnp.bool(True)
    numbers = jnp.arange(len(minibatches), dtype=jnp.uint32)
    (trained, _), (metrics, taken) = scan(gradient_step, start, numbers, small=1)
    causes = jnp.where(taken, metrics.diverged_in, 0)
    mean = jax.tree.map(lambda x: x.mean(where=taken), metrics)
    mean = mean._replace(diverged_in=causes[jnp.argmax(causes > 0)])
    return _with_trained(learner, unpack(trained)), mean, taken.sum()


def as_sequences(ppo: PPO, batch: Batch) -> Batch:
    """A recurrent network learns from whole columns [T, B], and any other from [1, T * B]."""
    chex.assert_shape(batch.value, (ppo.rollout_length, ppo.num_envs))
    if ppo.network.memory_size:
        return batch
    batch = batch._replace(inputs=batch.inputs._replace(memory=None))  # type: ignore[arg-type]
    batch = jax.tree.map(lambda x: x.reshape(1, ppo.rollout_steps, *x.shape[2:]), batch)
    return batch._replace(inputs=batch.inputs._replace(memory=no_memory(ppo, 1, ppo.rollout_steps)))


def _trained(learner: Learner) -> list[Trained]:
    extensions = [Trained(own.params, own.optimizer) for own in learner.extensions]
    return [Trained(learner.weights.params, learner.optimizer), *extensions]


def _with_params(learner: Learner, params: list[Any]) -> Learner:
    pairs = zip(_trained(learner), params, strict=True)
    return _with_trained(learner, [own._replace(params=new) for own, new in pairs])


def _with_trained(learner: Learner, trained: list[Trained]) -> Learner:
    networks, *others = trained
    pairs = zip(learner.extensions, others, strict=True)
    return learner.replace(
        weights=learner.weights._replace(params=networks.params),
        optimizer=networks.optimizer,
        extensions=tuple(own._replace(**new._asdict()) for own, new in pairs),
    )
