"""Writes docs/api.md from the docstrings, and from the comments that give each field's shape."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ppo_jax
from ppo_jax.envs.actions import Actions
from ppo_jax.policies.trained import TrainedPolicy
from ppo_jax.settings.declare import settings_of
from ppo_jax.settings.part import Part
from ppo_jax.settings.values import show
from ppo_jax.sweeps.tuning import Winner

PAGE = Path(__file__).with_name("api.md")
OPENING = """# API reference

This page is generated from the docstrings by `python docs/make_api.py`. [Python](python.md) shows
these names in use. In shapes, T is `rollout_length`, B is `num_envs`, N is the number of samples in
a minibatch, and `[]` is a scalar.
"""
# Each name goes under the first heading that has its package.
SECTIONS = {
    "Sweeps": ("execution", "sweeps", "errors"),
    "Results and statistics": ("results", "statistics", "reporting", "policies"),
    "Figures": ("plots",),
    "One run as pure functions": ("config", "algorithm"),
    "Parts and what they are given": ("parts", "envs", "settings"),
}
FOR_THE_PACKAGE = {"from_resolved", "from_fields", "settings", "has_finished"}


def public_names() -> dict[str, Any]:
    names = {name: getattr(ppo_jax, name) for name in ppo_jax.__all__ if name != "plots"}
    plots = {f"plots.{k}": v for k, v in vars(ppo_jax.plots).items() if not k.startswith("_")}
    names |= {k: v for k, v in plots.items() if getattr(v, "__module__", "") == "ppo_jax.plots"}
    return names | {"TrainedPolicy": TrainedPolicy, "Winner": Winner}


def prose(docstring: str) -> str:
    """Google's sections become lists."""
    text = re.sub(r"\n {8}(?=\S)", " ", docstring)
    text = re.sub(r"(?m)^ {4}(\**\w+): ", r"- `\1`: ", text)
    text = re.sub(r"(?m)^(Args|Attributes):\n", r"\1:\n\n", text).replace("Args:", "Arguments:")
    return re.sub(
        r"(?m)^Returns:((?:\n {4}.*)+)", lambda x: f"Returns: {' '.join(x[1].split())}", text
    )


def signature(name: str, node: ast.FunctionDef) -> str:
    if any("property" in ast.unparse(decorator) for decorator in node.decorator_list):
        return f"{name}: {ast.unparse(node.returns)}"
    arguments = re.sub(r"^(self|cls)(, )?", "", ast.unparse(node.args))
    line = f"{name}({arguments}) -> {ast.unparse(node.returns)}"
    return textwrap.fill(line, 100, subsequent_indent="    ", break_on_hyphens=False)


def fields(cls: type, node: ast.ClassDef, lines: list[str]) -> Iterator[str]:
    declared = settings_of(cls) if issubclass(cls, Part) and not issubclass(cls, Actions) else {}
    for field in (x for x in node.body if isinstance(x, ast.AnnAssign)):
        name, comment = ast.unparse(field.target), lines[field.end_lineno - 1].partition("  # ")[2]
        setting = declared.get(name)
        text = f"{setting.help} Default: `{show(setting.default)}`." if setting else comment
        if f"\n    {name}: " not in (ast.get_docstring(node) or ""):
            yield f"- `{name}: {ast.unparse(field.annotation)}` {text}".rstrip()


def entry(name: str, thing: Any) -> Iterator[str]:
    source = textwrap.dedent(inspect.getsource(inspect.unwrap(thing)))
    node = ast.parse(source).body[0]
    if not ast.get_docstring(node):
        raise SystemExit(f"{name} needs a docstring.")
    yield f"### `{name}`"
    if isinstance(node, ast.FunctionDef):
        yield f"```text\n{signature(name, node)}\n```"
    elif (base := thing.__base__.__name__) in ppo_jax.__all__:
        yield f"A subclass of [`{base}`](#{base.lower()})."
    yield prose(ast.get_docstring(node))
    if isinstance(node, ast.ClassDef):
        yield "\n".join(fields(thing, node, source.splitlines()))
        for method in (x for x in node.body if isinstance(x, ast.FunctionDef)):
            is_public = not method.name.startswith("_") or method.name == "__call__"
            if is_public and method.name not in FOR_THE_PACKAGE and ast.get_docstring(method):
                yield f"```text\n{signature(f'{name}.{method.name}', method)}\n```"
                yield prose(ast.get_docstring(method))


def page() -> str:
    blocks, names = [OPENING.strip()], public_names()
    for title, packages in SECTIONS.items():
        own = {k: v for k, v in names.items() if v.__module__.split(".")[1] in packages}
        blocks.append(f"## {title}")
        for name, thing in sorted(own.items(), key=lambda item: _place(item[1], packages)):
            blocks += entry(name, thing)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _place(thing: Any, packages: tuple[str, ...]) -> tuple[int, str, int]:
    """As in the source, where a base class comes before its subclasses."""
    module, line = thing.__module__, inspect.getsourcelines(inspect.unwrap(thing))[1]
    return packages.index(module.split(".")[1]), module, line


if __name__ == "__main__":
    PAGE.write_text(page())
