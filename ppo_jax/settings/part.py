"""The base of everything that configures a run."""

import copy
import dataclasses
import inspect
import numbers
import typing
from abc import ABCMeta
from annotationlib import Format, get_annotations
from typing import Any, Self, dataclass_transform

import jax

from ppo_jax.errors import InputError
from ppo_jax.settings.declare import Setting, kinds_of, settings_of
from ppo_jax.settings.names import unknown_setting

GIVEN = "_given"  # the fields that a part was made with, which outrank a preset at any value


def traced() -> Any:
    """Declare a field that is traced though it is no float."""
    return dataclasses.field(metadata={"traced": True})


class _DataclassOnce(ABCMeta):
    def __setattr__(cls, name: str, value: Any) -> None:
        if name == "__dataclass_params__" and name in vars(cls):
            raise InputError(f"{cls.__name__} is a dataclass already. Leave its decorator out.")
        super().__setattr__(name, value)


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(traced,))
class Part(metaclass=_DataclassOnce):
    """An immutable pytree whose `float` fields are traced and whose other fields are static.

    Parts that differ only in floats therefore share one compiled program.
    """

    def __new__(cls, *_: Any, **given: Any) -> Self:
        part = super().__new__(cls)
        vars(part)[GIVEN] = frozenset(given)
        return part

    def __init_subclass__(cls) -> None:
        if "__init__" in vars(cls):
            raise InputError(
                f"{cls.__name__} must have no __init__. Declare its settings as fields, "
                "as in `scale: float = 2.0`."
            )
        _adopt_new_defaults(cls)
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)
        kinds = kinds_of(cls)
        leaves: list[str] = []
        static: list[str] = []
        for field in dataclasses.fields(cls):  # type: ignore[arg-type]
            is_traced = field.metadata.get("traced") or _is_traced(kinds[field.name])
            (leaves if is_traced else static).append(field.name)
        _register(cls, leaves, static)

    def replace(self, **changes: Any) -> Self:
        """A copy with other settings, which are checked unless they are arrays or traced.

        Dotted names reach into parts: `replace(**{"entropy.final": 0.1})`.
        """
        fields: dict[str, Any] = {}
        names = [field.name for field in dataclasses.fields(self)]  # type: ignore[arg-type]
        declared = settings_of(type(self))
        for name, value in sorted(changes.items(), key=lambda change: "." in change[0]):
            field, _, rest = name.partition(".")
            if field not in names:
                raise InputError(unknown_setting(name, value, vars(self), names))
            if rest:
                value = _replace_inside(fields.get(field, getattr(self, field)), name, value)
            elif field in declared:
                value = _as_field(declared[field], value)
            fields[field] = value
        part: Self = copy.replace(self, **fields)  # type: ignore[arg-type]
        vars(part)[GIVEN] = vars(self)[GIVEN] | fields.keys()
        return part

    def is_written_for(self, claim: str, method: str) -> bool:
        """Whether the attribute `claim` was written for the `method` that is in force.

        Adam says that its `transform` is `elementwise`, but a subclass may override `transform`.
        """
        return issubclass(self.definer(claim), self.definer(method))

    def overrides(self, method: str) -> bool:
        """Whether the method is not that of the base class which first had it."""
        return sum(method in vars(cls) for cls in type(self).__mro__) > 1

    def definer(self, attribute: str) -> type:
        return next(cls for cls in type(self).__mro__ if attribute in vars(cls))


def _register(cls: type, leaves: list[str], static: list[str]) -> None:
    """Under `register_dataclass`, JAX takes two classes with the same fields for equal.

    Its caches would then now and again give one of them the other's program.
    """
    keys = [*map(jax.tree_util.GetAttrKey, leaves)]

    def flatten(part: Any) -> tuple[list[Any], tuple[Any, ...]]:
        return [getattr(part, x) for x in leaves], tuple(getattr(part, x) for x in static)

    def flatten_with_keys(part: Any) -> tuple[list[Any], tuple[Any, ...]]:
        children, others = flatten(part)
        return [*zip(keys, children, strict=True)], others

    def unflatten(others: Any, children: Any) -> Any:
        return cls(**dict(zip(leaves + static, (*children, *others), strict=True)))

    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)


def _is_traced(kind: Any) -> bool:
    if typing.get_origin(kind) is tuple:
        kind = typing.get_args(kind)[0]
    elif kind is float:
        return True
    return isinstance(kind, type) and issubclass(kind, Part)


def _adopt_new_defaults(cls: type) -> None:
    """A dataclass ignores `shared = True` below a base with that field; nobody means that."""
    annotations, kinds = get_annotations(cls, format=Format.FORWARDREF), kinds_of(cls)
    inherited = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    for field in (field for field in inherited if field.name not in annotations):
        default = inspect.getattr_static(cls, field.name, field.default)
        if default is field.default:
            continue
        if isinstance(default, property):
            raise InputError(f"{cls.__name__}.{field.name} is a setting, and cannot be a property.")
        if not isinstance(default, dataclasses.Field):
            default = dataclasses.field(default=default, metadata=field.metadata)
        annotations[field.name] = kinds[field.name]
        setattr(cls, field.name, default)
    cls.__annotations__ = annotations


def _as_field(declared: Setting, value: Any) -> Any:
    if declared.is_part:
        return _as_parts(declared, value)
    if isinstance(value, jax.core.Tracer) and declared.kind is not float:
        raise InputError(f"{declared.name} is no float, so it cannot be traced.")
    if declared.kind is float and not isinstance(value, numbers.Real | str | None):
        return value
    return declared.to_field(declared.read(value))


def _as_parts(declared: Setting, value: Any) -> Any:
    parts = []
    for given in value if isinstance(value, list | tuple) else [value]:
        if isinstance(given, type | Part):
            parts.append(given() if isinstance(given, type) else given)
        else:
            classes = [(declared.choices or {}).get(name) for name in declared.part_names(given)]
            parts += [cls() if cls else given for cls in classes]
    if not all(isinstance(part, declared.kind) for part in parts):
        raise InputError(f"{declared.name} must be a {declared.kind.__name__}, not {value!r}.")
    return tuple(parts) if declared.several else parts[0]


def _replace_inside(held: Any, name: str, value: Any) -> Any:
    """`held` is a part or a tuple of them; `name` is `setting.field` or `setting.part.field`."""
    *member, field = name.split(".")[1:]
    parts = held if isinstance(held, tuple) else (held,)
    owners = [
        part
        for part in parts
        if isinstance(part, Part) and hasattr(part, field) and member in ([], [short_name(part)])
    ]
    if len(owners) != 1:
        raise InputError(f"{name} must be a setting of exactly one of the parts in use.")
    parts = tuple(part.replace(**{field: value}) if part is owners[0] else part for part in parts)
    return parts if isinstance(held, tuple) else parts[0]


def short_name(part: Part | type) -> str:
    """What tells combined parts apart in a setting's name: `FrameStack` is `frame_stack`."""
    name = (part if isinstance(part, type) else type(part)).__name__
    pairs = zip(name, f" {name}", strict=False)
    return "".join(
        f"_{x}" if x.isupper() and before.islower() else x for x, before in pairs
    ).lower()
