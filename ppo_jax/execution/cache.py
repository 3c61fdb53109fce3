"""Turns JAX's persistent compilation cache on for the length of a sweep, and keeps it sound."""

import os
import re
import warnings
import zlib
from collections.abc import Iterator
from compression import zstd
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import jax
import platformdirs
from jax._src import compilation_cache as jax_cache
from jax.experimental.compilation_cache.compilation_cache import reset_cache

MAX_BYTES = 2**30
UNREADABLE = re.compile(r"Error reading persistent compilation cache entry for '(\w+)'")


@contextmanager
def compilation_cache() -> Iterator[None]:
    """Uses the folder that JAX was given, or else one in the user's cache folder."""
    with ExitStack() as undo:
        changes: dict[str, Any] = {
            "jax_persistent_cache_min_compile_time_secs": 0.0,
            # XLA's own caches are written by all the tasks of an array at once, and never evicted.
            "jax_persistent_cache_enable_xla_caches": "none",
        }
        if not jax.config.values["jax_compilation_cache_dir"] and (directory := _own_directory()):
            changes["jax_compilation_cache_dir"] = str(directory)
            changes["jax_compilation_cache_max_size"] = MAX_BYTES
            # JAX prefers zstd, but only its zlib entries have a checksum.
            undo.callback(vars(jax_cache).update, zstd=jax_cache.zstd)
            vars(jax_cache).update(zstd=None)
        for name, value in changes.items():
            undo.callback(jax.config.update, name, jax.config.values[name])
            jax.config.update(name, value)
        reset_cache()
        undo.callback(reset_cache)
        undo.enter_context(_dropping_unreadable_entries())
        yield


def private_directory(name: str) -> Path | None:
    """In the user's cache folder. What it holds is run, so it is None if others can write to it."""
    directory = platformdirs.user_cache_path("ppo_jax") / name
    try:
        directory.mkdir(0o700, parents=True, exist_ok=True)
        if is_private(directory.stat()):
            return directory
    except OSError:
        return None
    warnings.warn(f"Others can write to {directory}, so it is not used. Delete it.", stacklevel=1)
    return None


def is_private(status: os.stat_result) -> bool:
    return os.name == "nt" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)


def _own_directory() -> Path | None:
    """None if it cannot be written, as in a read-only home."""
    if not (directory := private_directory("programs")):
        return None
    with suppress(OSError):
        # One entry without its time of use, as a killed process leaves, stops all of JAX's writes.
        for path in directory.glob("*-cache"):
            path.with_name(path.name.removesuffix("cache") + "atime").touch()
    return directory if os.access(directory, os.W_OK) else None


@contextmanager
def _dropping_unreadable_entries() -> Iterator[None]:
    """JAX compiles around a damaged entry, but never replaces it. Its warning names no key."""
    show = warnings.showwarning

    def show_or_repair(message: Warning | str, *details: Any, **more: Any) -> None:
        match = UNREADABLE.match(str(message))
        directory = Path(jax.config.values["jax_compilation_cache_dir"] or "")
        for path in filter(_is_damaged, directory.glob(f"{match[1]}-*-cache")) if match else ():
            with suppress(OSError):
                path.unlink()
            message = UserWarning(
                "An entry of the compilation cache was damaged; compiling it again."
            )
        show(message, *details, **more)

    with warnings.catch_warnings():
        warnings.filterwarnings("always", UNREADABLE.pattern)
        warnings.showwarning = show_or_repair
        yield


def _is_damaged(entry: Path) -> bool:
    """JAX gives the same warning for a sound entry whose lock has timed out."""
    try:
        jax_cache.decompress_executable(entry.read_bytes())
    except OSError:
        return False
    except zlib.error, zstd.ZstdError:
        return True
    return False
