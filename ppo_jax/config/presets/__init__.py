"""Tuned settings, one TOML file an environment."""

import tomllib
from functools import cache
from importlib import resources
from typing import Any


@cache
def presets() -> dict[str, dict[str, Any]]:
    """The settings of each preset, by environment."""
    return {
        file.name.removesuffix(".toml"): tomllib.loads(file.read_text("utf-8"))["settings"]
        for file in resources.files(__package__).iterdir()
        if file.name.endswith(".toml")
    }
