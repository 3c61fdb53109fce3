"""What one gradient step minimises."""

import jax.numpy as jnp
from jax import Array

from ppo_jax.algorithm.policy import policy_and_values
from ppo_jax.algorithm.records import Batch, Losses, Memory, PolicyTerms, Weights
from ppo_jax.config.ppo import PPO


def objective(
    ppo: PPO, weights: Weights, minibatch: Batch, memory: Memory, c_entropy: Array
) -> tuple[Array, Losses]:
    """policy loss + c_value * value loss - c_entropy * entropy"""
    policy, value = policy_and_values(ppo, weights, minibatch.observation, memory, minibatch.starts)
    distribution = ppo.task.actions.distribution(policy)
    log_prob = distribution.log_prob(minibatch.sample)
    log_ratio = log_prob - minibatch.log_prob
    terms = PolicyTerms(
        ratio=jnp.exp(log_ratio),
        log_prob=log_prob,
        advantage=standardized(minibatch.advantage)
        if ppo.normalize_advantages
        else minibatch.advantage,
        policy=distribution,
        old_policy=ppo.task.actions.distribution(minibatch.policy),
        clip_eps=ppo.clip_eps,
    )
    losses = Losses(
        policy_loss=ppo.loss(terms).mean(),
        value_loss=value_loss(ppo, value, minibatch).mean(),
        approx_kl=(jnp.expm1(log_ratio) - log_ratio).mean(),
        clip_fraction=(jnp.abs(terms.ratio - 1) > ppo.clip_eps).mean(dtype=jnp.float32),
        grad_norm=jnp.float32(0),  # not known until the gradient is
    )
    total = losses.policy_loss + ppo.c_value * losses.value_loss
    if ppo.entropy_in == "loss":
        total -= c_entropy * distribution.entropy().mean()
    return total, losses


def value_loss(ppo: PPO, value: Array, minibatch: Batch) -> Array:
    """[L, S] Half the squared error."""
    error = jnp.square(value - minibatch.target)
    if ppo.clip_value:
        clipped = minibatch.value + jnp.clip(value - minibatch.value, -ppo.clip_eps, ppo.clip_eps)
        error = jnp.maximum(error, jnp.square(clipped - minibatch.target))
    return error / 2


def standardized(advantage: Array) -> Array:
    """A lone advantage stays as it is: centring would turn it into 0 and stop all learning."""
    if advantage.size == 1:
        return advantage
    return (advantage - advantage.mean()) / (advantage.std() + 1e-8)
