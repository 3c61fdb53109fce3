"""Reduces one update to a few numbers."""

import dataclasses
import re
from contextlib import suppress

import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from ppo_jax.algorithm.divergence import first_not_finite
from ppo_jax.algorithm.policy import log_volume, logits_of
from ppo_jax.algorithm.records import (
    Batch,
    Evaluation,
    Metrics,
    Rollout,
    Stage,
    StepMetrics,
    Weights,
)
from ppo_jax.config.ppo import PPO
from ppo_jax.deferred import distrax
from ppo_jax.envs.actions import Choices, Continuous
from ppo_jax.errors import InputError
from ppo_jax.parts.entropy import BITS_PER_NAT
from ppo_jax.settings.contract import Caller

NEARLY_CERTAIN = 0.99
# Columns of the results that are neither settings nor fields of Metrics or Evaluation.
OTHER_COLUMNS = re.compile(
    r"run|env|seed|variant|steps?|status|train_return|area|config|action_probability_\d+|.*\..*"
)


def measure(
    ppo: PPO,
    rollout: Rollout,
    batch: Batch,
    policy: distrax.Distribution,
    stage: Stage,
    steps: StepMetrics,
    gradient_steps: Array,
    custom: dict[str, Array],
) -> Metrics:
    """`policy` [T, B] is the one that acted, and `custom` what parts have added so far."""
    outcome, ended = rollout.outcome, rollout.outcome.ended
    entropy = policy.entropy().mean() + log_volume(ppo)
    of_wrappers = {name: jnp.divide(*x.sum((0, 1))) for name, x in outcome.metrics.items()}
    custom = _checked_names(ppo, Caller(custom, steps.custom, of_wrappers).metrics)
    custom |= {f"info.{name}": values.mean(where=ended) for name, values in outcome.info.items()}
    # Returns cannot tell: NaN logits still pick an action, and environments accept it.
    diverged = (steps.diverged_in > 0) | ~jnp.isfinite(entropy)
    cause = first_not_finite(
        observation=rollout.inputs.observation,
        policy=(entropy, batch.log_prob),
        reward=outcome.score,
        value=batch.value,
        training_reward=batch.reward,
        advantage=(batch.advantage, batch.target),
    )
    target_variance = batch.target.var()
    explained = 1 - (batch.target - batch.value).var() / target_variance
    return Metrics(
        episodes=ended.sum(),
        episode_return=rollout.episode_return.mean(where=ended),
        episode_length=rollout.episode_length.mean(where=ended, dtype=jnp.float32),
        entropy_nats=entropy,
        entropy_bits=entropy * BITS_PER_NAT,
        current_c_entropy=stage.c_entropy,
        current_learning_rate=stage.learning_rate,
        policy_loss=steps.policy_loss,
        value_loss=steps.value_loss,
        approx_kl=steps.approx_kl,
        clip_fraction=steps.clip_fraction,
        grad_norm=steps.grad_norm,
        gradient_steps=gradient_steps,
        explained_variance=jnp.where(target_variance > 0, explained, jnp.nan),
        advantage_std=batch.advantage.std(),
        diverged=diverged,
        diverged_in=diverged * jnp.where(cause > 0, cause, steps.diverged_in),
        custom=custom,
        env_steps_a_step=None if outcome.env_steps is None else outcome.env_steps.max(),
        **_of_actions(ppo, policy, rollout.sample),
    )


def with_weights_checked(metrics: Metrics, weights: Weights) -> Metrics:
    """Extensions and running statistics change the weights after the last gradient step."""
    cause = first_not_finite(metrics.diverged_in, weights=ravel_pytree(weights)[0])
    return metrics.replace(diverged=cause > 0, diverged_in=cause)


def entropy_level(ppo: PPO, policy: distrax.Distribution) -> Array:
    """The mean entropy in the unit of `entropy.target`.

    That is a share of the most that the legal actions allow, or nats a dimension.
    """
    actions, entropy = ppo.task.actions, policy.entropy().mean()
    if not isinstance(actions, Choices):
        return entropy / actions.dimensions
    most = actions.max_entropy
    if (logits := logits_of(policy)) is not None:
        most = jnp.log(jnp.isfinite(logits).sum(-1)).mean() * len(actions.counts)  # type: ignore[assignment]
    return jnp.where(most > 0, entropy / most, 1.0).astype(jnp.float32)


def _of_actions(ppo: PPO, policy: distrax.Distribution, sample: Array) -> dict[str, Array]:
    actions = ppo.task.actions
    if isinstance(actions, Continuous):
        found = {"on_bound_share": actions.is_on_bound(sample).mean(dtype=jnp.float32)}
        with suppress(NotImplementedError):
            found["action_std"] = (policy.stddev().mean((0, 1)) * actions.scale).mean()
        return found
    assert isinstance(actions, Choices)
    found = {"entropy_share": entropy_level(ppo, policy)}
    if (logits := logits_of(policy)) is not None:
        table = logits.reshape(ppo.rollout_steps, len(actions.counts), -1)
        # A state with one legal action says nothing about collapse.
        has_choice = jnp.isfinite(table).sum((1, 2)) > len(actions.counts)
        is_certain = jnp.exp(table.max(-1).sum(-1)) > NEARLY_CERTAIN
        found["deterministic_share"] = is_certain.mean(where=has_choice, dtype=jnp.float32)
        found["action_probability"] = actions.in_a_row(jnp.exp(logits)).mean((0, 1))
    return found


def _checked_names(ppo: PPO, custom: dict[str, Array]) -> dict[str, Array]:
    ours = {x.name for x in dataclasses.fields(Metrics)} | {*Evaluation._fields, *ppo.settings()}
    for name in custom:
        if name in ours or OTHER_COLUMNS.fullmatch(name):
            raise InputError(
                f"A part adds the metric {name}, but that name is taken or has a dot, which marks "
                "a setting. Give it another."
            )
    return custom


def logged(metrics: Metrics) -> dict[str, Array]:
    """Those that go into the curves, by name."""
    names = (
        x.name
        for x in dataclasses.fields(metrics)
        if x.name not in ("diverged", "diverged_in", "custom")
    )
    named = {name: getattr(metrics, name) for name in names} | metrics.custom
    return {name: leaf for name, leaf in named.items() if leaf is not None}


def columns_of(metrics: Metrics) -> list[str]:
    return [
        f"{name}_{index}" if leaf.shape else name
        for name, leaf in logged(metrics).items()
        for index in range(leaf.size)
    ]
