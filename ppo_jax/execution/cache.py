"""Turns JAX's persistent compilation cache on for the length of a sweep, and keeps it sound."""

import os
import time
import warnings
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import jax
import platformdirs
from jax._src import compilation_cache as jax_cache
from jax.experimental.compilation_cache.compilation_cache import reset_cache

MAX_BYTES = 2**30
CLOCK_SKEW_SECONDS = 2  # between this machine and the one that holds the folder


@contextmanager
def compilation_cache() -> Iterator[None]:
    """Uses the folder that JAX was given, or else one in the user's cache folder."""
    with ExitStack() as undo:
        changes: dict[str, Any] = {
            "jax_persistent_cache_min_compile_time_secs": 0.0,
            # XLA's own caches are written by all the tasks of an array at once, and never evicted.
            "jax_persistent_cache_enable_xla_caches": "none",
        }
        directory = None if jax.config.jax_compilation_cache_dir else private_directory("programs")
        if directory and os.access(directory, os.W_OK):  # a home may be read-only
            changes["jax_compilation_cache_dir"] = str(directory)
            changes["jax_compilation_cache_max_size"] = MAX_BYTES
            undo.callback(_drop_damaged_entries, directory, time.time() - CLOCK_SKEW_SECONDS)
            # Only JAX's zlib entries have a checksum, and it has no option to prefer them to zstd.
            undo.callback(vars(jax_cache).update, zstd=jax_cache.zstd)
            vars(jax_cache).update(zstd=None)
        for name, value in changes.items():
            undo.callback(jax.config.update, name, jax.config.values[name])
            jax.config.update(name, value)
        reset_cache()
        undo.callback(reset_cache)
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


def _drop_damaged_entries(directory: Path, used_since: float) -> None:
    """JAX warns of such an entry and compiles around it, but would never replace it."""
    for time_of_use in directory.glob("*-atime"):
        entry = time_of_use.with_name(time_of_use.name.removesuffix("atime") + "cache")
        with suppress(OSError):  # another process may be evicting it
            try:
                if time_of_use.stat().st_mtime >= used_since:
                    zlib.decompress(entry.read_bytes())
            except zlib.error:
                entry.unlink()
