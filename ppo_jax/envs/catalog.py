"""Finds environments by name."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import gymnax

from ppo_jax.envs.facts import FACTS, Facts
from ppo_jax.envs.rover import MarsRover
from ppo_jax.errors import InputError, did_you_mean
from ppo_jax.usercode.references import is_reference, load_class, reference_to

OUR_ENVS = {"MarsRover-v0": MarsRover}


def env_names() -> list[str]:
    return list(_constructors())


def canonical_name(given: Any) -> str:
    """The registered spelling of a name, or the reference to a user's class."""
    if isinstance(given, type):
        return reference_to(given)
    if not isinstance(given, str):
        raise InputError(
            f"An environment must be a name or a class, not {given!r}. "
            "Give the arguments of its constructor as env.NAME settings."
        )
    text = given.strip()
    if is_reference(text):
        return text
    for name in env_names():
        if name.lower() == text.lower().replace("_", "-"):
            return name
    raise InputError(
        f"Unknown environment {text!r}.{did_you_mean(text, env_names())} `ppo-jax envs` lists them."
    )


def facts_of(env: Any) -> Facts:
    """A subclass inherits the facts, except about observations, which it may have changed."""
    names = {cls: name for name, cls in _constructors().items()}
    for cls in type(env).__mro__:
        if facts := FACTS.get(names.get(cls, "")):
            unchanged = cls is type(env)
            return facts if unchanged else replace(facts, binary_observations=False, most_ones=0)
    return Facts()


def _constructors() -> dict[str, Callable[..., Any]]:
    # gymnax has no public way to read the class, and so the arguments, behind a name.
    return {**OUR_ENVS, **gymnax.registration._registry}


def constructor_of(name: str, roots: Sequence[str]) -> Callable[..., Any]:
    if not is_reference(name):
        return _constructors()[name]
    cls = load_class(name, roots)
    if not all(map(partial(hasattr, cls), ("reset", "step"))):
        raise InputError(f"{name} is no gymnax environment: it needs reset and step.")
    return cls
