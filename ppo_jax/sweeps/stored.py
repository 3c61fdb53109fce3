"""Builds the PPO of a stored run, from the code and in the modes that it was planned with."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property

from ppo_jax.config.ppo import PPO
from ppo_jax.config.resolver import Resolver
from ppo_jax.errors import InputError
from ppo_jax.results.blocks import STATE, BlockRecord
from ppo_jax.results.folder import Contents, Folder
from ppo_jax.results.plans import Config, Plan
from ppo_jax.settings.modes import in_modes
from ppo_jax.settings.values import Value
from ppo_jax.usercode.loader import Loader
from ppo_jax.usercode.sources import INSTALLED, UNRECORDED


class StoredRuns:
    """`plans` are those of the folder, and any that are about to join them."""

    def __init__(
        self, folder: Folder, plans: Sequence[Plan], contents: Contents | None = None
    ) -> None:
        self._folder, self._contents = folder, contents
        copies = {digest: code for plan in plans for digest, code in plan.copies.items()}
        self.loader = Loader(
            roots=[root for plan in reversed(plans) for root in plan.roots],
            read_copy=lambda digest: copies.get(digest) or folder.code(digest),
            file_digests=file_digests(folder, plans),
        )
        self._resolver = Resolver(PPO.settings(), loader=self.loader)

    def ppo(self, config: Config) -> PPO:
        with in_modes(self.modes(config)):
            return PPO.from_fields(self._resolver.fields(config.env, config.settings, config.code))

    def modes(self, config: Config) -> dict[str, Value]:
        is_format_1 = "bonus" not in config.settings
        return self._modes_of_format_1.get(config.id, {}) if is_format_1 else config.modes

    def uncopied_classes(self, config: Config) -> dict[str, type]:
        pairs = (pair for pair in config.code.items() if pair[1] in (INSTALLED, UNRECORDED))
        return {name: self.loader.stored(name, digest) for name, digest in pairs}

    def edited_since_format_1(self, config: Config) -> str:
        """A sentence, if the code of a run of format 1 is known to be gone."""
        for name, digest in config.code.items():
            if digest == UNRECORDED and self.loader.is_edited_since_format_1(name):
                return f"{name} was edited after it trained here, and format 1 kept no copy of it."
        return ""

    def check_unedited(self, config: Config) -> None:
        if edited := self.edited_since_format_1(config):
            raise InputError(
                f"{edited} Restore the file to go on with those runs, or repeat the `run` command "
                "to train the new code."
            )

    @cached_property
    def _modes_of_format_1(self) -> dict[str, dict[str, Value]]:
        """It stored none, but a checkpoint shows those that it must go on in."""
        contents = self._contents or self._folder.contents()
        modes: dict[str, dict[str, Value]] = {}
        for run, stored in contents.runs.items():
            if contents.status(run) == "unfinished" and run.config not in modes:
                arrays = BlockRecord.read(stored.path, (STATE,)).arrays.values()
                is_wide = any(array.dtype.itemsize == 8 for array in arrays)
                modes[run.config] = {"jax_enable_x64": True} if is_wide else {}
        return modes


def stored_defaults(plans: Sequence[Plan]) -> dict[str, dict[str, Value]]:
    """By scope. Those of the oldest plan hold."""
    stored: dict[str, dict[str, Value]] = {}
    for plan in plans:
        stored |= {scope: old | stored.get(scope, {}) for scope, old in plan.defaults.items()}
    return stored


def first_planned(plans: Sequence[Plan]) -> dict[str, dict[str, float]]:
    """For each of the user's classes, when each of its digests first joined a plan."""
    planned: dict[str, dict[str, float]] = defaultdict(dict)
    for plan in plans:
        for name, digest in {pair for config in plan.configs for pair in config.code.items()}:
            planned[name].setdefault(digest, datetime.fromisoformat(plan.created).timestamp())
    return dict(planned)


class StoredConfigs:
    """A run that was stored before some setting existed is the run that does as it did."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        self._stored = {config.id: config for plan in plans for config in plan.configs}
        self._shapes = {frozenset(config.settings) for config in self._stored.values()}

    def __call__(self, config: Config, earlier: Mapping[str, Value]) -> Config:
        for names in self._shapes if config.id not in self._stored else ():
            added = config.settings.keys() - names
            if all(name in earlier and config.settings[name] == earlier[name] for name in added):
                kept = {k: v for k, v in config.settings.items() if k in names}
                if (then := replace(config, settings=kept)).id in self._stored:
                    return then
        return config


def file_digests(folder: Folder, plans: Sequence[Plan]) -> dict[str, set[str]]:
    """For each class that runs of format 1 name, the digests that its file had."""
    unrecorded = {
        config.id: [name for name, digest in config.code.items() if digest == UNRECORDED]
        for plan in plans
        for config in plan.configs
    }
    found: dict[str, set[str]] = defaultdict(
        set, {x: set() for xs in unrecorded.values() for x in xs}
    )
    for run, stored in folder.contents().runs.items() if found else ():
        for name in unrecorded.get(run.config, ()):
            found[name] |= {
                x["versions"][name] for x in stored.record.origins if name in x["versions"]
            }
    return dict(found)
