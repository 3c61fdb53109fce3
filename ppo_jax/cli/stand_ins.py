"""Keeps gymnax from importing matplotlib, which would add a tenth to a typical command."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

PLOTTING = ("matplotlib", "matplotlib.pyplot", "matplotlib.colors", "seaborn")


class _StandIn(ModuleType):
    """Imports the module of its name at its first use."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(importlib.import_module(self.__name__), name)


@contextmanager
def without_plotting_imports() -> Iterator[None]:
    """What is imported inside gets stand-ins. gymnax imports these, though training never draws."""
    if any(name in sys.modules for name in PLOTTING):
        yield
        return
    stand_ins = {name: _StandIn(name) for name in PLOTTING}
    for name, module in stand_ins.items():
        if parent := name.rpartition(".")[0]:
            setattr(stand_ins[parent], name.rpartition(".")[2], module)
    sys.modules.update(stand_ins)
    try:
        yield
    finally:
        for name in PLOTTING:
            del sys.modules[name]
