"""Recovers what format 1 did not store about a run: the user's code, and JAX's modes."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from ppo_jax.format_1.envs import is_read_as_today
from ppo_jax.results.blocks import STATE, BlockRecord
from ppo_jax.results.folder import Contents, Folder
from ppo_jax.results.plans import Config, Plan
from ppo_jax.settings.values import Value
from ppo_jax.usercode.loader import Loader, file_digest
from ppo_jax.usercode.sources import INSTALLED, UNRECORDED


class Format1Runs:
    """The runs of format 1 in a folder. Most folders have none, and then nothing is read."""

    def __init__(
        self, folder: Folder, plans: Sequence[Plan], contents: Contents | None = None
    ) -> None:
        self._folder, self._known_contents = folder, contents
        self._configs = {x.id: x for plan in plans for x in plan.configs if _is_format_1(x)}

    def modes(self, config: Config) -> dict[str, Value]:
        return self._modes.get(config.id, {}) if _is_format_1(config) else config.modes

    def lost_code(self, config: Config, loader: Loader) -> str:
        """A sentence, if the code that `config` ran is known to be gone."""
        for name in _unrecorded(config):
            then, now = self._file_digests.get(name), file_digest(loader.stored(name, UNRECORDED))
            if then and now and now not in then:
                return f"{name} was edited after it trained here, and format 1 kept no copy of it."
        return ""

    def ran_todays_code(self, reference: str, loader: Loader) -> bool:
        if reference not in self._file_digests:
            return False
        now = loader.current(reference)
        texts = [source for source in now.code.sources.values() if source.text] if now.code else []
        is_whole = len(texts) == 1 or now.digest == INSTALLED  # a digest covered one file
        if not is_whole or self._file_digests[reference] - {file_digest(now.cls)}:
            return False
        is_env = any(config.env == reference for config in self._configs.values())
        return not is_env or is_read_as_today(reference, now.cls)

    @cached_property
    def _contents(self) -> Contents:
        return self._known_contents or self._folder.contents()

    @cached_property
    def _file_digests(self) -> dict[str, set[str]]:
        """For each of the user's classes, the digests that its file had in training."""
        found = {name: set[str]() for x in self._configs.values() for name in _unrecorded(x)}
        if not found:
            return {}
        for run, stored in self._contents.runs.items():
            if run.config in self._configs:
                versions = [origin["versions"] for origin in stored.record.origins]
                for name in _unrecorded(self._configs[run.config]):
                    found[name] |= {x[name] for x in versions if name in x}
        return found

    @cached_property
    def _modes(self) -> dict[str, dict[str, Value]]:
        """A checkpoint with 64-bit arrays must go on in that mode."""
        modes: dict[str, dict[str, Value]] = {}
        for run, stored in self._contents.runs.items():
            if self._contents.status(run) == "unfinished" and run.config not in modes:
                arrays = BlockRecord.read(stored.path, (STATE,)).arrays.values()
                is_wide = any(array.dtype.itemsize == 8 for array in arrays)
                modes[run.config] = {"jax_enable_x64": True} if is_wide else {}
        return modes


class Format1Loader(Loader):
    """Lets a repeated command find its runs of format 1, if they ran today's code."""

    def __init__(self, runs: Format1Runs, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._runs = runs
        self._is_same: dict[str, bool] = {}

    def digest(self, reference: str) -> str:
        if reference not in self._is_same:
            self._is_same[reference] = self._runs.ran_todays_code(reference, self)
        return UNRECORDED if self._is_same[reference] else super().digest(reference)


def _is_format_1(config: Config) -> bool:
    return "bonus" not in config.settings


def _unrecorded(config: Config) -> list[str]:
    return [name for name, digest in config.code.items() if digest == UNRECORDED]
