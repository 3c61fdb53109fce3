"""What a folder's plans fix for later commands: each run's PPO, its code and the defaults."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from ppo_jax.config.ppo import PPO
from ppo_jax.config.resolver import Resolver
from ppo_jax.errors import InputError
from ppo_jax.format_1.runs import Format1Loader, Format1Runs
from ppo_jax.results.folder import Contents, Folder
from ppo_jax.results.plans import Config, Plan, roots_of
from ppo_jax.settings.modes import in_modes
from ppo_jax.settings.values import Value
from ppo_jax.usercode.loader import Loader
from ppo_jax.usercode.sources import has_version


class PPOBuilder:
    """Gives each configuration's PPO, from the code and in the modes that it was planned with.

    `plans` are those of the folder, and any that are about to join them.
    """

    def __init__(
        self, folder: Folder, plans: Sequence[Plan], contents: Contents | None = None
    ) -> None:
        self._format_1 = Format1Runs(folder, plans, contents)
        copies = {digest: code for plan in plans for digest, code in plan.copies.items()}
        self.loader = Format1Loader(
            self._format_1,
            roots_of(plans),
            lambda digest: copies.get(digest) or folder.code(digest),
        )
        self._resolver = Resolver(PPO.settings(), loader=self.loader)
        self._ppos = {key: ppo for plan in plans for key, ppo in plan.ppos.items()}

    def ppo(self, config: Config) -> PPO:
        if config.id not in self._ppos:
            with in_modes(self.modes(config)):
                fields = self._resolver.fields(config.env, config.settings, config.code)
                self._ppos[config.id] = PPO.from_fields(fields)
        return self._ppos[config.id]

    def modes(self, config: Config) -> dict[str, Value]:
        return self._format_1.modes(config)

    def uncopied_classes(self, config: Config) -> dict[str, type]:
        pairs = (pair for pair in config.code.items() if not has_version(pair[1]))
        return {name: self.loader.stored(name, digest) for name, digest in pairs}

    def lost_code(self, config: Config) -> str:
        """A sentence, if the code that `config` ran is known to be gone."""
        return self._format_1.lost_code(config, self.loader)

    def check_unedited(self, config: Config) -> None:
        if edited := self.lost_code(config):
            raise InputError(
                f"{edited} Restore the file to go on with those runs, or repeat the `run` command "
                "to train the new code."
            )


def loader_for(folder: Folder, plans: Sequence[Plan], roots: Sequence[str]) -> Loader:
    """For a sweep that joins `plans` in the folder."""
    return Format1Loader(Format1Runs(folder, plans), roots, folder.code, first_planned(plans))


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

    def twin_of(self, config: Config, earlier: Mapping[str, Value]) -> Config:
        if config.id in self._stored:
            return config
        for names in self._shapes:
            added = config.settings.keys() - names
            if all(name in earlier and config.settings[name] == earlier[name] for name in added):
                kept = {k: v for k, v in config.settings.items() if k in names}
                if (then := replace(config, settings=kept)).id in self._stored:
                    return then
        return config
