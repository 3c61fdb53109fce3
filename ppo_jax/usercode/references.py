"""Finds a user's class from `file.py:Class` or `package.module:Class`."""

import hashlib
import importlib
import inspect
import sys
import traceback
import types
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from ppo_jax.errors import InputError, did_you_mean

# Classes handed over as objects, such as those of a notebook, which no import would find.
_given_classes: dict[str, type] = {}


def is_reference(text: str) -> bool:
    return ":" in text or text.endswith(".py")


def reference_to(cls: type) -> str:
    reference = f"{cls.__module__}:{cls.__qualname__}"
    _given_classes[reference] = cls
    return reference


def load_class(reference: str, roots: Sequence[str] = ()) -> type:
    """Import the class. Relative names are looked up in `roots`, then in the working folder."""
    if reference in _given_classes:
        return _given_classes[reference]
    source, _, name = reference.rpartition(":")
    if not source or not name or name.endswith(".py"):
        raise InputError(f"{reference} must name a class, as in my_file.py:MyClass.")
    try:
        module = _import(source, [*roots, str(Path.cwd())])
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"Cannot import {source}: {describe(error)}") from error
    found = getattr(module, name, None)
    if found is None and source == "__main__":
        raise InputError(
            f"{name} was defined in a notebook or script. Run that again to go on, or move the "
            f"class to a file and name it as my_file.py:{name} in a new sweep."
        )
    if not isinstance(found, type):
        classes = [key for key, value in vars(module).items() if isinstance(value, type)]
        raise InputError(f"{source} has no class {name}.{did_you_mean(name, classes)}")
    return found


def locate(source: str, roots: Sequence[str]) -> Path | None:
    """The file of a `file.py` or of a module that lies in one of `roots`."""
    if source.endswith(".py"):
        candidates = [Path(source).expanduser()]
    else:
        top = source.partition(".")[0]
        candidates = [Path(f"{top}.py"), Path(top)]
    paths = (Path(root, candidate) for root in roots for candidate in candidates)
    return next((path.resolve() for path in paths if path.exists()), None)


def source_digest(cls: type) -> str:
    """Changes when the file that defines the class does, or in a notebook the class itself."""
    try:
        source = Path(inspect.getfile(cls)).read_bytes()
    except (OSError, TypeError):
        own = [base for base in cls.__mro__ if base.__module__ == cls.__module__]
        members = [getattr(x, "fget", x) for base in own for x in vars(base).values()]
        codes = [getattr(inspect.unwrap(member), "__code__", None) for member in members]
        source = repr([_instructions(code) for code in codes if code]).encode()
    return hashlib.sha256(source).hexdigest()[:12]


def _instructions(code: Any) -> Any:
    """What code does, without the cell and line that it came from."""
    if not isinstance(code, types.CodeType):
        return sorted(map(repr, code)) if isinstance(code, frozenset) else code
    return code.co_code, code.co_names, [*map(_instructions, code.co_consts)]


def describe(error: Exception) -> str:
    """An error in a user's code in one line, with the last place outside the libraries."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if "site-packages" not in frame.filename
        and not frame.filename.startswith(("<", sys.base_prefix, str(Path(__file__).parents[1])))
    ]
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}{place}"


def _import(source: str, roots: Sequence[str]) -> types.ModuleType:
    path = locate(source, roots)
    if path and str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # so that it can import its neighbours
    if not source.endswith(".py"):
        return importlib.import_module(source)
    if path is None:
        raise InputError(f"There is no file {source} in {' or '.join(dict.fromkeys(roots))}.")
    return _run_file(path, path.read_bytes())


@cache
def _run_file(path: Path, content: bytes) -> types.ModuleType:
    """Keyed by content, so that an edit takes effect in a long-lived notebook."""
    name = f"{path.stem}_{hashlib.sha256(bytes(path) + content).hexdigest()[:8]}"
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path)
    exec(compile(content, path, "exec"), vars(module))
    return module
