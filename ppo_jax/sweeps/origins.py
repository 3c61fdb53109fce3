"""Which code, libraries and device produced a result."""

import platform
import subprocess
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import jax

from ppo_jax.envs.suites import SUITES
from ppo_jax.results.files import digest
from ppo_jax.usercode.loader import file_digest

LIBRARIES = ("ppo-jax", "jax", "jaxlib", "flax", "optax", "gymnax", "distrax")
PACKAGE = Path(__file__).parents[1]
TRAINING_CODE = ("algorithm", "envs", "parts", "speed")


def now() -> str:
    return datetime.now(UTC).isoformat()


def of_plan() -> dict[str, Any]:
    return {"versions": _versions(), "python": platform.python_version(), **_git()}


def of_training(
    device: jax.Device, env: str, uncopied_classes: Mapping[str, type]
) -> dict[str, Any]:
    """A change in `versions` is flagged; a change of device is only recorded."""
    files = {name: digest for name, cls in uncopied_classes.items() if (digest := file_digest(cls))}
    versions = _versions() | files
    if (suite := env.partition("/")[0]) in SUITES and ":" not in env:
        versions[SUITES[suite][1]] = metadata.version(SUITES[suite][1])
    return {"versions": versions, "device": device.device_kind}


@cache
def _versions() -> dict[str, str]:
    files = sorted(path for part in TRAINING_CODE for path in (PACKAGE / part).rglob("[!.]*.py"))
    source = digest(b"".join(path.read_bytes() for path in files if path.is_file()))[:12]
    return {**{name: metadata.version(name) for name in LIBRARIES}, "the training code": source}


def _git() -> dict[str, Any]:
    """The commit of the working folder, which is the user's project."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        described = subprocess.run(command, capture_output=True, text=True, timeout=5).stdout
    except OSError, subprocess.TimeoutExpired:
        described = ""
    commit, _, dirty = described.strip().partition("-")
    return {"git_commit": commit or None, "git_dirty": bool(dirty)}
