"""The classes that a part's setting names, and what their own settings are called."""

import dataclasses
import difflib
import inspect
from annotationlib import Format, get_annotations
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from ppo_jax.config.defaults import earlier
from ppo_jax.errors import InputError
from ppo_jax.settings.declare import Setting, settings_of
from ppo_jax.settings.part import short_name
from ppo_jax.settings.values import Value, show


@dataclass(frozen=True)
class ChosenPart:
    """One part of a run. Most settings name exactly one; `extension=a+b` names two."""

    setting: str
    choice: str  # a built-in name, or a reference
    cls: type
    declared: dict[str, Setting]  # by field, each under the name that the run gives it

    def is_built_in(self, field: str) -> bool:
        """Whether the field is ours, as it is in a user's subclass that leaves it as it was."""
        declared = {x: get_annotations(x, format=Format.FORWARDREF) for x in self.cls.__mro__}
        owner = next(cls for cls, names in declared.items() if field in names)
        return owner.__module__.startswith("ppo_jax.")

    def long_name(self, field: str) -> str:
        return f"{self.setting}.{short_name(self.cls)}.{field}"

    def build(self, settings: Mapping[str, Value]) -> Any:
        """A setting that was added after these were stored does what runs did before it."""
        fields = {
            field: declared.to_field(settings.get(declared.name, earlier(declared)))
            for field, declared in self.declared.items()
        }
        return self.cls(**fields)


def chosen_parts(setting: Setting, value: Value, load: Callable[[str], type]) -> list[ChosenPart]:
    """A field's setting is `setting.field`, or `setting.part.field` if two parts have it."""
    built_in = setting.choices or {}
    classes = tuple((x, built_in.get(x) or load(x)) for x in setting.part_names(value))
    return _parts(setting.name, setting.kind, classes)


@cache
def _parts(name: str, kind: type, classes: tuple[tuple[Any, type], ...]) -> list[ChosenPart]:
    for choice, cls in classes:
        _check_class(show(choice), cls, kind)
    if len({short_name(cls) for _, cls in classes}) < len(classes):
        raise InputError(f"The classes that {name} combines need different names.")
    owners = Counter(field for _, cls in classes for field in settings_of(cls))
    parts = []
    for choice, cls in classes:
        part = ChosenPart(name, show(choice), cls, {})
        for field, declared in settings_of(cls).items():
            full_name = f"{name}.{field}" if owners[field] == 1 else part.long_name(field)
            part.declared[field] = dataclasses.replace(declared, name=full_name)
        parts.append(part)
    return parts


def _check_class(choice: str, cls: Any, kind: type) -> None:
    if kind not in getattr(cls, "__mro__", ()):
        raise InputError(f"{choice} must subclass ppo_jax.{kind.__name__}.")
    if missing := sorted(cls.__abstractmethods__):
        raise InputError(f"{choice} must have a method {', '.join(missing)}.")
    hooks = [name for name, x in vars(kind).items() if inspect.isfunction(x) and name[0] != "_"]
    unwritten = [name for name in hooks if getattr(cls, name) is getattr(kind, name)]
    # A method that is optional and misspelt would never run, and nobody would notice.
    for name in sorted({*vars(cls)} - {*dir(kind), *settings_of(cls)}):
        meant = difflib.get_close_matches(name, unwritten, 1, cutoff=0.85)
        if meant and not name.startswith("_") and callable(getattr(cls, name)):
            raise InputError(f"{choice} has a method {name}. Did you mean {meant[0]}?")
    if not inspect.isabstract(kind) and unwritten == hooks:
        raise InputError(f"{choice} must have one of the methods {', '.join(hooks)}.")
