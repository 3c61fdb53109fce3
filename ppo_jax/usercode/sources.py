"""The text of a user's modules, and what in it counts as a change. Imports no JAX."""

import ast
import hashlib
import json
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

# What stands in for a digest where there is none.
INSTALLED = "installed"  # a class from an installed package
UNRECORDED = "unrecorded"  # a class in a run of format 1, which kept no code

# Also where they are installed from a clone: a second copy of these would not work with ours.
LIBRARIES = {"ppo_jax", "jax", "jaxlib", "flax", "optax", "distrax", "chex", "gymnax", "numpy"}
MAIN_GUARDS = ("__name__ == '__main__'", "'__main__' == __name__")


@dataclass(frozen=True)
class Source:
    """One module. A package without __init__.py and a compiled module have no text."""

    path: str  # where it was read from; the folder, for a package without __init__.py
    text: bytes
    is_package: bool

    @classmethod
    def read(cls, path: str, is_package: bool) -> Source:
        return cls(path, Path(path).read_bytes() if path.endswith(".py") else b"", is_package)

    @property
    def folder(self) -> str:
        """Of a package."""
        return str(Path(self.path.removesuffix("__init__.py")))

    @property
    def is_on_disk(self) -> bool:
        """Whether the file still reads the same."""
        try:
            return self == Source.read(self.path, self.is_package)
        except OSError:
            return False

    @property
    def means_the_same_on_disk(self) -> bool:
        try:
            return self.meaning == Source.read(self.path, self.is_package).meaning
        except OSError:
            return False

    @property
    def has_relative_imports(self) -> bool:
        nodes = ast.walk(self._tree) if self._tree else ()
        return any(isinstance(node, ast.ImportFrom) and node.level for node in nodes)

    @cached_property
    def meaning(self) -> str:
        """A digest that is blind to comments, docstrings, layout and the version of Python."""
        return digest_of(outline_of(self._tree) if self._tree else self.text.hex())

    def imports(self, own_name: str) -> Iterator[str]:
        """Every module that the text may import, also inside its functions."""
        package = own_name if self.is_package else own_name.rpartition(".")[0]
        for node in ast.walk(self._tree) if self._tree else ():
            match node:
                case ast.Import():
                    yield from (alias.name for alias in node.names)
                case ast.ImportFrom():
                    base = _absolute("." * node.level + (node.module or ""), package)
                    yield from (f"{base}.{alias.name}".lstrip(".") for alias in node.names)
                case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
                    if ast.unparse(function).endswith(("import_module", "__import__")):
                        yield _absolute(name, package)

    @cached_property
    def _tree(self) -> ast.Module | None:
        try:
            tree = ast.parse(self.text)
        except SyntaxError, ValueError:
            return None
        tree.body = [part for node in tree.body for part in _when_imported(node)]
        return tree


@dataclass(frozen=True)
class Code:
    """One version of a module, with every module of the user's that it imports."""

    module: str
    root: str  # the folder that its imports looked into first
    sources: Mapping[str, Source]  # by module

    @cached_property
    def digest(self) -> str:
        meanings = {name: source.meaning for name, source in self.sources.items()}
        return digest_of([self.module, meanings])


def digest_of(outline: Any) -> str:
    return hashlib.sha256(json.dumps(outline, sort_keys=True).encode()).hexdigest()[:12]


@cache
def is_users(module: str, path: str) -> bool:
    """Whether a module that lies at `path` is outside Python and every installed package."""
    top, file = module.partition(".")[0], Path(path)
    if top in LIBRARIES or {"site-packages", "dist-packages"} & {*file.parts}:
        return False
    if top in sys.stdlib_module_names and file.is_relative_to(sysconfig.get_path("stdlib")):
        return False
    # pip's --target and a cluster's modules install elsewhere, but leave the same record.
    folder = next((above.parent for above in (file, *file.parents) if above.stem == top), file)
    records = folder.glob("*.dist-info/RECORD")
    return not any(f"\n{top}" in f"\n{record.read_text()}" for record in records)


def _absolute(name: str, package: str) -> str:
    """A lone file's relative imports mean the files beside it."""
    if not name.startswith("."):
        return name
    try:
        return resolve_name(name, f"top.{package}".rstrip(".")).partition(".")[2]
    except ImportError:
        return ""


def _when_imported(node: ast.stmt) -> list[ast.stmt]:
    is_guard = isinstance(node, ast.If) and ast.unparse(node.test) in MAIN_GUARDS
    return node.orelse if is_guard else [node]  # type: ignore[attr-defined]


def outline_of(node: Any) -> Any:
    """A syntax tree as lists and dictionaries, without positions or docstrings."""
    if isinstance(node, list):
        return [outline_of(item) for item in node if not _does_nothing(item)]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if not isinstance(node, ast.AST):
        return node
    # Later versions of Python add fields, which are empty or 0 in code that does not use them.
    fields = {k: outline_of(v) for k, v in ast.iter_fields(node) if (k, v) != ("is_lazy", 0)}
    return [type(node).__name__, {k: v for k, v in fields.items() if v not in (None, [])}]


def _does_nothing(node: Any) -> bool:
    is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_text or isinstance(node, ast.Pass)
