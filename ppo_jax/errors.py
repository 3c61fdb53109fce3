"""The failures that users get as one message, without a traceback."""

import difflib
import importlib
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType


class InputError(ValueError):
    """Something that the user asked for is wrong. Raised before anything is written.

    Attributes:
        settings: Those that do not fit together, where that is the cause.
    """

    def __init__(self, message: str, settings: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.settings = frozenset(settings)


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
            + (" && pip install --no-deps craftax" if extra == "craftax" else "")
        ) from error


@contextmanager
def blaming(opening: str) -> Iterator[None]:
    """Turn whatever a user's code raises into one line, with its last place outside libraries."""
    try:
        yield
    except InputError, RunError:
        raise
    except Exception as error:
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if "site-packages" not in frame.filename
            and not frame.filename.startswith(("<", sys.base_prefix, str(Path(__file__).parent)))
        ]
        place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        first_line = str(error).strip().partition("\n")[0]
        raise InputError(f"{opening} {type(error).__name__}: {first_line}{place}") from error
