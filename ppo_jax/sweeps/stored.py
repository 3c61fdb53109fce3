"""Builds the PPO of a stored run, from the code and in the modes that it was planned with."""

from collections import defaultdict
from collections.abc import Sequence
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
        self._loader = Loader(
            roots=[root for plan in reversed(plans) for root in plan.roots],
            read_copy=lambda digest: copies.get(digest) or folder.code(digest),
            file_digests=file_digests(folder, plans),
        )
        self._resolver = Resolver(PPO.settings(), loader=self._loader)

    def ppo(self, config: Config) -> PPO:
        with in_modes(self.modes(config)):
            return PPO.from_fields(self._resolver.fields(config.env, config.settings, config.code))

    def modes(self, config: Config) -> dict[str, Value]:
        is_format_1 = "bonus" not in config.settings
        return self._modes_of_format_1.get(config.id, {}) if is_format_1 else config.modes

    def uncopied_classes(self, config: Config) -> dict[str, type]:
        pairs = (pair for pair in config.code.items() if pair[1] in (INSTALLED, UNRECORDED))
        return {name: self._loader.stored(name, digest) for name, digest in pairs}

    def edited_since_format_1(self, config: Config) -> str:
        """A sentence, if the code of a run of format 1 is known to be gone."""
        for name, digest in config.code.items():
            if digest == UNRECORDED and self._loader.is_edited_since_format_1(name):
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
