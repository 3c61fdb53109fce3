"""A plan is a sweep as a folder stores it, with every configuration and seed spelt out."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from ppo_jax.results.files import digest
from ppo_jax.results.for_each import ForEach
from ppo_jax.results.questions import Question
from ppo_jax.settings.values import Value, show
from ppo_jax.usercode.sources import INSTALLED, UNRECORDED

CODE = "code."  # opens the name of a column that tells versions of the user's code apart
TRAINED = "trained."  # opens the name of a column for what an evaluated policy trained with
INIT_FROM, AT_STEP, NO_START = "init_from", "at_step", "none"
FIRST_FRESH_SEED = 2**31  # of a confirmation; above any seed that a sweep can have
FIRST_ROUND_SEEDS, ROUND_GROWTH = 6, 1.6
ROUND_KEYS = ("number", "request", "most_seeds")  # under which a Round is stored


class RunId(NamedTuple):
    config: str
    seed: int


class Start(NamedTuple):
    """The stored policies that a configuration's runs begin with, one for each seed."""

    config: str  # the id of the runs that trained them
    step: int  # at which they were kept, or 0 for the final ones
    trains: bool  # otherwise they are only scored
    # The rest is no part of the identity.
    label: str  # for the column `init_from`
    trained_with: dict[str, Value] | None = None  # swept settings that the scoring has replaced

    @property
    def name(self) -> str:
        return f"{self.config}-{self.step}"


class Round(NamedTuple):
    """One round of `--seeds auto`."""

    number: int  # from 0
    sweep_id: str  # the same for all rounds of one sweep
    most_seeds: dict[str, int]  # by environment

    def sizes(self, env: str) -> list[int]:
        """The seeds that a setting has after each round."""
        sizes = [self.most_seeds[env]]
        while (fewer := math.ceil(sizes[0] / ROUND_GROWTH)) >= FIRST_ROUND_SEEDS:
            sizes.insert(0, fewer)
        return sizes


@dataclass(frozen=True)
class Config:
    """An environment with fully resolved settings and the user's code. With a seed, it is a run."""

    env: str
    settings: dict[str, Value]  # holds `env.NAME` only where that is not the default
    code: dict[str, str] = field(default_factory=dict)  # the digest of each class of the user's
    modes: dict[str, Value] = field(default_factory=dict)  # JAX's options that are not as usual
    start: Start | None = None
    # The rest is for display, and no part of the identity.
    env_defaults: dict[str, Value] = field(default_factory=dict)
    variant: str = ""
    asked_steps: int = 0  # `total_steps` before it was rounded, if that is known
    in_context: dict[str, Value] = field(default_factory=dict)  # see `configs_of`

    @cached_property
    def id(self) -> str:
        code = {name: version for name, version in self.code.items() if version != UNRECORDED}
        more: list[Any] = [code, self.modes] if code or self.modes else []
        more += [self.start[:3]] if self.start else []
        return digest(json.dumps([self.env, self.settings, *more], sort_keys=True).encode())

    @cached_property
    def values(self) -> dict[str, Value]:
        """Everything that can be a column of the results."""
        label = {"variant": self.variant} if self.variant else {}
        versions = {column: "+".join(x.values()) for column, x in self.code_by_column.items()}
        return {
            **label,
            **self.env_defaults,
            **self.settings,
            **self._of_the_start,
            **versions,
            **self.modes,
            **self.in_context,
        }

    @property
    def _of_the_start(self) -> dict[str, Value]:
        if self.start is None:
            return {}
        step: dict[str, Value] = {} if self.trains else {AT_STEP: self.start.step or "final"}
        before = {TRAINED + name: x for name, x in (self.start.trained_with or {}).items()}
        return {INIT_FROM: self.start.label, **before, **step}

    @property
    def env_changes(self) -> list[tuple[str, Value]]:
        """What makes its task another than the environment's own."""
        return sorted(item for item in self.settings.items() if item[0].startswith("env."))

    @property
    def trains(self) -> bool:
        return self.start is None or self.start.trains

    @cached_property
    def code_by_column(self) -> dict[str, dict[str, str]]:
        """Under `code.env`, `code.loss` and so on, the digests of the classes that it names."""
        own = {name: version for name, version in self.code.items() if version != INSTALLED}
        named = {"env": self.env, **self.settings} if own else {}
        found = {
            CODE + name: {x: version for x, version in own.items() if f"+{x}+" in f"+{value}+"}
            for name, value in named.items()
        }
        return {column: versions for column, versions in found.items() if versions}

    def name(self, axes: Sequence[str]) -> str:
        """Readable, safe as a file's name, and different for each configuration of a folder."""
        shown = (f"{axis}={show(self.values[axis])}" for axis in axes if axis in self.values)
        name = ",".join([self.env, *shown])
        safe = re.sub(r"[^\w=,.+-]|^\.", "_", name, flags=re.ASCII)[:150]
        return name if safe == name else f"{safe},{self.id[:8]}"

    def run_name(self, seed: int, axes: Sequence[str]) -> str:
        return f"{self.name(axes)},seed={seed}"

    @property
    def total_steps(self) -> int:
        return int(self.settings["total_steps"])

    @property
    def rollout_steps(self) -> int:
        return int(self.settings["num_envs"]) * int(self.settings["rollout_length"])

    @property
    def total_updates(self) -> int:
        return self.total_steps // self.rollout_steps if self.trains else 0

    def to_json(self) -> dict[str, Any]:
        return {
            "env": self.env,
            "settings": spell_infinity(self.settings),
            "code": self.code,
            "modes": self.modes,
            "start": self.start and self.start._asdict(),
            "env_defaults": spell_infinity(self.env_defaults),
            "variant": self.variant,
            "asked_steps": self.asked_steps,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Config:
        numbers = {name: _read_infinity(stored[name]) for name in ("settings", "env_defaults")}
        start = Start(**stored["start"]) if stored.get("start") else None
        return cls(**{**stored, **numbers, "start": start})


@dataclass(frozen=True)
class Plan:
    """A sweep, or one round of it: every configuration with every seed of its environment."""

    configs: list[Config]
    seeds: dict[str, range]  # by environment
    defaults: dict[str, dict[str, Value]]  # the defaults and presets that were in force, by scope
    roots: list[str]  # where the user's own files were looked up
    command: str  # reproduces the plan, given --out
    created: str  # ISO 8601, UTC
    origin: dict[str, Any]  # library versions and git commit
    question: Question | None = None  # None leaves the folder's question as it is
    round: Round | None = None
    own_seeds: dict[str, list[int]] = field(default_factory=dict)  # by configuration
    searched: dict[str, str] = field(default_factory=dict)  # the ranges, and a search's choices
    for_each: ForEach | None = None
    # The rest is what planning had at hand, and a plan that was read from a folder lacks it.
    copies: Mapping[str, Any] = field(default_factory=dict, compare=False)  # of code, by digest
    policies: Mapping[str, Any] = field(default_factory=dict, compare=False)  # by a Start's name
    ppos: Mapping[str, Any] = field(default_factory=dict, compare=False)  # by configuration
    point_ids: Sequence[str] = field(default=(), compare=False)  # by environment, then by point

    @cached_property
    def id(self) -> str:
        """Equal for two plans of the same runs."""
        seeds = {env: [seeds.start, seeds.stop] for env, seeds in self.seeds.items()}
        configs = [(config.id, config.variant) for config in self.configs]
        more: list[Any] = [*(self.round or ())[:2], *self.own_seeds.values()]
        more += [self.for_each.id] if self.for_each else []
        return digest(json.dumps([configs, seeds, *more]).encode())

    @property
    def sweep_id(self) -> str:
        """Equal for the rounds of one sweep."""
        return self.round.sweep_id if self.round else self.id

    @property
    def runs(self) -> list[RunId]:
        return [RunId(c.id, seed) for c in self.configs for seed in self.seeds_of(c)]

    def seeds_of(self, config: Config) -> Sequence[int]:
        return self.own_seeds.get(config.id) or self.seeds[config.env]

    @property
    def envs_with_presets(self) -> list[str]:
        scopes = {name.split("@")[0] for name, values in self.defaults.items() if values}
        return [env for env in self.seeds if f"preset:{env}" in scopes]

    def to_json(self) -> dict[str, Any]:
        return {
            "created": self.created,
            "command": self.command,
            "provenance": self.origin,
            "seeds": {env: [seeds.start, seeds.stop] for env, seeds in self.seeds.items()},
            "judging": vars(self.question) if self.question else {},
            "own_seeds": self.own_seeds,
            "round": self.round and dict(zip(ROUND_KEYS, self.round, strict=True)),
            "searched": self.searched,
            "for_each": self.for_each and self.for_each.to_json(),
            "roots": self.roots,
            "defaults": {scope: spell_infinity(values) for scope, values in self.defaults.items()},
            "configs": [config.to_json() for config in self.configs],
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Plan:
        return cls(
            configs=[Config.from_json(config) for config in stored["configs"]],
            seeds={env: range(*bounds) for env, bounds in stored["seeds"].items()},
            defaults={scope: _read_infinity(old) for scope, old in stored["defaults"].items()},
            roots=stored["roots"],
            command=stored["command"],
            created=stored["created"],
            origin=stored["provenance"],
            round=Round(*map(stored["round"].get, ROUND_KEYS)) if stored.get("round") else None,
            question=Question(**stored["judging"]) if stored.get("judging") else None,
            own_seeds=stored.get("own_seeds", {}),
            searched=stored.get("searched", {}),
            for_each=ForEach.from_json(stored["for_each"]) if stored.get("for_each") else None,
        )


def runs_of(plans: Iterable[Plan]) -> list[RunId]:
    """The distinct runs, by configuration and then by seed."""
    seeds: dict[str, set[int]] = defaultdict(set)
    for plan in plans:
        for config in plan.configs:
            seeds[config.id].update(plan.seeds_of(config))
    return [RunId(config, seed) for config, chosen in seeds.items() for seed in sorted(chosen)]


def roots_of(plans: Sequence[Plan]) -> list[str]:
    """Where the user's files were looked up, the latest plan's first."""
    return [root for plan in reversed(plans) for root in plan.roots]


def spell_infinity(values: Mapping[str, Value]) -> dict[str, Any]:
    """JSON has no infinity, and the text "inf" may be a setting's value."""
    return {
        name: {"float": str(value)} if value in (math.inf, -math.inf) else value
        for name, value in values.items()
    }


def _read_infinity(values: Mapping[str, Any]) -> dict[str, Value]:
    return {name: float(x["float"]) if isinstance(x, dict) else x for name, x in values.items()}
