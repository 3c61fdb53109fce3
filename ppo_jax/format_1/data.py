"""Reads the plans, arrays and Slurm jobs of format 1 as those of today."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppo_jax.settings.values import is_reference
from ppo_jax.usercode.sources import UNRECORDED

PARTS = ("loss", "entropy", "network")
PARAMS = "state/learner/weights/params/"
ACTORS = ("state/actors/env_state", "state/actors/observation")  # names of no later format


def upgrade_plan(stored: dict[str, Any]) -> dict[str, Any]:
    if stored["format_version"] != 1:
        return stored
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


def upgrade_defaults(defaults: dict[str, Any]) -> dict[str, Any]:
    """What a run did in place of the settings that it lacks, given today's defaults for them."""
    is_continuous = defaults.get("distribution", "categorical") != "categorical"
    return {**defaults, "rescale_actions": False} if is_continuous else defaults


def upgrade_job(job: dict[str, Any]) -> dict[str, Any]:
    """A job's id was stored with whatever greeting the cluster printed before it."""
    return {**job, "id": job["id"].splitlines()[-1].strip()}


def upgrade_arrays(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Changes nothing in the arrays of a later format."""
    renamed = {_upgrade_name(name): array for name, array in arrays.items()}
    if any(name.startswith(ACTORS) for name in arrays):
        return _with_moments_by_array(renamed)
    return renamed


def _upgrade_name(name: str) -> str:
    if name.endswith("weights/params/free"):
        return name.replace("free", "policy_constants")
    return name.replace("actors/", "actors/situation/", 1) if name.startswith(ACTORS) else name


def _with_moments_by_array(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A checkpoint held each of Adam's moments as one vector a run."""
    old, new, upgraded = "state/learner/optimizer/1/", "state/learner/optimizer/0/", dict(arrays)
    in_order = sorted((x for x in arrays if x.startswith(PARAMS)), key=lambda x: x.split("/"))
    shapes = {name.removeprefix(PARAMS): arrays[name].shape for name in in_order}
    ends = np.cumsum([math.prod(shape[1:]) for shape in shapes.values()])
    upgraded[f"{new}count"] = upgraded.pop(f"{old}count")
    for moment in ("mu", "nu"):
        pieces = np.split(upgraded.pop(old + moment), ends[:-1], axis=1)
        for (name, shape), piece in zip(shapes.items(), pieces, strict=True):
            upgraded[f"{new}{moment}/{name}"] = piece.reshape(shape)
    return upgraded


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
