"""What a live function's code says, in a form that does not depend on the version of Python."""

import ast
import bisect
import dis
import linecache
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from types import CodeType
from typing import Any

from ppo_jax.usercode.sources import outline_of

# These depend on the layout, or on what was compiled together with the function.
HIDDEN_STEPS = {"NOP", "EXTENDED_ARG", "RESUME", "PUSH_NULL"}


@lru_cache(maxsize=4096)  # so that an edit to its file cannot change it later
def meaning_of(code: CodeType) -> Any:
    """Its syntax tree, if its file or cell still holds it. Code from `exec` has only its steps."""
    linecache.checkcache(code.co_filename)
    steps = _steps(code)
    with suppress(SyntaxError):
        tree, compiled = _parsed("".join(linecache.getlines(code.co_filename)))
        for twin in compiled:
            if twin.co_qualname == code.co_qualname and _steps(twin) == steps:
                line = twin.co_firstlineno
                neighbours = [x for x in compiled[1:] if x.co_firstlineno == line]
                written = [node for node in ast.walk(tree) if _first_line(node) == line]
                return [outline_of(written), neighbours.index(twin)]
    return steps


def with_inner_code(code: CodeType) -> Iterator[CodeType]:
    """Without the functions in which Python keeps annotations."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType) and constant.co_name != "__annotate__":
            yield from with_inner_code(constant)


@lru_cache(maxsize=16)
def _parsed(text: str) -> tuple[ast.Module, list[CodeType]]:
    tree = ast.parse(text)
    code = compile(tree, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    return tree, [*with_inner_code(code)]


def _first_line(node: ast.AST) -> int | None:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        return min(x.lineno for x in (node, *node.decorator_list))
    return node.lineno if isinstance(node, ast.Lambda) else None


def _steps(code: CodeType) -> list[Any]:
    steps = [step for step in dis.get_instructions(code) if step.opname not in HIDDEN_STEPS]
    offsets = [step.offset for step in steps]

    def argument(step: dis.Instruction) -> Any:
        if step.jump_target is not None:
            return bisect.bisect_left(offsets, step.jump_target)
        if isinstance(step.argval, frozenset):
            return sorted(map(repr, step.argval))
        return _steps(step.argval) if isinstance(step.argval, CodeType) else repr(step.argval)

    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return [arguments, *([step.opname, argument(step)] for step in steps)]
