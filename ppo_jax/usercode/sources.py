"""The text of a user's modules, and what in it counts as a change. Imports no JAX."""

import ast
import hashlib
import json
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, TypeGuard

from ppo_jax.usercode.data import DataFile, content_digest, path_of, readable_mode

# What stands in for a digest where there is none.
INSTALLED = "installed"  # a class from an installed package
UNRECORDED = "unrecorded"  # a class whose code the folder did not keep

# Also where they are installed from a clone: a second copy of these would not work with ours.
LIBRARIES = {"ppo_jax", "jax", "jaxlib", "flax", "optax", "distrax", "chex", "gymnax", "numpy"}
PACKAGE_PREFIX = "ppo_jax_user_"  # of the packages that a Namespace makes
READS_DOCSTRINGS = {"__doc__", "getdoc"}
MAIN_GUARDS = ("__name__ == '__main__'", "'__main__' == __name__")


@dataclass(frozen=True)
class ModuleSource:
    """One module. A package without __init__.py and a compiled module have no text."""

    path: str  # where it was read from; the folder, for a package without __init__.py
    text: bytes
    is_package: bool
    mode: int = field(default=0o600, compare=False)  # for its copy
    left_out: str = ""  # its meaning, in place of the text of a module that never ran

    @classmethod
    def read(cls, path: str, is_package: bool) -> ModuleSource:
        text = _without_main_blocks(Path(path).read_bytes()) if path.endswith(".py") else b""
        return cls(path, text, is_package, readable_mode(Path(path)))

    def without_text(self) -> ModuleSource:
        return replace(self, text=b"", left_out=self.meaning)

    @property
    def folder(self) -> str:
        """Of a package."""
        return str(Path(self.path.removesuffix("__init__.py")))

    @property
    def is_on_disk(self) -> bool:
        """Whether the file still reads the same."""
        try:
            return self == ModuleSource.read(self.path, self.is_package)
        except OSError:
            return False

    @property
    def means_the_same_on_disk(self) -> bool:
        try:
            return self.meaning == ModuleSource.read(self.path, self.is_package).meaning
        except OSError:
            return False

    @property
    def has_relative_imports(self) -> bool:
        return any(isinstance(node, ast.ImportFrom) and node.level for node in self._nodes)

    @cached_property
    def meaning(self) -> str:
        """A digest that is blind to comments, docstrings, layout and the version of Python."""
        return self.left_out or digest_of(outline_of(self._tree) if self._tree else self.text.hex())

    @cached_property
    def docstrings(self) -> list[str | None]:
        kinds = ast.Module, ast.ClassDef, ast.FunctionDef
        return [ast.get_docstring(x, clean=False) for x in self._nodes if isinstance(x, kinds)]

    @cached_property
    def reads_docstrings(self) -> bool:
        fields = "id", "attr", "name", "value"
        names = (getattr(node, field, None) for node in self._nodes for field in fields)
        return any(isinstance(name, str) and name in READS_DOCSTRINGS for name in names)

    def imports(self, own_name: str) -> Iterator[str]:
        """Every module that the text may import, also inside its functions."""
        package = own_name if self.is_package else own_name.rpartition(".")[0]
        for node in self._nodes:
            match node:
                case ast.Import():
                    yield from (alias.name for alias in node.names)
                case ast.ImportFrom():
                    base = _absolute("." * node.level + (node.module or ""), package)
                    yield from (f"{base}.{alias.name}".lstrip(".") for alias in node.names)
                case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
                    if ast.unparse(function).endswith(("import_module", "__import__")):
                        yield _absolute(name, package)

    @property
    def _nodes(self) -> list[ast.AST]:
        return [*ast.walk(self._tree)] if self._tree else []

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
    sources: Mapping[str, ModuleSource]  # by module
    files: Mapping[str, DataFile] = field(default_factory=dict)  # that they read, by `key_of`
    stored_as: str = ""  # its digest in a folder, which stays as more of it comes to run

    @cached_property
    def meaning(self) -> str:
        meanings = {name: source.meaning for name, source in self.sources.items()}
        return digest_of([self.module, meanings])

    @cached_property
    def digest(self) -> str:
        data = sorted((Path(key).name, file.digest) for key, file in self.files.items())
        if self._reads_docstrings:
            data += [(name, digest_of(x.docstrings)) for name, x in sorted(self.sources.items())]
        return self.stored_as or (digest_of([self.meaning, data]) if data else self.meaning)

    def agrees_with(self, sources: Mapping[str, ModuleSource]) -> bool:
        """On the modules that both have."""
        pairs = [(own, sources[name]) for name, own in self.sources.items() if name in sources]
        texts = [pair for pair in pairs if not any(source.left_out for source in pair)]
        return all(a.meaning == b.meaning for a, b in pairs) and not (
            self._reads_docstrings and any(a.docstrings != b.docstrings for a, b in texts)
        )

    def goes_on_from(self, stored: Code, planned: float) -> bool:
        """Whether it is the code that was stored at that time, and the files are as they were.

        Other settings may make it read other files. One that appeared since may change any run.
        """
        if self.meaning != stored.meaning or not self.agrees_with(stored.sources):
            return False
        names = {Path(key).name for key in stored.files}
        further = [file.place for key, file in self.files.items() if key not in stored.files]
        return stored.has_its_files_in(self.root) and all(
            x.name not in names and x.exists() and x.stat().st_ctime < planned for x in further
        )

    def has_its_files_in(self, root: str) -> bool:
        return all(content_digest(path_of(k, root)) == x.digest for k, x in self.files.items())

    @property
    def _reads_docstrings(self) -> bool:
        return any(source.reads_docstrings for source in self.sources.values())


def has_version(digest: str) -> bool:
    """Whether it is a real digest, and none of the two words that stand in for one."""
    return digest not in (INSTALLED, UNRECORDED)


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


def is_users_module(name: str) -> bool:
    """Of one that has been imported."""
    module = sys.modules.get(name)
    attributes = getattr(module, "__dict__", {})
    path = attributes.get("__file__") or next(iter(attributes.get("__path__", ())), None)
    if name == "__main__" or name != plain_name(name) or module is None:
        return True
    return isinstance(path, str) and is_users(name, path)


def plain_name(module: str) -> str:
    """A module's name as the user knows it, also if a Namespace imported it."""
    return module.partition(".")[2] if module.startswith(PACKAGE_PREFIX) else module


def _absolute(name: str, package: str) -> str:
    """A lone file's relative imports mean the files beside it."""
    if not name.startswith("."):
        return name
    try:
        return resolve_name(name, f"top.{package}".rstrip(".")).partition(".")[2]
    except ImportError:
        return ""


def _is_main_guard(node: ast.stmt) -> TypeGuard[ast.If]:
    return isinstance(node, ast.If) and ast.unparse(node.test) in MAIN_GUARDS


def _when_imported(node: ast.stmt) -> list[ast.stmt]:
    return node.orelse if _is_main_guard(node) else [node]


def _without_main_blocks(text: bytes) -> bytes:
    """They never run for us, and may hold a key. Every other line keeps its number."""
    try:
        guards = [*filter(_is_main_guard, ast.parse(text).body)] if b"__main__" in text else []
    except SyntaxError, ValueError:
        return text
    lines = text.splitlines(keepends=True)
    for guard in guards:
        end = guard.body[-1].end_lineno or guard.lineno
        while end < len(lines) and re.match(rb"\s+#|\s*$", lines[end]):
            end += 1
        blank = [b"\n"] * (end - guard.lineno)
        lines[guard.lineno - 1 : end] = [b'if __name__ == "__main__": pass\n', *blank]
    return b"".join(lines)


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
