"""The base of everything that configures a run."""

import dataclasses
import typing
from typing import Any, Self, dataclass_transform

import jax

from ppo_jax.errors import InputError


def traced() -> Any:
    """Declare a field that is traced though it is no float."""
    return dataclasses.field(metadata={"traced": True})


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(traced,))
class Part:
    """An immutable pytree whose `float` fields are traced and whose other fields are static.

    Parts that differ only in floats therefore share one compiled program.
    """

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)
        kinds = typing.get_type_hints(cls)
        leaves: list[str] = []
        static: list[str] = []
        for field in dataclasses.fields(cls):  # type: ignore[arg-type]
            kind = kinds[field.name]
            is_part = isinstance(kind, type) and issubclass(kind, Part)
            is_traced = kind is float or is_part or field.metadata.get("traced")
            (leaves if is_traced else static).append(field.name)
        jax.tree_util.register_dataclass(cls, leaves, static)

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]

    def with_float(self, name: str, value: Any) -> Self:
        """Replace a float by its setting's name, such as `entropy.final`."""
        field, _, rest = name.partition(".")
        current = getattr(self, field, None)
        if rest and isinstance(current, Part):
            return self.replace(**{field: current.with_float(rest, value)})
        if rest or typing.get_type_hints(type(self)).get(field) is not float:
            raise InputError(f"{name} is no float of {type(self).__name__}, so cannot be traced.")
        return self.replace(**{field: value})
