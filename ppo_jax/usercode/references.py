"""The text by which a user's class is named: `file.py:Class` or `module:Class`."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ppo_jax.usercode.fingerprint import fingerprint, is_found_by_name
from ppo_jax.usercode.namespace import find_users_module, location_of
from ppo_jax.usercode.sources import plain_name


class Spellings:
    """Each class keeps the spelling that it first had, so that another one is no other run."""

    def __init__(self, roots: Sequence[str], earlier: Iterable[str]) -> None:
        self._roots, self._usual = roots, {reference: reference for reference in earlier}

    def usual(self, reference: str) -> str:
        if reference not in self._usual:
            place, _, name = reference.rpartition(":")
            own = self._class_at(reference)
            known = (x for x in self._usual.values() if own and self._class_at(x) == own)
            tidy = f"{Path(place).as_posix()}:{name}" if place.endswith(".py") else reference
            self._usual[reference] = next(known, tidy)
        return self._usual[reference]

    def _class_at(self, reference: str) -> tuple[Path, str] | None:
        place, _, name = reference.rpartition(":")
        if not place.endswith(".py"):
            top = place.partition(".")[0]
            if top in ("", "__main__") or not (spec := find_users_module(top, self._roots)):
                return None
            place = f"{root_of(spec)}/{place.replace('.', '/')}.py"
        path = find_file(place, self._roots)
        return (path, name) if path else None


def find_file(place: str, roots: Sequence[str]) -> Path | None:
    paths = (Path(root, Path(place).expanduser()) for root in roots)
    return next((path.resolve() for path in paths if path.is_file()), None)


def root_of(spec: Any) -> str:
    """The folder that holds a top-level module."""
    return str(Path(location_of(spec).removesuffix("__init__.py")).parent)


def reference_to(thing: Any) -> str:
    """Classes that share a name, as those from one factory do, are told apart by a tag."""
    reference = plain_reference(thing)
    return reference if is_found_by_name(thing) else f"{reference}#{fingerprint(thing)[:8]}"


def plain_reference(thing: Any) -> str:
    return f"{plain_name(thing.__module__)}:{thing.__qualname__}" if isinstance(thing, type) else ""


def without_tag(reference: str) -> str:
    return re.sub(r"#[0-9a-f]{8}$", "", reference)
