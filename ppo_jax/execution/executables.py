"""Keeps compiled functions on disk under names that need no tracing, which JAX's own cache does.

A name must then cover all that a trace could depend on. That is known only for a process in which
none of the user's code has run, so only the command line allows it, and only for built-in parts and
gymnax's environments. A suite reads models and levels from places that we cannot know.
"""

import hashlib
import os
import pickle
import re
import sys
import threading
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jax
from jax.experimental.serialize_executable import deserialize_and_load, serialize

import ppo_jax
from ppo_jax.errors import RunError
from ppo_jax.execution.cache import is_private, private_directory
from ppo_jax.results.files import replacing

MAX_BYTES = 2**28
# Whose files may be edited in place. Every other installed package counts by its version.
LIBRARIES = ("ppo_jax", "jax", "flax", "optax", "distrax", "gymnax", "chex")
ADDRESS = re.compile(r" at 0x[0-9a-f]+")
CPU_INFO = Path("/proc/cpuinfo")
_lock = threading.Lock()


def kept(name: str, device: jax.Device, compile_it: Callable[[], Any]) -> Any:
    """The function from an earlier process if nothing has changed since, or else compiled."""
    with _lock:
        key = ADDRESS.sub("", name), repr(device), _circumstances()
        directory = private_directory("executables")
    if not directory:
        return compile_it()
    path = directory / f"{hashlib.sha256(repr(key).encode()).hexdigest()}.bin"
    with suppress(OSError, zlib.error):  # absent, or damaged
        if not is_private(path.stat()):
            raise PermissionError
        content, inputs, outputs = pickle.loads(zlib.decompress(path.read_bytes()))
        with suppress(OSError):
            os.utime(path)
        _prepare_lapack()
        return deserialize_and_load(content, inputs, outputs, device.client, [device])
    compiled = compile_it()
    # The cache may be read-only, and JAX cannot store every function.
    with suppress(RunError, OSError, ValueError, NotImplementedError, jax.errors.JaxRuntimeError):
        content = zlib.compress(pickle.dumps(serialize(compiled)), 1)
        with replacing(path, 0o600) as file:
            file.write(content)
        _evict(directory)
    return compiled


def allowed(device: jax.Device) -> bool:
    """Only on a CPU whose instructions are known, which JAX does not tell and Linux does.

    JAX's cache must be off: what was loaded from there loses its machine code if stored again.
    """
    options = jax.config.values
    is_ours = options["jax_enable_compilation_cache"] and not options["jax_compilation_cache_dir"]
    return device.platform == "cpu" and CPU_INFO.exists() and is_ours


@cache
def _prepare_lapack() -> None:
    """JAX looks LAPACK's routines up when it first lowers one. Without them a call would crash."""
    jax.jit(jax.lax.linalg.cholesky).lower(jax.ShapeDtypeStruct((1, 1), "float32"))


@cache
def _circumstances() -> str:
    files = [stamp for name in LIBRARIES for stamp in _stamps(name)]
    installed = [sorted(Path(x).glob("*.dist-info")) for x in sys.path if Path(x).is_dir()]
    variables = {k: v for k, v in os.environ.items() if k.startswith(("JAX_", "XLA_", "FLAX_"))}
    with CPU_INFO.open() as lines:
        features = next((x for x in lines if x.startswith(("flags", "Features"))), "")
    facts = sorted(files), installed, sorted(variables.items()), features, sys.version
    was_edited_meanwhile = max(changed for *_, changed in files) >= ppo_jax._IMPORTED_AT  # type: ignore[attr-defined]
    return (
        uuid.uuid4().hex
        if was_edited_meanwhile
        else hashlib.sha256(repr(facts).encode()).hexdigest()
    )


def _stamps(package: str) -> Iterator[tuple[str, int, int]]:
    spec = find_spec(package)
    for root in (spec and spec.submodule_search_locations) or ():
        for folder, folders, names in Path(root).walk(follow_symlinks=True):
            folders[:] = [name for name in folders if name != "__pycache__"]
            for path in (folder / name for name in names if not name.startswith(".")):
                with suppress(OSError):  # a link that leads nowhere
                    status = path.stat()
                    yield str(path), status.st_size, status.st_ctime_ns


def _evict(directory: Path) -> None:
    """All but the most recently used."""
    total = 0
    for path in sorted(directory.glob("*.bin"), key=lambda path: -path.stat().st_mtime):
        if (total := total + path.stat().st_size) > MAX_BYTES:
            path.unlink(missing_ok=True)
