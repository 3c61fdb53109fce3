"""Sphinx builds the README and this folder into a site: `make docs`."""

import inspect
import re

from ppo_jax.envs.actions import Actions
from ppo_jax.settings.declare import settings_of
from ppo_jax.settings.part import Part
from ppo_jax.settings.values import show

project = "ppo_jax"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "docs/index.rst"]
include_patterns += ["experiments/README.md"]
html_theme = "furo"
html_title = "ppo_jax"
html_show_copyright = False
myst_heading_anchors = 3
myst_enable_extensions = ["dollarmath"]
nitpicky = True
nitpick_ignore_regex = [("py:.*", ".*")]  # annotations name the types of other libraries

default_role = "code"
autodoc_member_order = "bysource"
autodoc_class_signature = "separated"
autodoc_inherit_docstrings = False
autodoc_default_options = {"members": True, "special-members": "__call__", "show-inheritance": True}
napoleon_use_ivar = True

FIELD = re.compile(r"^    (\w+): (.+?)(?: = .*?)?(?:  # (.*))?$", re.MULTILINE)
FOR_THE_PACKAGE = {"from_resolved", "from_fields", "settings", "has_finished", "searched_value"}


def add_fields(app, what, name, cls, options, lines):
    """Describe each field of a class by its `setting`, or by the comment that gives its shape."""
    if what != "class":
        return
    settings = settings_of(cls) if issubclass(cls, Part) and not issubclass(cls, Actions) else {}
    for field, kind, comment in FIELD.findall(inspect.getsource(cls)):
        if not any(line.startswith(f":ivar {field}:") for line in lines):
            text, setting = comment, settings.get(field)
            if setting:
                text = f"{setting.help or comment} Default: `{show(setting.default)}`."
            lines += [f":ivar {field}: {text}", f":vartype {field}: {kind}"]


def escape(app, what, name, value, options, lines):
    """A backslash, and the star in `[..., *shape]`, are no markup."""
    lines[:] = [re.sub(r"\\|(?<=, )\*(?=\w)|(?<=\[)\*(?=\w)", r"\\\g<0>", line) for line in lines]


def is_left_out(app, what, name, value, skip, options):
    is_field = inspect.isdatadescriptor(value) and not isinstance(value, property)
    return skip or is_field or name in FOR_THE_PACKAGE


def setup(app):
    app.connect("autodoc-process-docstring", add_fields)
    app.connect("autodoc-process-docstring", escape, priority=100)  # before napoleon
    app.connect("autodoc-skip-member", is_left_out)
