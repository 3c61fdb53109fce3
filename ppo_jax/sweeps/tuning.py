"""Searches settings with Optuna. Each batch of trials is one sweep into the same folder.

The folder keeps only what was asked. The sampler is seeded, so a search that begins again asks for
the same trials, and finds them there.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import tomli_w

from ppo_jax.config.usage import idle_settings
from ppo_jax.errors import InputError, RunError, import_extra
from ppo_jax.reporting.tuning import edges
from ppo_jax.reporting.wording import interval, listing, number
from ppo_jax.results.files import read_sealed, remove, write_sealed
from ppo_jax.results.folder import Folder, PathLike
from ppo_jax.results.load import Results
from ppo_jax.results.outputs import write_output
from ppo_jax.results.plans import INIT_FROM, Config, Plan
from ppo_jax.settings.declare import Setting
from ppo_jax.settings.part import Part
from ppo_jax.statistics.analysis import Analysis
from ppo_jax.statistics.estimates import mean_interval
from ppo_jax.statistics.groups import Group
from ppo_jax.statistics.training_curves import TrainingCurves
from ppo_jax.sweeps import origins
from ppo_jax.sweeps.confirmation import plan_confirmation
from ppo_jax.sweeps.grid import MAX_RUNS, SEEDS, split_grid
from ppo_jax.sweeps.search_space import Place, SearchSpace
from ppo_jax.sweeps.spelling import as_typed, typed_grid
from ppo_jax.sweeps.stored import PPOBuilder
from ppo_jax.sweeps.sweep import Sweep

Train = Callable[[Folder, Plan], Results]
TRIALS, FRESH_SEEDS = 64, 16  # by default
MOST = {"trials": 10_000, "batch": 10_000, "fresh_seeds": MAX_RUNS}
SUGGESTIONS = 5  # if so many in a row were tried or do not fit, a random place comes next
FIRST_SHARE_OF_SEEDS, SHARE_GOING_ON = 1 / 4, 1 / 3


@dataclass(frozen=True)
class Winner:
    """The experiment `file` of a search's best trial, and a `summary` of how it scored."""

    file: Path
    summary: str


class Search:
    """`stored_code` is for one that `out` has begun, which runs the folder's copies of code."""

    def __init__(
        self, sweep: Sweep, out: PathLike | None, train: Train, stored_code: bool = False
    ) -> None:
        asked_before = [Folder.at(out).history().question] if out else []
        question = sweep.question.completed_by(*asked_before)
        question.check_direction()
        self._question = replace(question, baseline=None, margin=None)
        self._sweep, self._train = replace(sweep, **self._question.given), train
        self._optuna = import_extra("optuna", "tune")
        self._space = SearchSpace(self._sweep, stored_code)
        self._folder = Folder.at(out) if out and stored_code else self._space.checked_folder(out)
        self._tried: dict[str, Place] = {}  # by configuration
        self._draws = self._space.random_places()

    def run(self, trials: int, batch: int, fresh_seeds: int, early_stop: bool = True) -> Winner:
        options = {"trials": trials, "batch": batch, "fresh_seeds": fresh_seeds}
        for name, count in options.items():
            Setting(name, int, 1, at_least=1, at_most=MOST[name]).read(count)
        if (runs := trials * int(SEEDS.read(self._sweep.seeds))) > MAX_RUNS:
            raise InputError(f"This is up to {runs:,} runs, and the limit is {MAX_RUNS:,}.")
        asked_for = {"sweep": _as_json(self._sweep), **options, "early_stop": early_stop}
        record = None
        finalists: list[str] = []
        optuna = self._optuna
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=batch, constant_liar=True)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        while asked := dict(
            itertools.islice(self._new_trials(study), min(batch, trials - len(self._tried)))
        ):
            plan = self._space.plan([self._tried[key] for key in asked], self._folder)
            if not record:
                self._folder.mark()
                record = write_sealed(self._folder.path / "searches", asked_for)
            if early_stop:
                plan = self._without_the_hopeless(plan)
            finalists += [config.id for config in plan.configs]
            analysis = Analysis(self._train(self._folder, plan), self._question)
            groups = {group.config.id: group for group in analysis.groups}
            for key, trial in asked.items():
                study.tell(trial, analysis.merit(groups[key]))

        assert record
        best = max((groups[key] for key in finalists), key=analysis.merit)
        if analysis.merit(best) == -math.inf:
            remove(record)
            if all(groups[key].has_only_diverged for key in self._tried):
                raise RunError(f"All runs of all {len(self._tried)} trials diverged.")
            raise RunError(f"No trial has a score in {self._question.column}.")
        summary = self._confirm(analysis.results, best, fresh_seeds)
        text = self._as_toml(analysis.results, best.config, summary)
        file = write_output(self._folder.path, "best.toml", text.encode())
        remove(record)
        return Winner(file, summary)

    def _without_the_hopeless(self, plan: Plan) -> Plan:
        """Train the first seeds of each trial, and keep the best by those."""
        ((env, seeds),) = plan.seeds.items()
        first = seeds[: math.ceil(len(seeds) * FIRST_SHARE_OF_SEEDS)]
        if first == seeds:
            return plan
        results = self._train(self._folder, replace(plan, seeds={env: first}))
        analysis, curves, merits = Analysis(results, self._question), TrainingCurves(results), {}
        for group in analysis.groups:
            early = replace(group, runs=group.runs[group.runs["seed"].isin(first)])
            # At a task's ceiling many scores tie, and the faster learner is the safer one.
            merits[group.config.id] = analysis.merit(early), curves.area(early).sum()
        ranked = sorted(plan.configs, key=lambda config: merits[config.id], reverse=True)
        best = ranked[: max(round(len(ranked) * SHARE_GOING_ON), 1)]
        return replace(plan, configs=best, created=origins.now())

    def _new_trials(self, study: Any) -> Iterator[tuple[str, Any]]:
        """Each with its configuration's id. Ends when there is no other that fits."""
        failures = 0
        while True:
            if failures >= SUGGESTIONS:
                if (place := next(filter(self._untried_at, self._draws), None)) is None:
                    return
                study.enqueue_trial(place)
            place = self._space.suggested_by(trial := study.ask())
            if key := self._untried_at(place):
                failures, self._tried[key] = 0, place
                yield key, trial
            else:
                study.tell(trial, state=self._optuna.trial.TrialState.FAIL)
                failures += 1

    def _untried_at(self, place: Place) -> str | None:
        """The id of its configuration, if its settings fit together and have not been tried."""
        config = self._space.config_at(place, self._folder)
        return config.id if config and config.id not in self._tried else None

    def _confirm(self, results: Results, best: Group, seeds: int) -> str:
        planned = plan_confirmation(results, [best.config], seeds, self._question)
        fresh = Analysis(self._train(*planned), self._question)
        (checked,) = (group for group in fresh.groups if group.config.id == best.config.id)
        column, diverged = self._question.column, checked.count("diverged")
        if checked.has_only_diverged:
            raise RunError(f"The best trial, {best.label}, diverged on all {diverged} fresh seeds.")
        scores = checked.finished(column)
        return (
            f"The best of {len(self._tried)} trials has {column} "
            f"{interval(*mean_interval(scores))} on {len(scores)} fresh seeds"
            f"{f', of which {diverged} diverged' if diverged else ''}. "
            f"It had {number(best.mean(column))} on the seeds that it was chosen by."
        ) + self._edges(best.config)

    def _edges(self, config: Config) -> str:
        searched = self._space.searched
        found = edges({x: [config.values[x]] for x in searched if x in config.values}, searched)
        return f" It lies at the edge of the range, where {listing(found)}." if found else ""

    def _as_toml(self, results: Results, config: Config, summary: str) -> str:
        ppo = PPOBuilder(self._folder, results.plans).ppo(config)
        settings = {k: v for k, v in config.settings.items() if k not in idle_settings(vars(ppo))}

        def findable(value: Any) -> Any:
            """The file lies in the results folder, and not beside the user's own."""
            for reference in (x for x in config.code if isinstance(value, str)):
                place, _, name = reference.rpartition(":")
                beside = self._sweep.file.resolve().parent / place if self._sweep.file else None
                if beside and beside.is_file() and beside != Path(place).resolve():
                    value = "+".join(
                        f"{beside}:{name}" if x == reference else x for x in value.split("+")
                    )
            return value

        document = {"env": findable(config.env), "preset": "none"}
        if config.start:
            settings[INIT_FROM] = config.start.label
        document["settings"] = {name: findable(value) for name, value in settings.items()}
        return f"# {summary}\n{tomli_w.dumps(document)}"


def search(
    sweep: Sweep, out: PathLike | None, train: Train, batch: int, early_stop: bool
) -> Winner:
    if sweep.searches is not None:
        raise InputError("--searches goes with --for-each.")
    trials = TRIALS if sweep.trials is None else sweep.trials
    fresh_seeds = FRESH_SEEDS if sweep.fresh_seeds is None else sweep.fresh_seeds
    searching = Search(replace(sweep, trials=None, fresh_seeds=None), out, train)
    return searching.run(trials, batch, fresh_seeds, early_stop)


def finish_searches(folder: Folder, train: Train) -> list[Winner]:
    winners = []
    for path in folder.searches():
        options = read_sealed(path)
        if (fields := options.pop("sweep")) is None:
            raise InputError(
                f"The search in {folder.path} was given a part as an object, which cannot be "
                "stored. To go on, repeat the call of ppo_jax.tune."
            )
        sweep = Sweep(**fields | {"file": fields["file"] and Path(fields["file"])})
        winners.append(Search(sweep, folder.path, train, stored_code=True).run(**options))
        remove(path)
    return winners


def _as_json(sweep: Sweep) -> dict[str, Any] | None:
    """Its fields, with every value of a setting as it would be typed."""
    listed = split_grid(sweep.grid)[0]
    fixed = {**sweep.settings, **next(iter(sweep.per_env.values()), {})}
    if any(
        isinstance(x, Part) for x in jax.tree.leaves([listed, fixed], lambda x: isinstance(x, Part))
    ):
        return None
    return {
        "env": as_typed(sweep.envs[0]),
        "grid": typed_grid(sweep),
        "seeds": str(fixed.pop("seeds", sweep.seeds)),
        "settings": {name: as_typed(value) for name, value in fixed.items()},
        "first_seed": str(sweep.first_seed),
        "preset": sweep.preset,
        "file": sweep.file and str(sweep.file.resolve()),
        "command": sweep.command,
        **vars(sweep.question),
    }
