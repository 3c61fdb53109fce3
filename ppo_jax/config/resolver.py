"""Resolves settings in order, weakest first: defaults, the preset, what the user gave."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

from ppo_jax.config.presets import presets
from ppo_jax.envs.blueprint import PREFIX, Blueprint, blueprint_for
from ppo_jax.envs.catalog import canonical_name, constructor_of
from ppo_jax.errors import InputError, did_you_mean
from ppo_jax.settings.declare import Setting, settings_of
from ppo_jax.settings.names import canonical_setting, unknown_setting
from ppo_jax.settings.values import Value
from ppo_jax.usercode.references import is_reference, load_class

Root = TypeVar("Root")


@dataclass(frozen=True)
class Resolved:
    env: str
    settings: dict[str, Value]  # holds `env.NAME` only where that is not the default
    env_defaults: dict[str, Value]
    built: Any  # an instance of the root


class Resolver(Generic[Root]):
    """Resolves the runs of one request against `root`, the dataclass that declares the settings.

    Attributes:
        defaults: The defaults and presets that were used, by scope. A results folder stores them,
            and they outrank today's when it grows.
    """

    def __init__(
        self,
        root: type[Root],
        total_steps: Setting,
        preset: str | None,
        roots: Sequence[str],
        stored_defaults: Mapping[str, Mapping[str, Any]],
    ) -> None:
        if str(preset).lower() not in ("auto", "none"):
            raise InputError(f"The preset must be auto or none, not {preset!r}.")
        self._root = cast(Any, root)
        self.core = {total_steps.name: total_steps, **settings_of(self._root)}
        self.defaults: dict[str, dict[str, Value]] = {}
        self._use_presets = str(preset).lower() == "auto"
        self._roots = roots
        self._stored = stored_defaults
        self._classes: dict[str, Any] = {}
        self._given: dict[str, None] = {}
        self._used: set[str] = set()
        self._seen_settings: set[str] = set()
        self._objects: dict[str, Blueprint] = {}

    def resolve(self, env: Any, given: Mapping[str, Any]) -> Resolved:
        """Settings of parts that this run lacks are left out; see `check_all_used`."""
        name = self._name(env)
        given = {canonical_setting(key): value for key, value in given.items()}
        chosen = {**self._preset(name), **given}
        blueprint = self._blueprint(name, chosen)
        for_env = {"bootstrap_timeouts": blueprint.bootstrap_timeouts}
        settings = self._fill(f"core:{name}", self.core, chosen, for_env)
        for part, cls in self.parts(settings):
            declared = settings_of(cls, f"{part}.")
            settings |= self._fill(f"{part}={settings[part]}", declared, chosen, {})
        settings |= self._env_changes(blueprint, chosen)

        try:
            built: Any = self.build(name, settings)
        except InputError as error:
            taken = self._preset(name).keys() - given.keys()
            if not (blamed := sorted(key for key in taken if f"{key}=" in str(error))):
                raise
            source = f"The preset for {name} sets {', '.join(blamed)}; --preset none leaves it out."
            raise InputError(f"{error} {source}") from None
        settings["total_steps"] = built.total_steps
        self._given |= dict.fromkeys(given)
        known = settings.keys() | blueprint.settings.keys()
        self._seen_settings |= known
        self._used |= known - built.idle_settings
        env_defaults = {
            key: declared.default
            for key, declared in blueprint.settings.items()
            if declared.default is not None
        }
        return Resolved(name, settings, env_defaults, built)

    def build(self, env: str, settings: Mapping[str, Value]) -> Root:
        """A setting that was added after these were stored takes its default."""
        blueprint = self._blueprint(env, settings)
        fields = _fields(self.core, settings)
        for part, cls in self.parts(settings):
            fields[part] = cls(**_fields(settings_of(cls, f"{part}."), settings))
        if fields["bootstrap_timeouts"] and not blueprint.reports_time_limits:
            raise InputError(
                f"bootstrap_timeouts=true is not possible on {env}: its step does not tell a time "
                "limit from an end, or gives no info['final_observation']."
            )
        return self._root.assemble(task=blueprint.task(settings), **fields)

    def with_defaults(self, settings: Mapping[str, Value]) -> dict[str, Value]:
        declared = dict(self.core)
        for part, cls in self.parts(settings):
            declared |= settings_of(cls, f"{part}.")
        return {name: setting.default for name, setting in declared.items()} | dict(settings)

    def check_all_used(self) -> None:
        """Refuse a setting that the user gave and no run has a use for."""
        for name in self._given:
            if name not in self._used:
                raise InputError(self._why_unused(name))

    def parts(self, settings: Mapping[str, Value]) -> Iterator[tuple[str, type]]:
        """The class that each of `network`, `loss` and `entropy` names."""
        for name, declared in self.core.items():
            if not declared.is_part:
                continue
            choice = str(settings.get(name, declared.default))
            cls = (declared.choices or {}).get(choice) or self._load(choice, load_class)
            if not issubclass(cls, declared.kind):
                raise InputError(f"{choice} must subclass ppo_jax.{declared.kind.__name__}.")
            yield name, cls

    def built_in_settings(self) -> dict[str, tuple[Setting, list[str]]]:
        """Every setting but `env.NAME`, with the choices that have it if it belongs to a part."""
        found: dict[str, tuple[Setting, list[str]]] = {}
        for name, declared in self.core.items():
            found[name] = (declared, [])
            for choice, cls in (declared.choices or {}).items() if declared.is_part else ():
                for key, inner in settings_of(cls, f"{name}.").items():
                    found.setdefault(key, (inner, []))[1].append(choice)
        return found

    def users_classes(self, env: str, settings: Mapping[str, Value]) -> dict[str, type]:
        """The user's own classes that a run is made of, by reference."""
        classes = {str(settings.get(part)): cls for part, cls in self.parts(settings)}
        classes[env] = self._load(env, constructor_of)
        return {name: cls for name, cls in classes.items() if is_reference(name)}

    def _name(self, env: Any) -> str:
        if isinstance(env, str | type) or not hasattr(env, "default_params"):
            return canonical_name(env)
        name = str(getattr(env, "name", type(env).__name__))
        self._objects[name] = Blueprint(name, env, env.default_params, {})
        return name

    def _load(self, name: str, find: Callable[[str, Sequence[str]], Any]) -> Any:
        if name not in self._classes:
            self._classes[name] = find(name, self._roots)
        return self._classes[name]

    def _blueprint(self, name: str, settings: Mapping[str, Any]) -> Blueprint:
        if name in self._objects:
            return self._objects[name]
        return blueprint_for(name, self._load(name, constructor_of), settings)

    def _preset(self, env: str) -> dict[str, Value]:
        scope = f"preset:{env}"
        if self._use_presets and scope not in self.defaults:
            self.defaults[scope] = dict(self._stored.get(scope, presets().get(env, {})))
        return self.defaults.get(scope, {})

    def _fill(
        self,
        scope: str,
        declared: Mapping[str, Setting],
        chosen: Mapping[str, Any],
        own_defaults: Mapping[str, Value],
    ) -> dict[str, Value]:
        if scope not in self.defaults:
            today = {name: setting.default for name, setting in declared.items()}
            self.defaults[scope] = {**today, **own_defaults, **self._stored.get(scope, {})}
        defaults = self.defaults[scope]
        return {
            name: setting.read(chosen[name]) if name in chosen else defaults[name]
            for name, setting in declared.items()
        }

    def _env_changes(self, blueprint: Blueprint, chosen: Mapping[str, Any]) -> dict[str, Value]:
        changes = {}
        for name in (name for name in chosen if name.startswith(PREFIX)):
            if name.removeprefix(PREFIX) in blueprint.facts.derived:
                raise InputError(
                    f"{name} follows from other fields of {blueprint.name}; set those."
                )
            if name not in blueprint.settings:
                known = ", ".join(blueprint.settings) or "none"
                hint = did_you_mean(name, blueprint.settings)
                raise InputError(f"{blueprint.name} has no {name}.{hint} Its settings: {known}.")
            value = blueprint.settings[name].read(chosen[name])
            if value != blueprint.settings[name].default:
                blueprint.check_has_effect(name, value)
                changes[name] = value
        return changes

    def _why_unused(self, name: str) -> str:
        built_in = self.built_in_settings()
        if name in self._seen_settings:
            return f"{name} would do nothing: no run has a loss that uses it."
        if name in built_in:
            choices = " or ".join(built_in[name][1])
            return f"{name} would do nothing: no run has {name.partition('.')[0]}={choices}."
        return unknown_setting(name, built_in.keys() | self._seen_settings)


def _fields(declared: Mapping[str, Setting], settings: Mapping[str, Value]) -> dict[str, Any]:
    return {
        name.rpartition(".")[2]: setting.to_field(settings.get(name, setting.default))
        for name, setting in declared.items()
    }
