"""The failures that users get as one message, without a traceback."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class InputError(ValueError):
    """Something that the user asked for is wrong. Raised before anything is written."""


class RunError(RuntimeError):
    """The machine or a stored file let us down."""


class DamagedFile(RunError):
    """A stored file failed its checksum or cannot be parsed."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known name, or nothing if none is near."""
    by_lowercase = {candidate.lower(): candidate for candidate in known}
    nearest = [key for key in by_lowercase if key.startswith(f"{name.lower()}-")]
    nearest += difflib.get_close_matches(name.lower(), by_lowercase, n=1)
    return f" Did you mean {by_lowercase[nearest[0]]}?" if nearest else ""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs {module}, which is in the '{extra}' extra. "
            f"In a clone of ppo_jax, run: pip install '.[{extra}]'"
        ) from error
