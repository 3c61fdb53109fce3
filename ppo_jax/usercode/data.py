"""The files that a user's code reads. They are part of what it does. Imports no JAX."""

import hashlib
import stat
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

BESIDE_THE_CODE = "{code}"  # opens the key of a file that moves with the code


class DataFile(NamedTuple):
    digest: str  # of its content
    place: Path  # where that content is: the file itself, or a folder's copy of it

    @property
    def is_intact(self) -> bool:
        return content_digest(self.place) == self.digest


def key_of(path: Path, root: str) -> str:
    """A file as the code asks for it, wherever the project lies."""
    if path.is_relative_to(root):
        return str(BESIDE_THE_CODE / path.relative_to(root))
    return str(path)


def path_of(key: str, root: str) -> Path:
    """Where code in `root` finds the file today."""
    first, *rest = Path(key).parts
    return Path(root, *rest) if first == BESIDE_THE_CODE else Path(key)


def content_digest(path: Path) -> str:
    """Empty where there is no file to read."""
    try:
        status = path.stat()
        return _digest(path.absolute(), status.st_ino, status.st_size, status.st_ctime_ns)
    except OSError:
        return ""


def readable_mode(path: Path) -> int:
    """The permissions of a copy that nobody can read who could not read the file."""
    # The copy may belong to another group, so a group's rights do not carry over.
    is_reachable = all(x.stat().st_mode & stat.S_IXOTH for x in path.resolve().parents)
    mode = path.stat().st_mode
    return 0o600 | (mode & 0o044 if is_reachable and mode & stat.S_IROTH else 0)


@lru_cache(maxsize=1024)
def _digest(path: Path, *stamp: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
