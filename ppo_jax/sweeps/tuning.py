"""Searches settings with Optuna. Each batch of trials is one sweep into the same folder.

The search keeps no state of its own: its sampler is seeded, so repeating the command asks for the
same trials again, and finds them in the folder.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ppo_jax.errors import InputError, RunError, import_extra
from ppo_jax.execution.job import Job
from ppo_jax.execution.runner import PathLike, plan_sweep
from ppo_jax.reporting.wording import interval, number
from ppo_jax.results.files import write_text
from ppo_jax.results.load import Results
from ppo_jax.results.plans import Config, Plan
from ppo_jax.settings.values import show
from ppo_jax.statistics.estimates import mean_interval
from ppo_jax.statistics.groups import Group, check_column, groups_of
from ppo_jax.sweeps.confirmation import job_for_confirmation
from ppo_jax.sweeps.planning import make_plan, split_grid
from ppo_jax.sweeps.shards import Shard
from ppo_jax.sweeps.sweep import Sweep


@dataclass(frozen=True)
class Winner:
    file: Path
    summary: str


class Search:
    def __init__(
        self,
        sweep: Sweep,
        out: PathLike | None,
        column: str,
        device: str,
        train: Callable[[Job], Results],
    ) -> None:
        check_column(column)
        self._optuna = import_extra("optuna", "tune")
        self._choices, self._ranges = split_grid(sweep.grid)
        if len(sweep.envs) != 1 or sweep.variants:
            raise InputError("tune takes one environment, and no variants.")
        if not self._ranges and all(len(values) == 1 for values in self._choices.values()):
            raise InputError("Give a range, as in 'learning_rate=log(1e-4,1e-2)', or choices.")
        # Every choice with both ends of the ranges, so that no trial is refused half way.
        ends = [{name: span.at(end) for name, span in self._ranges.items()} for end in (0, 1)]
        folder, _ = plan_sweep(replace(sweep, grid=self._choices, points=ends), out)
        self._sweep, self._folder = replace(sweep, grid={}), folder
        self._column, self._device, self._train = column, device, train

    def run(self, trials: int, batch: int, fresh_seeds: int) -> Winner:
        optuna = self._optuna
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=batch, constant_liar=True)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        tried: list[Group] = []
        for first in range(0, trials, batch):
            asked = [study.ask() for _ in range(min(batch, trials - first))]
            results, groups = self._try([self._suggest(trial) for trial in asked])
            for trial, group in zip(asked, groups, strict=True):
                study.tell(trial, np.nan_to_num(group.mean(self._column), nan=-np.inf))
            tried += groups
        if not np.isfinite(study.best_value):
            raise RunError(f"No trial has a score in {self._column}.")
        best = tried[study.best_trial.number]
        fresh = self._train(job_for_confirmation(results, [best.config], fresh_seeds, self._device))
        (checked,) = (group for group in groups_of(fresh) if group.config.id == best.config.id)
        scores = checked.finished(self._column)
        summary = (
            f"The best of {trials} trials has {self._column} {interval(*mean_interval(scores))} on "
            f"{len(scores)} fresh seeds ({number(best.mean(self._column))} on those that chose it)."
        )
        write_text(file := self._folder.path / "best.toml", self._as_toml(best.config, summary))
        return Winner(file, summary)

    def _suggest(self, trial: Any) -> dict[str, Any]:
        point = {
            name: values[trial.suggest_categorical(name, range(len(values)))]
            for name, values in self._choices.items()
        }
        return point | {n: r.at(trial.suggest_float(n, 0, 1)) for n, r in self._ranges.items()}

    def _try(self, points: list[dict[str, Any]]) -> tuple[Results, list[Group]]:
        earlier = self._folder.plans() if self._folder.has_plans() else []

        def plan(points: list[dict[str, Any]]) -> Plan:
            return make_plan(replace(self._sweep, points=points), earlier, strict=False)

        results = self._train(Job(self._folder, [plan(points)], self._device, Shard()))
        groups = {group.config.id: group for group in groups_of(results)}
        # One by one, because two trials can be the same run.
        return results, [groups[plan([point]).configs[0].id] for point in points]

    @staticmethod
    def _as_toml(config: Config, summary: str) -> str:
        def text(value: Any) -> str:
            return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else show(value)

        lines = [f"# {summary}", f"env = {text(config.env)}", 'preset = "none"', "", "[settings]"]
        lines += [
            f"{text(name) if '.' in name else name} = {text(value)}"
            for name, value in config.settings.items()
        ]
        return "\n".join(lines) + "\n"
