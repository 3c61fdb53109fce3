"""What one gradient step minimises."""

import jax.numpy as jnp
from jax import Array

from ppo_jax.algorithm.divergence import first_not_finite
from ppo_jax.algorithm.records import Batch, Learner, Stage, StepMetrics
from ppo_jax.algorithm.views import terms_of, with_own_key
from ppo_jax.config.ppo import PPO
from ppo_jax.parts.bonuses import Shannon
from ppo_jax.settings.contract import Caller


def objective(
    ppo: PPO, learner: Learner, minibatch: Batch, stage: Stage
) -> tuple[Array, StepMetrics]:
    """policy loss + c_value * value loss - c_entropy * bonus + the extensions' losses"""
    call = Caller()
    if ppo.normalize_advantages:
        minibatch = minibatch._replace(advantage=standardized(minibatch.advantage))
    terms = terms_of(ppo, learner.weights, minibatch, stage, call)
    each = terms.ratio

    losses = {
        "policy_loss": call(ppo.loss, "__call__", with_own_key(terms, 0), like=each).mean(),
        "value_loss": call(ppo.loss, "value_loss", with_own_key(terms, 1), like=each).mean(),
    }
    total = losses["policy_loss"] + ppo.c_value * losses["value_loss"]
    if ppo.entropy_in == "loss":
        bonus = call(ppo.bonus, "__call__", with_own_key(terms, 2), like=each).mean()
        total -= stage.c_entropy * bonus
        losses |= {} if type(ppo.bonus) is Shannon else {"bonus": bonus}  # finite with the policy
    for index, (extension, own) in enumerate(zip(ppo.extension, learner.extensions, strict=True)):
        given = own.params, own.state, with_own_key(terms, 3 + index)
        further = call(extension, "loss", *given, like=each, or_scalar=True).mean()
        losses["extension_loss"] = losses.get("extension_loss", 0) + further
        total += further

    log_ratio = terms.log_prob - terms.old_log_prob
    return total, StepMetrics(
        policy_loss=losses["policy_loss"],
        value_loss=losses["value_loss"],
        approx_kl=(jnp.expm1(log_ratio) - log_ratio).mean(),
        clip_fraction=(jnp.abs(terms.ratio - 1) > ppo.clip_eps).mean(dtype=jnp.float32),
        grad_norm=jnp.float32(0),  # not known until the gradient is
        diverged_in=first_not_finite(**losses),
        custom=call.metrics,
    )


def standardized(advantage: Array) -> Array:
    """A lone advantage stays as it is: centring would turn it into 0 and stop all learning."""
    if advantage.size == 1:
        return advantage
    return (advantage - advantage.mean()) / (advantage.std() + 1e-8)
