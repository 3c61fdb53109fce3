"""What one process has to train. Making a Job reads the folder and writes nothing."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from ppo_jax.config.ppo import PPO
from ppo_jax.envs.catalog import constructor_of, env_names
from ppo_jax.envs.factory import constructor_settings
from ppo_jax.execution import executables
from ppo_jax.execution.devices import find_hardware
from ppo_jax.execution.layout import lay_out
from ppo_jax.execution.programs import Purpose, signature
from ppo_jax.results.axes import configs_of
from ppo_jax.results.blocks import EVERYTHING, Block
from ppo_jax.results.folder import Folder
from ppo_jax.results.origins import version_warnings
from ppo_jax.results.plans import Plan, RunId, runs_of
from ppo_jax.settings.modes import in_modes
from ppo_jax.settings.values import Value
from ppo_jax.speed.precision import check_device_has
from ppo_jax.sweeps import origins
from ppo_jax.sweeps.shards import Shard
from ppo_jax.sweeps.stored import PPOBuilder


class Job:
    """This shard's share of what is unfinished of `plans`.

    Attributes:
        is_own_process: Whether no code of the user's can have run in this process but that of the
            plans. Compiled programs can then be kept without tracing them again.
    """

    def __init__(self, folder: Folder, plans: Sequence[Plan], device: str, shard: Shard) -> None:
        self.folder, self.plans, self.device, self.shard = folder, plans, device, shard
        self.is_own_process = False
        self.hardware = find_hardware(device)
        self.runs = runs_of(plans)
        self.contents = folder.contents(verify=EVERYTHING)
        # A started block can hold runs of other plans, and is finished whole.
        known = [*(folder.plans() if folder.has_plans() else []), *plans]
        self.first_plan, self.configs = known[0], configs_of(known)
        self._stored = PPOBuilder(folder, known, self.contents)
        self._ppos: dict[str, PPO] = {}
        self._origins: dict[str, dict[str, Any]] = {}

        started, fresh = shard.unfinished(plans, self.contents)
        stored = folder.layout(self.hardware.name)
        kept, self.new_blocks = lay_out(
            fresh, self.configs, self.ppo, self.program_key, stored, self.hardware, shard.of == 1
        )
        self.blocks = [*started, *kept, *self.new_blocks]
        for run in self.runs_to_train:  # so that whatever is wrong shows before anything is written
            check_device_has(self.ppo(run.config).precision, self.hardware.workers[0])

    @property
    def runs_to_train(self) -> list[RunId]:
        return [run for block in self.blocks for run in block.runs]

    def ppo(self, config: str) -> PPO:
        if config not in self._ppos:
            self._stored.check_unedited(self.configs[config])
            self._ppos[config] = self._stored.ppo(self.configs[config])
        return self._ppos[config]

    def modes(self, config: str) -> dict[str, Value]:
        return self._stored.modes(self.configs[config])

    def program_key(self, config: str) -> Any:
        """Equal for two configurations that can share a compiled program."""
        start = self.configs[config].start
        kind = start and start.trains
        return signature(self.ppo(config)), tuple(self.modes(config).items()), kind

    def purpose(self, block: Block) -> Purpose:
        config = self.configs[block.runs[0].config]
        name = ""
        if self.keeps_executables:  # all else about a program shows in its PPO's structure
            arguments = constructor_settings(constructor_of(config.env))
            name = repr([config.env, *(config.settings.get(name) for name in arguments)])
        return Purpose(config.start is not None, config.trains, name)

    @cached_property
    def keeps_executables(self) -> bool:
        is_built_in = all(x.env in env_names() and not x.code for x in self.configs.values())
        return self.is_own_process and is_built_in and executables.allowed(self.hardware.workers[0])

    def ppos_of(self, block: Block) -> list[PPO]:
        """With the last one repeated up to the block's width."""
        return [self.ppo(run.config) for run in block.padded_runs]

    def origin(self, config: str) -> dict[str, Any]:
        chosen = self.configs[config]
        if (key := repr((chosen.env, chosen.code, self.modes(config)))) not in self._origins:
            with in_modes(self.modes(config)):
                classes = self._stored.uncopied_classes(chosen)
                self._origins[key] = origins.of_training(
                    self.hardware.workers[0], chosen.env, classes
                )
        return self._origins[key]

    def first_block_of_each_program(self) -> list[Block]:
        first: dict[Any, Block] = {}
        for block in self.blocks:
            first.setdefault((self.program_key(block.runs[0].config), block.width), block)
        return list(first.values())

    def steps_left(self) -> int:
        steps = 0
        for run in self.runs_to_train:
            stored, config = self.contents.runs.get(run), self.configs[run.config]
            updates = stored.record.updates if stored else 0
            steps += (config.total_updates - updates) * config.rollout_steps
        return steps

    def warnings(self) -> list[str]:
        damage = [
            f"{text} It is set aside and made again." for text in self.contents.damage.values()
        ]
        current = map(self.origin, dict.fromkeys(run.config for run in self.runs_to_train))
        return damage + version_warnings(self.contents, current)
