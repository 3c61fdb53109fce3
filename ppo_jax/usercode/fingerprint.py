"""A digest of what a live class does, for classes that no file describes.

It follows methods to the functions, classes and values that they use, and stops at installed
packages. Positions, comments and the version of Python play no part, and nor do docstrings
that nothing reads. Imports no JAX.
"""

import annotationlib
import dataclasses
import dis
import enum
import hashlib
import importlib
import inspect
import itertools
import sys
import types
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from ppo_jax.usercode.functions import meaning_of, with_inner_code
from ppo_jax.usercode.namespace import find_users_module
from ppo_jax.usercode.sources import READS_DOCSTRINGS, digest_of, is_users_module, plain_name
from ppo_jax.usercode.watching import contents_read_by

PLAIN = (types.NoneType, types.EllipsisType, int, float, complex, str, bytes, range, np.dtype)
METHODS = types.FunctionType | staticmethod | classmethod
ANNOTATIONS = {"__annotate__", "__annotate_func__"}
GENERATED = ("__create_fn__.", "namedtuple.")
BOOKKEEPING = {"_abc_impl", "_state", "_parent_ref"}
READS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_FROM_DICT_OR_DEREF"}


def fingerprint(thing: Any) -> str:
    outliner = _Outliner()
    outline = outliner.outline(thing)
    return digest_of([outline, outliner.docstrings()] if outliner.reads_docstrings else outline)


def is_users_object(thing: Any) -> bool:
    """Whether a class or function was defined outside installed packages."""
    return is_users_module(getattr(thing, "__module__", None) or "builtins")


class _Outliner:
    def __init__(self) -> None:
        self._seen: dict[int, tuple[int, Any]] = {}  # holds each, so that no id is used again
        self.reads_docstrings = False

    def docstrings(self) -> list[Any]:
        """But for those that Python writes, which begin with the class's name."""
        owners = (x for _, x in self._seen.values() if isinstance(x, type | types.FunctionType))
        return [x.__doc__ for x in owners if not str(x.__doc__).startswith(f"{x.__name__}(")]

    def outline(self, thing: Any) -> Any:
        if thing is dataclasses.MISSING:  # its type differs between versions of Python
            return None
        if isinstance(thing, PLAIN):
            return repr(thing)
        if isinstance(
            thing, (np.ndarray, np.generic, getattr(sys.modules.get("jax"), "Array", ()))
        ):
            return _array(thing)
        if type(thing) is tuple:
            return [*map(self.outline, thing)]
        if isinstance(thing, set | frozenset):
            return sorted(map(fingerprint, thing))
        if isinstance(thing, types.ModuleType):
            return plain_name(thing.__name__)
        if isinstance(thing, types.CodeType):
            inner = [*with_inner_code(thing)]
            names = {name for code in inner for name in (*code.co_names, *code.co_consts)}
            self.reads_docstrings |= bool(names & READS_DOCSTRINGS)
            return [meaning_of(thing), *contents_read_by(inner)]
        if isinstance(thing, annotationlib.ForwardRef):
            return repr(thing.__forward_arg__)
        if _is_installed(thing):
            return f"{thing.__module__}.{thing.__qualname__}"
        if id(thing) in self._seen:
            return self._seen[id(thing)][0]
        self._seen[id(thing)] = len(self._seen), thing
        return [*map(self.outline, _contents(thing))]


def _is_installed(thing: Any) -> bool:
    """Whether it is found by its name in an installed package."""
    name = getattr(thing, "__qualname__", None) if callable(thing) else None
    return isinstance(name, str) and not is_users_object(thing) and is_found_by_name(thing)


def is_found_by_name(thing: Any) -> bool:
    found = sys.modules.get(getattr(thing, "__module__", ""))
    for name in thing.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is thing


def _contents(thing: Any) -> list[Any]:
    if isinstance(thing, type):
        return _class_contents(thing)
    if isinstance(thing, types.FunctionType):
        return list(_function_contents(thing))
    if type(thing) is list:
        return thing
    if type(thing) in (dict, types.MappingProxyType):  # any other has more to it than its items
        return list(thing.items())
    if isinstance(thing, enum.Enum):
        return [type(thing).__name__, thing.name, thing.value]
    if isinstance(thing, property):
        return [thing.fget, thing.fset]
    if isinstance(thing, cached_property):
        return [thing.func]
    if isinstance(thing, partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, types.MethodType):
        return [thing.__func__, thing.__self__]
    if (wrapped := inspect.getattr_static(thing, "__wrapped__", None)) is not None:
        return [getattr(thing, "__wrapped__", wrapped), _attributes(thing)]
    return [type(thing), *_state_of(thing)]


def _class_contents(cls: type) -> list[Any]:
    members = [
        (name, member)
        for name, member in sorted(vars(cls).items())
        if _says_what_it_does(cls, name, member)
    ]
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    declared = [(x.name, x.type, x.default, x.default_factory, {**x.metadata}) for x in fields]
    return [cls.__name__, cls.__bases__, *members, *declared]


def _says_what_it_does(cls: type, name: str, member: Any) -> bool:
    """What Python adds to a class differs between its versions, and follows from the rest."""
    if name.startswith("__") and not isinstance(member, METHODS):
        return False
    if isinstance(member, METHODS) and name.startswith("_"):
        code = getattr(inspect.unwrap(member), "__code__", None)  # type: ignore[arg-type]
        is_generated = code and code.co_qualname.startswith(GENERATED)
        return not (is_generated or name in ANNOTATIONS)
    is_of_an_enum = isinstance(cls, enum.EnumType) and name.startswith("_") and name.endswith("_")
    return not (name in BOOKKEEPING or is_of_an_enum)


def _function_contents(function: types.FunctionType) -> Iterator[Any]:
    closure = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    enclosed = {name: cell.cell_contents for name, cell in closure if not _is_empty(cell)}
    yield _attributes(function)
    if not is_users_module(function.__globals__.get("__name__", "__main__")):
        yield from (function.__code__.co_name, *enclosed.values())  # a library's decorator
        return
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
    steps = [x for code in with_inner_code(function.__code__) for x in dis.get_instructions(code)]
    names = sorted({step.argval for step in steps if isinstance(step.argval, str)})
    # A list that is only ever appended to is a log, and no input.
    read = {
        step.argval
        for step, following in itertools.pairwise(steps)
        if step.opname in READS and following.argval != "append"
    }
    visible = {**function.__globals__, **enclosed}
    values = [visible[name] for name in sorted(read & visible.keys())]
    imported = [step.argval for step in steps if step.opname == "IMPORT_NAME" and step.argval]
    yield from values
    modules = [x for x in values if isinstance(x, types.ModuleType)]
    modules += [
        importlib.import_module(name)
        for name in imported
        if find_users_module(name.partition(".")[0], ())
    ]
    for module in modules:  # grows with the modules that these hold
        if is_users_module(module.__name__):
            members = [vars(module)[name] for name in names if name in vars(module)]
            modules += [x for x in members if inspect.ismodule(x) and x not in modules]
            yield from members


def _attributes(thing: Any) -> dict[str, Any]:
    """Such as the rules of a custom derivative."""
    return {k: v for k, v in getattr(thing, "__dict__", {}).items() if not k.startswith("_")}


def _is_empty(cell: types.CellType) -> bool:
    return cell == types.CellType()


def _state_of(thing: Any) -> list[Any]:
    """What pickling would keep. An open file or a lock has nothing of the kind."""
    try:
        reduced = thing.__reduce_ex__(4)
    except Exception:
        return [getattr(thing, "__dict__", None)] if is_users_object(type(thing)) else []
    if isinstance(reduced, str):
        return [reduced]
    _, arguments, *rest = reduced
    return [arguments, *(list(x) if isinstance(x, Iterator) else x for x in rest)]


def _array(array: Any) -> Any:
    jax = sys.modules.get("jax")
    if jax and jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        array = jax.random.key_data(array)
    values = np.asarray(array)
    content = repr(values.tolist()).encode() if values.dtype == object else values.tobytes()
    return [str(values.dtype), values.shape, hashlib.sha256(content).hexdigest()]
