"""Answers a wrong name of a setting with the right one."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from ppo_jax.errors import did_you_mean
from ppo_jax.settings.values import read_float, show

# CleanRL, Stable-Baselines3, PureJaxRL and Rejax.
OTHER_LIBRARIES = {
    "ent_coef": "c_entropy",
    "entropy_coef": "c_entropy",
    "entropy_coeff": "c_entropy",
    "entropy_cost": "c_entropy",
    "lr": "learning_rate",
    "total_timesteps": "total_steps",
    "n_timesteps": "total_steps",
    "num_timesteps": "total_steps",
    "num_steps": "rollout_length",
    "n_steps": "rollout_length",
    "n_envs": "num_envs",
    "update_epochs": "num_epochs",
    "n_epochs": "num_epochs",
    "clip_coef": "clip_eps",
    "clip_range": "clip_eps",
    "clip_vloss": "clip_value",
    "clip_epsilon": "clip_eps",
    "clipping_epsilon": "clip_eps",
    "discounting": "gamma",
    "unroll_length": "rollout_length",
    "norm_obs": "normalize_observations",
    "norm_reward": "normalize_rewards",
    "reward_normalization": "normalize_rewards",
    "norm_adv": "normalize_advantages",
    "normalize_advantage": "normalize_advantages",
    "activation": "network.activation",
}
OPTIONS = {"seed": "--seeds and --first-seed", "seeds": "--seeds", "num_seeds": "--seeds"}
OPTIONS |= {
    "max_seeds": "--max-seeds",
    "hidden_layer_sizes": "network.hidden, with an x between the widths, as in 64x64",
    "net_arch": "network.hidden, with an x between the widths, as in 64x64",
    "init_from": "it in a sweep, or ppo_jax.init(ppo, key, weights)",
}


def _minibatches(size: float, settings: Mapping[str, Any]) -> str:
    rollout = settings["num_envs"] * settings["rollout_length"]
    count = f"={show(rollout / size)}" if rollout % size == 0 else ""
    return (
        f"num_minibatches{count}, which is num_envs x rollout_length ({rollout}) "
        "divided by the size of a minibatch"
    )


def _batch(size: float, settings: Mapping[str, Any]) -> str:
    return (
        f"{_minibatches(size, settings)}, for Stable-Baselines3's. CleanRL's is num_envs x "
        "rollout_length, and Brax's times its unroll_length is the size of a minibatch"
    )


def _evaluation(steps: float, settings: Mapping[str, Any]) -> str:
    of_all_envs = steps * settings["num_envs"]
    return (
        f"eval_every={show(steps)} for Rejax's, and eval_every={show(of_all_envs)} "
        "for Stable-Baselines3's, which counts a step of all environments as one"
    )


def _value_clip(width: float, settings: Mapping[str, Any]) -> str:
    return (
        f"a Loss whose value_loss clips by {show(width)}. clip_value=true also clips the value, "
        "but by the policy's own clip_eps"
    )


def _value_weight(weight: float, settings: Mapping[str, Any]) -> str:
    return (
        f"c_value={show(weight)} for CleanRL's, PureJaxRL's or Rejax's, and "
        f"c_value={show(2 * weight)} for Stable-Baselines3's, which does not halve the error"
    )


# Those whose value does not carry over as it is.
CONVERSIONS: dict[str, Callable[[float, Mapping[str, Any]], str]] = {
    "batch_size": _batch,
    "minibatch_size": _minibatches,
    "vf_coef": _value_weight,
    "clip_range_vf": _value_clip,
    "eval_freq": _evaluation,
}


NORMALIZATION = "normalization"  # a run has this setting only if it normalises something


def normalizes(settings: Mapping[str, Any]) -> bool:
    return any(settings.get(name) for name in ("normalize_observations", "normalize_rewards"))


def canonical_setting(name: str) -> str:
    """Hyphens are underscores. Case is kept after a dot, where a user's own class decides it."""
    head, dot, tail = str(name).strip().replace("-", "_").partition(".")
    return head.lower() + dot + tail


def unknown_setting(
    name: str, value: Any, settings: Mapping[str, Any], known: Iterable[str]
) -> str:
    """`settings` are those of a run that `name=value` was given for."""
    ours = OPTIONS.get(name)
    if name in OTHER_LIBRARIES:
        ours = f"{OTHER_LIBRARIES[name]}={show(value)}"
    with suppress(KeyError, ValueError, ZeroDivisionError):
        ours = CONVERSIONS[name](read_float(value), settings)
    if ours:
        return f"Unknown setting {name}. Here, use {ours}."
    return f"Unknown setting {name}.{did_you_mean(name, known)} `ppo-jax settings` lists them."
