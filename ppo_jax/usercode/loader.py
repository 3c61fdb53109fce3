"""Finds a user's class as it is now, or as it was when a run was planned."""

import importlib
import inspect
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import jax

from ppo_jax.errors import DamagedFile, InputError, blaming, did_you_mean
from ppo_jax.settings.modes import current_modes
from ppo_jax.usercode.data import content_digest
from ppo_jax.usercode.fingerprint import fingerprint, is_found_by_name, is_users_object
from ppo_jax.usercode.namespace import Namespace, find_users_module, location_of
from ppo_jax.usercode.references import (
    Spellings,
    find_file,
    plain_reference,
    reference_to,
    root_of,
    without_tag,
)
from ppo_jax.usercode.sources import INSTALLED, Code, ModuleSource, has_version
from ppo_jax.usercode.watching import watch

# These last as long as the process, so that the same code gives the same classes and programs.
_namespaces: dict[str, list[Namespace]] = defaultdict(list)  # by JAX's modes
_passed: dict[str, list[Any]] = defaultdict(list)  # the objects that had each reference
_copies_of_objects: dict[tuple[Any, str], Code] = {}  # by object and fingerprint
_latest: dict[Any, tuple[str, Any]] = {}  # each object's fingerprint, and what stood in for it


class Version(NamedTuple):
    cls: Any
    digest: str
    code: Code | None = None  # None where there is nothing to copy
    namespace: Namespace | None = None  # in which that code runs

    @property
    def copy(self) -> Any:
        """The Code, with no text of a module that has not run, or failing that the class."""
        if not (self.code and self.namespace):
            return self.cls
        sources = {
            name: source if self.namespace.has_run(name) else source.without_text()
            for name, source in self.code.sources.items()
        }
        return replace(self.code, sources=sources, stored_as=self.digest)


class Loader:
    """Loads the classes of one request.

    Args:
        roots: Where relative names are looked up, before the working folder.
        read_copy: Gives what `copies` held for a digest, if that is at hand.
        planned: For each reference in the folder, when each of its digests was first planned.
        tracks_objects: Whether a class that is passed gets a version. No result is stored without.
    """

    def __init__(
        self,
        roots: Sequence[str] = (),
        read_copy: Callable[[str], Any] = lambda digest: None,
        planned: Mapping[str, Mapping[str, float]] | None = None,
        tracks_objects: bool = True,
    ) -> None:
        self.tracks_objects = tracks_objects
        self._roots = list(dict.fromkeys([*roots, str(Path.cwd())]))
        self._read_copy = read_copy
        self._planned = planned or {}
        self.spellings = Spellings(self._roots, self._planned)
        self._objects: dict[str, Any] = {}
        self._names: dict[Any, str] = {}
        self._current: dict[str, Version] = {}
        self._stored: dict[tuple[str, ...], Any] = {}
        watch()

    @property
    def copies(self) -> dict[str, Any]:
        """By digest, those of all that `current` has found."""
        return {found.digest: found.copy for found in self._current.values()}

    def name(self, thing: Any, reference: str = "") -> str:
        """The reference by which a class that was passed as an object can be asked for."""
        if thing not in self._names:
            if not reference and self.tracks_objects:
                reference = self.spellings.usual(reference_to(thing))
            reference = reference or plain_reference(thing)
            if self._objects.get(reference, thing) is not thing and not self.tracks_objects:
                reference += f"#{len(self._names):08}"
            self._names[thing] = reference
            self._objects[reference] = thing
            if self.tracks_objects and thing not in _passed[without_tag(reference)]:
                _passed[without_tag(reference)].append(thing)
        return self._names[thing]

    def was_passed(self, reference: str) -> bool:
        return reference in self._objects

    def current(self, reference: str) -> Version:
        if reference not in self._current:
            thing = self._objects.get(reference)
            found = self._by_name(reference) if thing is None else self._by_object(reference, thing)
            self._current[reference] = found
        return self._current[reference]

    def digest(self, reference: str) -> str:
        """Under which new runs of the class are stored."""
        return self.current(reference).digest

    def stored(self, reference: str, digest: str) -> Any:
        key = reference, digest, repr(current_modes())
        if key not in self._stored:
            self._stored[key] = self._find_stored(reference, digest)
        return self._stored[key]

    def _find_stored(self, reference: str, digest: str) -> Any:
        passed = _passed[without_tag(reference)]
        if not has_version(digest):
            return passed[-1] if passed else self.current(reference).cls
        if copy := self._read_copy(digest):
            if not isinstance(copy, Code):
                return copy
            return _class_in(_namespace(copy.root, lambda old: old.can_hold(copy)), copy, reference)
        with suppress(InputError):
            if (now := self.current(reference)).digest == digest:
                return now.cls
        for thing in reversed(passed):
            if fingerprint(thing) == digest:
                return _as_of(thing, digest)
        raise InputError(
            f"The folder has no copy of {reference} as it was (code {digest}). A class that was "
            "defined in a notebook, script or function is not copied, so pass it again unchanged. "
            "To have a class copied, put it in a file of its own."
        )

    def _by_name(self, reference: str) -> Version:
        place, _, name = reference.rpartition(":")
        if not place or not name or name.endswith(".py"):
            raise InputError(f"{reference} must name a class, as in my_file.py:MyClass.")
        if place == "__main__":
            if not hasattr(sys.modules[place], name):
                raise InputError(
                    f"{name} was defined in a notebook or script. Run that again to go on, or "
                    f"move the class to a file and name it as my_file.py:{name} in a new sweep."
                )
            cls = _attribute(sys.modules[place], reference)
            return self._by_object(reference, cls)
        with blaming(f"Cannot import {place}:"):
            code = self._record_file(place) if place.endswith(".py") else self._record_module(place)
            if code is None:
                return Version(_attribute(importlib.import_module(place), reference), INSTALLED)
        return self._version(code, reference)

    def _version(self, code: Code, reference: str) -> Version:
        """With the files that it has read so far, and under the folder's digest if it has one."""
        namespace = _namespace(
            code.root, lambda old: old.can_hold(code) and old.opened.are_unchanged
        )
        cls = _class_in(namespace, code, reference)
        code = replace(code, files=namespace.opened.read_by(code.sources))
        for digest, planned in self._planned.get(reference, {}).items():
            with suppress(DamagedFile):
                if (stored := self._read_copy(digest)) and code.goes_on_from(stored, planned):
                    code = replace(code, stored_as=digest)
                    break
        return Version(cls, code.digest, code, namespace)

    def _by_object(self, reference: str, thing: Any) -> Version:
        """A class from a file is that file's, unless either was changed after the import."""
        is_installed = isinstance(thing, type) and not is_users_object(thing)
        if not self.tracks_objects or (is_installed and reference == without_tag(reference)):
            return Version(thing, INSTALLED)
        digest = fingerprint(thing)
        is_importable = isinstance(thing, type) and is_found_by_name(thing) and ":" in reference
        on_disk = None
        if is_importable and thing.__module__ != "__main__":
            with suppress(InputError):  # some modules cannot be imported twice
                on_disk = self._by_name(reference)
        code = _copies_of_objects.get((thing, digest))
        if not code and on_disk and on_disk.code and fingerprint(on_disk.cls) == digest:
            code = _copies_of_objects[thing, digest] = replace(on_disk.code, files={}, stored_as="")
        if on_disk and not (code and on_disk.code and code.meaning == on_disk.code.meaning):
            warnings.warn(
                f"{reference} differs from what its file holds now. The class that you passed "
                f"will train. To train the file's version, pass the text {reference!r} instead.",
                stacklevel=2,
            )
        if code is None:
            return Version(_as_of(thing, digest), digest)
        return self._version(code, reference)

    def _record_file(self, place: str) -> Code:
        if (path := find_file(place, self._roots)) is None:
            raise InputError(f"There is no file {place} in {' or '.join(self._roots)}.")
        source = ModuleSource.read(str(path), is_package=False)
        root, names = path.parent, [path.stem]
        while source.has_relative_imports and (root / "__init__.py").exists():
            root, names = root.parent, [root.name, *names]
        module = ".".join(name.replace(".", "_") for name in names)
        spec = find_users_module(module, [str(root)]) if root == path.parent else None
        if root == path.parent and (spec is None or location_of(spec) != str(path)):
            module += "_"  # `import` means another by that name
        return _record(module, [str(root), str(path.parent), *self._roots], {module: source})

    def _record_module(self, module: str) -> Code | None:
        importlib.invalidate_caches()
        spec = find_users_module(module.partition(".")[0], self._roots)
        if spec is None:
            return None
        return _record(module, [root_of(spec), *self._roots], {})


def file_digest(cls: Any) -> str:
    """Of the bytes of the file that defines the class, or nothing if there is no such file."""
    try:
        return content_digest(Path(inspect.getfile(cls)))[:12]
    except OSError, TypeError:
        return ""


def _as_of(thing: Any, digest: str) -> Any:
    """Compiled programs go by the class, and hold the values that its methods used back then."""
    earlier_digest, stand_in = _latest.get(thing, (digest, thing))
    if earlier_digest != digest:
        jax.clear_caches()
        stand_in = partial(thing)
        if isinstance(thing, type):
            stand_in = type(thing.__name__, (thing,), {"__module__": thing.__module__})
    _latest[thing] = digest, stand_in
    return stand_in


def _namespace(root: str, fits: Callable[[Namespace], bool]) -> Namespace:
    known = _namespaces[repr(current_modes())]
    namespace = next(filter(fits, reversed(known)), None)
    if namespace is None:
        known.append(namespace := Namespace(root))
    return namespace


def _record(module: str, folders: list[str], known: dict[str, ModuleSource]) -> Code:
    """In a namespace that is still up to date, so that files share the modules that they can."""

    def record_in(namespace: Namespace) -> Code:
        namespace.sources = {**known, **namespace.sources}
        return namespace.record(module, folders)

    def is_current(old: Namespace) -> bool:
        is_on_disk = all(source.is_on_disk for source in old.sources.values())
        return old.root == folders[0] and is_on_disk and old.opened.are_unchanged

    namespace = _namespace(folders[0], is_current)
    if namespace.sources:
        with suppress(ImportError):  # by one of its modules' names, this file means another
            return record_in(namespace)
        namespace = _namespace(folders[0], lambda old: False)
    return record_in(namespace)


def _class_in(namespace: Namespace, code: Code, reference: str) -> type:
    with blaming(f"Cannot import {reference.rpartition(':')[0]}:"):
        return _attribute(namespace.load(code), reference)


def _attribute(module: ModuleType, reference: str) -> type:
    place, _, name = reference.rpartition(":")
    found: Any = module
    for part in name.split("."):
        found = getattr(found, part, None)
    if not isinstance(found, type):
        classes = [key for key, value in vars(module).items() if isinstance(value, type)]
        raise InputError(f"{place} has no class {name}.{did_you_mean(name, classes)}")
    return found
