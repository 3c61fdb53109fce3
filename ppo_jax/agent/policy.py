"""From the actor's outputs to a distribution over legal actions, and to samples from it."""

from typing import Any

import distrax
import jax
import jax.numpy as jnp
from jax import Array

from ppo_jax.config.ppo import PPO
from ppo_jax.envs.actions import Choices
from ppo_jax.envs.observations import Packed
from ppo_jax.errors import InputError
from ppo_jax.parts.distributions import independent
from ppo_jax.settings.contract import checked_call, dropping_metrics, with_usable_keys
from ppo_jax.speed.batching import over_envs


def policy_at(ppo: PPO, outputs: Array, observation: Packed) -> distrax.Distribution:
    """For `outputs` [..., P] at the observations [..., size] that they were computed from."""
    with dropping_metrics():  # only the policy that is being trained logs
        return logged_policy_at(ppo, outputs, observation)


def logged_policy_at(ppo: PPO, outputs: Array, observation: Packed) -> distrax.Distribution:
    actions, name = ppo.task.actions, f"{type(ppo.distribution).__name__}.__call__"
    policy = checked_call(ppo.distribution, "__call__", outputs, actions)
    wanted = outputs.shape[:-1], actions.sample_shape
    given = tuple(tuple(getattr(policy, x, ("?",))) for x in ("batch_shape", "event_shape"))
    if given != wanted:
        raise InputError(
            f"{name} must return a distrax distribution with batch and event shapes {wanted}, "
            f"but returned a {type(policy).__name__} with {given}. See distrax.Independent."
        )
    if (legal := _legal(ppo, observation)) is None:
        return policy
    if (logits := logits_of(policy)) is None:
        raise InputError(f"{name} must return categorical distributions, to take an action mask.")
    masked = jnp.where(actions.by_choice(legal, False), logits, -jnp.inf)  # type: ignore[attr-defined]
    kind = type(policy.distribution if isinstance(policy, distrax.Independent) else policy)
    if kind.__module__.startswith("distrax"):  # these only differ in how they find their logits
        kind = distrax.Categorical
    if kind.__init__ is not distrax.Categorical.__init__:
        raise InputError(f"{kind.__name__} must be made from logits alone, to take an action mask.")
    return independent(kind(logits=masked), actions)


def logits_of(policy: distrax.Distribution) -> Array | None:
    """[..., *sample_shape, most options], if the policy is made of categorical distributions."""
    each = policy.distribution if isinstance(policy, distrax.Independent) else policy
    return each.logits if isinstance(each, distrax.Categorical) else None


def action_noise(ppo: PPO, key: Array, batch: tuple[int, ...]) -> Array:
    """All the randomness of a batch of samples."""
    if _samples_from_noise(ppo):
        return ppo.distribution.noise(key, batch, ppo.task.actions)
    return jax.random.split(key, batch)


def choose(
    ppo: PPO, outputs: Array, observation: Packed, noise: Array, greedy: Any = False
) -> Array:
    """[B, ...] Samples for `outputs` [B, P], or with `greedy` the likeliest actions."""
    actions = ppo.task.actions
    if _samples_from_noise(ppo):
        noise = noise if greedy is False else jnp.where(greedy, 0, noise)
        sample = ppo.distribution.sample(outputs, noise, actions, _legal(ppo, observation))
    else:
        draw = over_envs(lambda row, seen, key: policy_at(ppo, row, seen).sample(seed=key))
        sample = with_usable_keys(draw, outputs, observation, noise)
        if greedy is not False:
            sample = jnp.where(greedy, policy_at(ppo, outputs, observation).mode(), sample)
    return sample.astype(actions.blank_sample().dtype)


def log_volume(ppo: PPO) -> Array | float:
    """What an entropy gains, and a log-probability loses, in the environment's units."""
    actions = ppo.task.actions
    return 0.0 if isinstance(actions, Choices) else jnp.log(actions.scale).sum()  # type: ignore[attr-defined]


def _samples_from_noise(ppo: PPO) -> bool:
    return ppo.distribution.is_written_for("sample", "__call__")


def _legal(ppo: PPO, observation: Packed) -> Array | None:
    """[..., options]"""
    actions, mask = ppo.task.actions, ppo.task.observations.mask(observation)
    return (
        actions.legal_options(mask) if isinstance(actions, Choices) and mask is not None else None
    )
