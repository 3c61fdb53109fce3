"""Tuned settings, one TOML file an environment."""

import tomllib
from functools import cache
from importlib import resources
from typing import Any


@cache
def presets() -> dict[str, dict[str, Any]]:
    """The settings of each preset, by environment, suite or task of a suite."""
    found = {}
    for file in resources.files(__package__).iterdir():
        if file.name.endswith(".toml") and not file.name.startswith("."):  # as an editor's lock is
            document = tomllib.loads(file.read_text("utf-8"))
            found[file.name.removesuffix(".toml")] = document["settings"]
            found |= document.get("per_env", {})
    return found


def preset_for(env: str) -> dict[str, Any]:
    """A task's own settings outrank those of its suite."""
    suite = presets().get(env.partition("/")[0], {}) if "/" in env else {}
    return suite | presets().get(env, {})
