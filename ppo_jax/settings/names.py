"""Answers a wrong name of a setting with the right one."""

from collections.abc import Iterable

from ppo_jax.errors import did_you_mean

# CleanRL, Stable-Baselines3, PureJaxRL and Rejax.
OTHER_LIBRARIES = {
    "ent_coef": "c_entropy",
    "entropy_coef": "c_entropy",
    "entropy_coeff": "c_entropy",
    "entropy_cost": "c_entropy",
    "vf_coef": "c_value",
    "lr": "learning_rate",
    "total_timesteps": "total_steps",
    "num_steps": "rollout_length",
    "n_steps": "rollout_length",
    "n_envs": "num_envs",
    "update_epochs": "num_epochs",
    "n_epochs": "num_epochs",
    "batch_size": "num_minibatches",
    "clip_coef": "clip_eps",
    "clip_range": "clip_eps",
    "clip_vloss": "clip_value",
    "clip_range_vf": "clip_value",
    "norm_adv": "normalize_advantages",
    "normalize_advantage": "normalize_advantages",
    "activation": "network.activation",
    "hidden_layer_sizes": "network.hidden",
    "net_arch": "network.hidden",
    "seed": "--seeds and --first-seed",
    "seeds": "--seeds",
    "num_seeds": "--seeds",
}


def canonical_setting(name: str) -> str:
    """Hyphens are underscores. Case is kept after a dot, where a user's own class decides it."""
    head, dot, tail = str(name).strip().replace("-", "_").partition(".")
    return head.lower() + dot + tail


def unknown_setting(name: str, known: Iterable[str]) -> str:
    if name in OTHER_LIBRARIES:
        return f"Unknown setting {name}. Here, use {OTHER_LIBRARIES[name]}."
    return f"Unknown setting {name}.{did_you_mean(name, known)} `ppo-jax settings` lists them."
