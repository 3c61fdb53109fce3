"""Reads the plans and arrays of format 1 as those of today."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppo_jax.settings.values import is_reference
from ppo_jax.usercode.sources import UNRECORDED

PARTS = ("loss", "entropy", "network")


def upgrade_plan(stored: dict[str, Any]) -> dict[str, Any]:
    configs = [_upgrade_config(config) for config in stored["configs"]]
    by_env = defaultdict(list)
    for config in configs:
        by_env[config["env"]].append(config)
    for group in by_env.values():
        # If one budget explains them all, rounding alone made them differ.
        settings = [config["settings"] for config in group]
        budget = max(x["total_steps"] for x in settings)
        if all(budget < x["total_steps"] + x["num_envs"] * x["rollout_length"] for x in settings):
            for config in group:
                config["asked_steps"] = budget
    defaults = {scope: _with_infinity(values) for scope, values in stored["defaults"].items()}
    return {**stored, "configs": configs, "defaults": defaults}


def as_in_format_1(defaults: dict[str, Any]) -> dict[str, Any]:
    """Of today's defaults, only the rescaling of continuous actions makes another task."""
    is_continuous = defaults.get("distribution", "categorical") != "categorical"
    return {**defaults, "rescale_actions": False} if is_continuous else defaults


def upgrade_names(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Changes nothing in the arrays of a later format."""
    renamed = {}
    for name, array in arrays.items():
        if name.endswith("weights/params/free"):
            name = name.replace("free", "policy_constants")
        if name.startswith(("state/actors/env_state", "state/actors/observation")):
            name = name.replace("actors/", "actors/situation/", 1)
        renamed[name] = array
    return renamed


def _upgrade_config(stored: dict[str, Any]) -> dict[str, Any]:
    names = stored["env"], *(stored["settings"].get(part, "") for part in PARTS)
    return {
        **stored,
        "settings": _with_infinity(stored["settings"]),
        "env_defaults": _with_infinity(stored["env_defaults"]),
        "code": {name: UNRECORDED for name in names if is_reference(name)},
    }


def _with_infinity(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: {"float": x} if x in ("inf", "-inf") else x for name, x in values.items()}
