"""Builds a Task from an environment and its `env.NAME` settings, and checks that they act."""

import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

import jax
import numpy as np

from ppo_jax.envs.actions import Choices, actions_for
from ppo_jax.envs.catalog import facts_of
from ppo_jax.envs.facts import Facts
from ppo_jax.envs.observations import Observations
from ppo_jax.envs.task import Task, reports_time_limits
from ppo_jax.errors import InputError
from ppo_jax.settings.declare import Setting
from ppo_jax.settings.values import Value
from ppo_jax.usercode.references import describe

PREFIX = "env."
SCALARS = (bool, int, float, str)
ANY_KEY = jax.ShapeDtypeStruct((2,), np.uint32)
MAX_INT32 = 2**31 - 1


@cache
def constructor_settings(constructor: Callable[..., Any]) -> dict[str, Setting]:
    """The arguments of the constructor that a setting can hold."""
    found = {}
    for name, parameter in inspect.signature(constructor).parameters.items():
        default = None if parameter.default is parameter.empty else parameter.default
        kinds = [kind for kind in (parameter.annotation, type(default)) if kind in SCALARS]
        is_named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if is_named and (default is None or isinstance(default, SCALARS)):
            found[PREFIX + name] = Setting(PREFIX + name, kinds[0] if kinds else None, default)
    return found


def blueprint_for(
    name: str, constructor: Callable[..., Any], settings: Mapping[str, Any]
) -> "Blueprint":
    """Each environment is made once: gymnax compiles anew for every instance."""
    arguments = {
        key: declared.read(settings[key])
        for key, declared in constructor_settings(constructor).items()
        if key in settings
    }
    defaults = constructor_settings(constructor)
    changed = [(key, value) for key, value in arguments.items() if value != defaults[key].default]
    return _blueprint(name, constructor, tuple(changed))


@cache
def _blueprint(
    name: str, constructor: Callable[..., Any], arguments: tuple[tuple[str, Value], ...]
) -> "Blueprint":
    with _blaming(name), jax.ensure_compile_time_eval():
        env = constructor(**{key.removeprefix(PREFIX): value for key, value in arguments})
        return Blueprint(name, env, env.default_params, constructor_settings(constructor))


@dataclasses.dataclass
class Blueprint:
    """An environment object, from which tasks with different parameters are made."""

    name: str
    env: Any
    default_params: Any
    arguments: dict[str, Setting]

    def __post_init__(self) -> None:
        self._tasks: dict[tuple[tuple[str, Value], ...], Task] = {}
        self._traces: dict[Any, tuple[Observations, bool]] = {}

    @cached_property
    def facts(self) -> Facts:
        return facts_of(self.env)

    @property
    def reports_time_limits(self) -> bool:
        return self._trace(self.default_params)[1]

    @property
    def bootstrap_timeouts(self) -> bool:
        """What is right for this environment."""
        wanted = getattr(self.env, "bootstrap_timeouts", self.facts.bootstrap_timeouts)
        return bool(wanted) and self.reports_time_limits

    @cached_property
    def settings(self) -> dict[str, Setting]:
        """Every `env.NAME`: the scalar fields of the params, and the constructor's arguments."""
        is_dataclass = dataclasses.is_dataclass(self.default_params)
        found = {}
        for field in dataclasses.fields(self.default_params) if is_dataclass else ():
            name, default = PREFIX + field.name, getattr(self.default_params, field.name)
            if getattr(default, "shape", None) == ():
                default = default.item()
            if not isinstance(default, SCALARS) or field.name in self.facts.derived:
                continue
            kind = float if field.type in (float, "float") else type(default)
            bounds: dict[str, Any] = {"off": default == np.inf}
            if kind is int:
                bounds = {"at_least": -MAX_INT32, "at_most": MAX_INT32}
            if field.name == "max_steps_in_episode":
                bounds["at_least"] = 1
            found[name] = Setting(name, kind, kind(default), **bounds)
        return found | self.arguments

    def task(self, settings: Mapping[str, Value]) -> Task:
        changes = tuple(
            (name.removeprefix(PREFIX), value)
            for name, value in sorted(settings.items())
            if name in self.settings and name not in self.arguments
        )
        if changes not in self._tasks:
            with _blaming(self.name), jax.ensure_compile_time_eval():
                params = self._params(dict(changes))
                actions = actions_for(self.env.action_space(params))
            observations = self._trace(params)[0]
            self._tasks[changes] = Task(
                env=self.env, params=params, observations=observations, actions=actions
            )
        return self._tasks[changes]

    def check_has_effect(self, setting: str, value: Value) -> None:
        """Refuse a field that the environment accepts and never reads."""
        if setting in self.arguments or setting.removeprefix(PREFIX) not in self._unread_fields:
            return
        # A field that only sets the action bounds acts through our clipping.
        changed, default = (self.task(x).actions for x in ({setting: value}, {}))
        if repr(changed) == repr(default):
            raise InputError(f"{setting} would do nothing: {self.name} never reads it.")

    def _params(self, changes: dict[str, Any]) -> Any:
        params = self._with_derived(changes)
        needed = self.facts.steps_needed(self.env, params) if self.facts.steps_needed else 0
        if needed and needed > params.max_steps_in_episode:
            if "max_steps_in_episode" in changes:
                raise InputError(
                    f"{self.name} needs {needed} steps to reach its reward, but "
                    f"env.max_steps_in_episode is {params.max_steps_in_episode}."
                )
            return dataclasses.replace(params, max_steps_in_episode=needed)
        return params

    def _with_derived(self, changes: dict[str, Any]) -> Any:
        if not changes:
            return self.default_params
        params = dataclasses.replace(self.default_params, **changes)
        derived = {name: derive(params) for name, derive in self.facts.derived.items()}
        return dataclasses.replace(params, **derived)

    def _trace(self, params: Any) -> tuple[Observations, bool]:
        """Run a reset and a step on shapes alone, to learn what they really return."""
        structure = jax.tree.structure(params)
        if structure not in self._traces:
            with _blaming(self.name):
                observation, outputs = jax.eval_shape(self._reset_and_step, ANY_KEY, params)
                if len(outputs) not in (5, 6):
                    raise InputError(f"{self.name}: step must return five or six values.")
                with jax.ensure_compile_time_eval():
                    space = self.env.observation_space(params)
                    actions = actions_for(self.env.action_space(params))
            observations = Observations.describe(observation, space, self.facts)
            mask = jax.eval_shape(lambda: observations.mask(observations.blank()))
            fits = isinstance(actions, Choices) and (actions.network_outputs,)
            if mask is not None and mask.shape != fits:
                raise InputError(
                    f"{self.name}: action_mask has shape {mask.shape}, but needs one entry for "
                    "each option of a discrete action."
                )
            self._traces[structure] = observations, reports_time_limits(outputs)
        return self._traces[structure]

    def _reset_and_step(self, key: jax.Array, params: Any) -> tuple[Any, tuple[Any, ...]]:
        with jax.ensure_compile_time_eval():
            actions = actions_for(self.env.action_space(self.default_params))
        noise = actions.noise(key, ())
        free = jax.numpy.zeros(actions.free_parameters)
        action = actions.for_env(actions.sample(actions.policy(noise, free, None), noise))
        observation, state = self.env.reset(key, params)
        return observation, self.env.step(key, state, action, params)

    @cached_property
    def _unread_fields(self) -> set[str]:
        names = sorted(
            name
            for path, _ in jax.tree.leaves_with_path(self.default_params)
            if len(path) == 1 and PREFIX + (name := path[0].name) in self.settings
        )

        def what_is_used(key: jax.Array, *values: Any) -> Any:
            params = self._with_derived(dict(zip(names, values, strict=True)))
            observation, outputs = self._reset_and_step(key, params)
            return jax.tree.leaves((observation, outputs[:-1]))

        defaults = [getattr(self.default_params, name) for name in names]
        exported = jax.export.export(jax.jit(what_is_used))(ANY_KEY, *defaults)
        return {name for i, name in enumerate(names, 1) if i not in exported.module_kept_var_idx}


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    """Whatever an environment raises while it is set up is a matter of its code or settings."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{name} fails with these settings. {describe(error)}") from error
