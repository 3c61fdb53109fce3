"""A setting is a dataclass field. The command line, files, docs and manifest derive from it."""

import dataclasses
import math
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from ppo_jax.errors import InputError, did_you_mean
from ppo_jax.settings import values
from ppo_jax.settings.values import Value
from ppo_jax.usercode.references import is_reference, reference_to

Layers = tuple[int, ...]

READERS: dict[Any, Callable[[Any], Value]] = {
    float: values.read_float,
    int: values.read_int,
    bool: values.read_bool,
    str: values.read_text,
    Layers: values.read_layers,
    None: values.read_untyped,
}


@dataclass(frozen=True)
class Setting:
    name: str
    kind: Any  # a key of READERS, or the base class of a part
    default: Any
    help: str = ""
    at_least: float | None = None
    above: float | None = None
    at_most: float | None = None
    off: bool = False  # whether `off`, which is infinity, is allowed
    choices: Mapping[str, Any] | None = None  # for a part, its built-in classes

    @property
    def is_part(self) -> bool:
        return self.kind not in READERS

    def read(self, given: Any) -> Value:
        """The canonical value, or an InputError that names the setting."""
        if self.choices is not None:
            return self._read_choice(given)
        if self.off and str(given).strip().lower() in ("off", "none"):
            return math.inf
        try:
            value = READERS[self.kind](given)
        except ValueError as expected:
            raise InputError(f"{self.name} must be {expected}, not {given!r}.") from None
        if self.kind in (int, float) and not self._allows(float(value)):
            raise InputError(f"{self.name} must be {self.allowed}, not {values.show(value)}.")
        return value

    def to_field(self, value: Value) -> Any:
        """The canonical value as the dataclass holds it."""
        return tuple(map(int, str(value).split("x"))) if self.kind == Layers else value

    @property
    def allowed(self) -> str:
        if self.choices is not None:
            return ", ".join([*self.choices, *(["file.py:Class"] if self.is_part else [])])
        bounds = {"at least": self.at_least, "above": self.above, "at most": self.at_most}
        words = [f"{word} {values.show(x)}" for word, x in bounds.items() if x is not None]
        plain = {bool: "true, false", Layers: "widths, as 64x64", str: "text"}
        text = " and ".join(words) or plain.get(self.kind, "finite")
        return text + (", or off" if self.off else "")

    def _allows(self, number: float) -> bool:
        return (
            (math.isfinite(number) or self.off)
            and (self.at_least is None or number >= self.at_least)
            and (self.above is None or number > self.above)
            and (self.at_most is None or number <= self.at_most)
        )

    def _read_choice(self, given: Any) -> str:
        assert self.choices is not None
        if self.is_part and isinstance(given, type):
            built_in = {cls: name for name, cls in self.choices.items()}
            return built_in.get(given) or reference_to(given)
        text = str(given).strip()
        if self.is_part and is_reference(text):
            return text
        word = text.lower().replace("-", "_")
        if word not in self.choices:
            hint = did_you_mean(word, self.choices)
            raise InputError(f"{self.name} must be one of {self.allowed}, not {given!r}.{hint}")
        return word


def setting(default: Any, help: str, **details: Any) -> Any:
    """Declare a field with its meaning and range; `details` are fields of Setting."""
    return dataclasses.field(default=default, metadata={"setting": {"help": help, **details}})


@cache
def settings_of(cls: type, prefix: str = "") -> dict[str, Setting]:
    """The settings that a dataclass declares, by their full names."""
    kinds = typing.get_type_hints(cls)
    found = {}
    for field in dataclasses.fields(cls):
        kind, details = kinds[field.name], field.metadata.get("setting", {})
        if field.default is dataclasses.MISSING or not (kind in READERS or details):
            continue
        declared = Setting(prefix + field.name, kind, field.default, **details)
        found[declared.name] = dataclasses.replace(declared, default=declared.read(field.default))
    return found
