"""What was asked for: configurations, seeds and where they came from."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from ppo_jax.results.files import digest
from ppo_jax.settings.values import Value, show
from ppo_jax.usercode.references import is_reference


class RunId(NamedTuple):
    config: str
    seed: int


@dataclass(frozen=True)
class Config:
    """An environment with fully resolved settings. With a seed, it is a run."""

    env: str
    settings: dict[str, Value]  # holds `env.NAME` only where that is not the default
    env_defaults: dict[str, Value] = field(default_factory=dict)  # for display
    variant: str = ""  # a label, and no part of the identity

    @cached_property
    def id(self) -> str:
        return digest(json.dumps([self.env, self.settings], sort_keys=True).encode())

    @cached_property
    def values(self) -> dict[str, Value]:
        """Everything that can be a column of the results."""
        label = {"variant": self.variant} if self.variant else {}
        return {**label, **self.env_defaults, **self.settings}

    @property
    def references(self) -> list[str]:
        """The user's own classes, as `file.py:Class`."""
        values = self.env, *self.settings.values()
        return [value for value in values if isinstance(value, str) and is_reference(value)]

    def name(self, axes: Sequence[str]) -> str:
        """Readable, safe as a file's name, and different for each configuration of a folder."""
        shown = (f"{axis}={show(self.values[axis])}" for axis in axes if axis in self.values)
        name = ",".join([self.env, *shown])
        safe = re.sub(r"[^\w=,.+-]|^\.", "_", name, flags=re.ASCII)[:150]
        return name if safe == name else f"{safe},{self.id[:8]}"

    def run_name(self, seed: int, axes: Sequence[str]) -> str:
        return f"{self.name(axes)},seed={seed}"

    @property
    def rollout_steps(self) -> int:
        return int(self.settings["num_envs"]) * int(self.settings["rollout_length"])

    @property
    def total_updates(self) -> int:
        return int(self.settings["total_steps"]) // self.rollout_steps

    def to_json(self) -> dict[str, Any]:
        return {
            "env": self.env,
            "settings": _spell_infinity(self.settings),
            "env_defaults": _spell_infinity(self.env_defaults),
            "variant": self.variant,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Config":
        settings, env_defaults = map(_read_infinity, (stored["settings"], stored["env_defaults"]))
        return cls(stored["env"], settings, env_defaults, stored["variant"])


@dataclass(frozen=True)
class Plan:
    """One request: every configuration with every seed of its environment."""

    configs: list[Config]
    seeds: dict[str, range]  # by environment
    defaults: dict[str, dict[str, Value]]  # the defaults and presets that were in force, by scope
    roots: list[str]  # where the user's own files are looked up
    command: str  # reproduces the plan, given --out
    created: str  # ISO 8601, UTC
    provenance: dict[str, Any]  # library versions and git commit

    @cached_property
    def id(self) -> str:
        """Equal for two plans of the same runs."""
        seeds = {env: [seeds.start, seeds.stop] for env, seeds in self.seeds.items()}
        return digest(json.dumps([[(c.id, c.variant) for c in self.configs], seeds]).encode())

    @property
    def runs(self) -> list[RunId]:
        return [RunId(c.id, seed) for c in self.configs for seed in self.seeds[c.env]]

    @property
    def envs_with_presets(self) -> list[str]:
        return [env for env in self.seeds if self.defaults.get(f"preset:{env}")]

    def to_json(self) -> dict[str, Any]:
        return {
            "created": self.created,
            "command": self.command,
            "provenance": self.provenance,
            "seeds": {env: [seeds.start, seeds.stop] for env, seeds in self.seeds.items()},
            "roots": self.roots,
            "defaults": {scope: _spell_infinity(values) for scope, values in self.defaults.items()},
            "configs": [config.to_json() for config in self.configs],
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Plan":
        return cls(
            configs=[Config.from_json(config) for config in stored["configs"]],
            seeds={env: range(*bounds) for env, bounds in stored["seeds"].items()},
            defaults={scope: _read_infinity(old) for scope, old in stored["defaults"].items()},
            roots=stored["roots"],
            command=stored["command"],
            created=stored["created"],
            provenance=stored["provenance"],
        )


def configs_of(plans: Iterable[Plan]) -> dict[str, Config]:
    """The distinct configurations by id. The latest label of each holds."""
    return {config.id: config for plan in plans for config in plan.configs}


def runs_of(plans: Iterable[Plan]) -> list[RunId]:
    """The distinct runs, by configuration and then by seed."""
    seeds: dict[str, set[int]] = defaultdict(set)
    for plan in plans:
        for config in plan.configs:
            seeds[config.id].update(plan.seeds[config.env])
    return [RunId(config, seed) for config, chosen in seeds.items() for seed in sorted(chosen)]


def axes_of(configs: Iterable[Config]) -> list[str]:
    """The columns that tell configurations of one environment apart, whichever plan made them."""
    configs = list(configs)
    seen: dict[tuple[str, str, str], set[Value | None]] = defaultdict(set)
    # A default that merely follows another setting, as a time limit follows a size, is no axis.
    names = dict.fromkeys(["c_entropy", *(name for config in configs for name in config.settings)])
    of_env = [name for name in names if name.startswith("env.")]
    for config in configs:
        # The setting of a part that a run lacks is no difference, but an unset argument is.
        for name in (*config.settings, *of_env):
            seen[config.env, config.variant, name].add(config.values.get(name))
    varying = {name for (_, _, name), values in seen.items() if len(values) > 1}
    label = ["variant"] if any(config.variant for config in configs) else []
    return label + [name for name in names if name in varying]


def _spell_infinity(values: Mapping[str, Value]) -> dict[str, Value]:
    """JSON has no infinity."""
    return {
        name: str(value) if value in (math.inf, -math.inf) else value
        for name, value in values.items()
    }


def _read_infinity(values: Mapping[str, Value]) -> dict[str, Value]:
    return {
        name: float(value) if value in ("inf", "-inf") else value for name, value in values.items()
    }
