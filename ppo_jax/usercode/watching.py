"""Notices the files that users' code opens, and gives stored code the files that it had."""

import builtins
import inspect
import io
import os
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from ppo_jax.errors import InputError
from ppo_jax.usercode.data import DataFile, content_digest, key_of, path_of
from ppo_jax.usercode.sources import is_users_module

# What these open is theirs, also while the user's code waits for them.
NOT_FOR_THE_USER = ("ppo_jax.", "importlib._boot", "linecache", "jax._src.compil", "matplotlib")
SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", sysconfig.get_path("stdlib"))

_open = builtins.open
_by_package: dict[str, OpenedFiles] = {}
# Of code that no Namespace imported, as in a notebook.
_by_function: dict[CodeType, set[Path]] = defaultdict(set)
_written: set[Path] = set()  # what the code wrote itself is no input


class OpenedFiles:
    """Of the modules of one package, which must go on reading what they first read."""

    def __init__(self, package: str, root: str) -> None:
        self.root, self.files = root, dict[str, DataFile]()
        self._keys: dict[str, set[str]] = defaultdict(set)  # by module
        _by_package[package] = self
        watch()

    @property
    def are_unchanged(self) -> bool:
        return not any(map(self.has_changed, self.files))

    def has_changed(self, key: str) -> bool:
        path = path_of(key, self.root)
        is_input = key in self.files and path.absolute() not in _written
        return is_input and content_digest(path) != self.files[key].digest

    def read_by(self, modules: Iterable[str]) -> dict[str, DataFile]:
        keys = sorted({key for module in modules for key in self._keys[module]})
        return {x: self.files[x] for x in keys if path_of(x, self.root).absolute() not in _written}

    def expect(self, files: dict[str, DataFile]) -> None:
        self.files |= files
        if not self.are_unchanged:
            builtins.open = io.open = _open_as_recorded

    def note(self, path: Path, module: str) -> None:
        key = key_of(path, self.root)
        if self.has_changed(key):
            kept = self.files[key]
            copy = f" Its copy is {kept.place}." if kept.is_intact else ""
            raise InputError(
                f"{path} has changed since these runs were planned. Restore it to go on with them, "
                f"or repeat the command to train with it as it is now.{copy}"
            )
        if path.is_file():
            self.files.setdefault(key, DataFile(content_digest(path), path.absolute()))
            self._keys[module].add(key)


@cache
def watch() -> None:
    sys.addaudithook(_hear)


def contents_read_by(functions: Iterable[CodeType]) -> list[str]:
    """A digest of each file that they have read when we called them, as it is now."""
    paths = {path for code in functions for path in _by_function.get(code, ())} - _written
    return [content_digest(path) for path in sorted(paths)]


def count_reads() -> int:
    of_packages = (keys for opened in _by_package.values() for keys in opened._keys.values())
    return sum(map(len, of_packages)) + sum(map(len, _by_function.values()))


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not (path := _as_data_file(arguments[0])):
        return
    for frame in _users_frames(inspect.currentframe()):
        package, _, module = frame.f_globals["__name__"].partition(".")
        if arguments[2] & (os.O_WRONLY | os.O_RDWR):
            _written.add(path.absolute())
        elif package in _by_package:
            _by_package[package].note(path, module)
        elif path.is_file():
            _by_function[frame.f_code].add(path.absolute())


def _open_as_recorded(file: Any, mode: str = "r", *arguments: Any, **named: Any) -> Any:
    """Python's `open`, which leads stored code from a file that has changed to its copy."""
    path = _as_data_file(file) if {*mode} <= {*"rbt"} else None
    if path is None:
        return _open(file, mode, *arguments, **named)
    for frame in _users_frames(inspect.currentframe()):
        opened = _by_package.get(frame.f_globals["__name__"].partition(".")[0])
        if opened and opened.has_changed(key := key_of(path, opened.root)):
            if opened.files[key].is_intact:
                return _open_copy(opened.files[key].place, mode, *arguments, **named)
            break
    return _open(file, mode, *arguments, **named)


def _open_copy(*arguments: Any, **named: Any) -> Any:
    """In a frame of ours, so that it does not count as the user's."""
    return _open(*arguments, **named)


def _as_data_file(file: Any) -> Path | None:
    """None for Python's and the system's files, and for hidden ones, which hold keys and caches."""
    if not isinstance(file, str | bytes | os.PathLike):
        return None
    text = os.fsdecode(file)
    if text.startswith(SYSTEM) or "-packages" + os.sep in text:
        return None
    path = Path(text)
    in_a_hidden_folder = text.startswith(os.path.expanduser(f"~{os.sep}."))  # noqa: PTH111
    return None if path.name.startswith(".") or in_a_hidden_folder else path


def _users_frames(frame: FrameType | None) -> list[FrameType]:
    """The frames of the user's code that ppo_jax called. Empty if the file is a library's own."""
    found: list[FrameType] = []
    called_by_us, hooks = 0, (_hear.__code__, _open_as_recorded.__code__)
    while frame:
        name = frame.f_globals.get("__name__")
        if isinstance(name, str) and frame.f_code not in hooks:
            if name.startswith(NOT_FOR_THE_USER) and not found:
                return []
            if name.startswith("ppo_jax."):
                called_by_us = len(found)
            elif is_users_module(name):
                found.append(frame)
        frame = frame.f_back
    return found[:called_by_us]
