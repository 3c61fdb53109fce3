"""Atomic writes and checked reads. No locks, so that they work on NFS and Lustre."""

import hashlib
import io
import json
import os
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from ppo_jax.errors import DamagedFile, RunError

PARTIAL_SUFFIX = ".partial"
# Patterns for the names that we give, so that no file of anyone else's is read or touched.
DIGEST = "[0-9a-f]" * 16
SEALED, PARTIAL = f"{DIGEST}.json", f".{DIGEST * 2}{PARTIAL_SUFFIX}"


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


@contextmanager
def changing(path: Path) -> Iterator[None]:
    """A full or read-only disk gets one message."""
    try:
        yield
    except OSError as error:
        raise RunError(
            f"Cannot write {path}: {error.strerror}. What was saved before is intact."
        ) from error


def remove(path: Path) -> None:
    with changing(path):
        path.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` only once all of it is on disk."""
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    with changing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def write_sealed(directory: Path, document: Any) -> Path:
    """Write JSON under a name that is its own checksum."""
    text = json.dumps(document, allow_nan=False)
    path = directory / f"{digest(text.encode())}.json"
    write_text(path, text)
    return path


def read_sealed(path: Path) -> Any:
    content = path.read_bytes()
    if digest(content) != path.stem:
        raise DamagedFile(f"{path} is damaged or was edited: it does not match its checksum.")
    return json.loads(content)


def write_arrays(path: Path, header: Any, arrays: Mapping[str, np.ndarray]) -> None:
    """Write an .npz file with a JSON header that also lists the arrays."""
    text = json.dumps({"arrays": list(arrays), "header": header})
    members: dict[str, Any] = {"header": np.frombuffer(text.encode(), np.uint8), **arrays}
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **members)


def read_arrays(path: Path, prefixes: tuple[str, ...] = ()) -> tuple[Any, dict[str, np.ndarray]]:
    """The header, and the arrays whose names start with one of `prefixes`."""

    def read(name: str) -> np.ndarray:
        # Only a member that is read to its end has its CRC checked; np.load may stop short.
        return np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)

    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                index = json.loads(read("header").tobytes())
                names = [name for name in index["arrays"] if name.startswith(prefixes)]
                return index["header"], {name: read(name) for name in names}
        except MemoryError:
            raise
        except Exception as error:  # a flipped bit can surface as nearly any exception
            raise DamagedFile(f"{path} is damaged ({error}).") from error
