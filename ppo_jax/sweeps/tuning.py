"""Searches settings with Optuna. Each batch of trials is one sweep into the same folder.

The search keeps no state of its own: its sampler is seeded, so repeating the command asks for the
same trials again, and finds them in the folder.
"""

import itertools
import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tomli_w

from ppo_jax.config.usage import idle_settings
from ppo_jax.errors import InputError, RunError, import_extra
from ppo_jax.reporting.wording import interval, number
from ppo_jax.results.files import write_text
from ppo_jax.results.folder import Folder, PathLike
from ppo_jax.results.load import Results
from ppo_jax.results.plans import INIT_FROM, Config, Plan
from ppo_jax.settings.declare import Setting
from ppo_jax.statistics.analysis import Analysis
from ppo_jax.statistics.groups import Group
from ppo_jax.statistics.scores import Score
from ppo_jax.statistics.training_curves import TrainingCurves
from ppo_jax.sweeps import origins
from ppo_jax.sweeps.confirmation import plan_confirmation
from ppo_jax.sweeps.planning import MAX_CONFIGS, make_plan, plan_sweep, split_grid
from ppo_jax.sweeps.stored import StoredRuns
from ppo_jax.sweeps.sweep import Sweep

Point = dict[str, Any]
# Where Optuna keeps suggesting what was tried or does not fit, a random point takes its place.
SUGGESTIONS, RANDOM_DRAWS = 5, 2000
FIRST_SHARE_OF_SEEDS, SHARE_GOING_ON = 1 / 4, 1 / 3


@dataclass(frozen=True)
class Winner:
    """The experiment `file` of a search's best trial, and a `summary` of how it scored."""

    file: Path
    summary: str


class Search:
    def __init__(
        self,
        sweep: Sweep,
        out: PathLike | None,
        train: Callable[[Folder, Plan], Results],
    ) -> None:
        score = Score(sweep.judging["column"], sweep.judging["lower_is_better"])
        score.check_direction()
        self._optuna = import_extra("optuna", "tune")
        self._choices, self._ranges = split_grid(sweep.grid)
        if len(sweep.envs) != 1 or sweep.variants or sweep.has_auto_seeds:
            raise InputError("tune takes one environment, a number of seeds, and no variants.")
        if not self._ranges and all(len(values) == 1 for values in self._choices.values()):
            raise InputError("Give a range, as in 'learning_rate=log(1e-4,1e-2)', or choices.")
        self._sweep = replace(sweep, grid={}, baseline=None)
        self._score, self._train = score, train
        self._tried: dict[str, Point] = {}  # by configuration
        self._misfit: InputError | None = None
        self._draws = self._random_places()
        self._folder = self._checked_folder(out)

    def run(self, trials: int, batch: int, fresh_seeds: int, early_stop: bool = True) -> Winner:
        for name, count in {"trials": trials, "batch": batch, "fresh_seeds": fresh_seeds}.items():
            Setting(name, int, 1, at_least=1).read(count)
        finalists: list[str] = []
        optuna = self._optuna
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=batch, constant_liar=True)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        while asked := dict(
            itertools.islice(self._new_trials(study), min(batch, trials - len(self._tried)))
        ):
            plan = self._plan([self._tried[key] for key in asked])
            if early_stop:
                plan = self._without_the_hopeless(plan)
            finalists += [config.id for config in plan.configs]
            analysis = self._analyse(self._train(self._folder, plan))
            groups = {group.config.id: group for group in analysis.groups}
            for key, trial in asked.items():
                study.tell(trial, analysis.merit(groups[key]))

        best = max((groups[key] for key in finalists), key=analysis.merit)
        if analysis.merit(best) == -math.inf:
            if all(groups[key].has_only_diverged for key in self._tried):
                raise RunError(f"All runs of all {len(self._tried)} trials diverged.")
            raise RunError(f"No trial has a score in {self._score.column}.")
        summary = self._confirm(analysis.results, best, fresh_seeds)
        write_text(
            file := self._folder.path / "best.toml",
            self._as_toml(analysis.results, best.config, summary),
        )
        return Winner(file, summary)

    def _without_the_hopeless(self, plan: Plan) -> Plan:
        """Train the first seeds of each trial, and keep the best by those."""
        ((env, seeds),) = plan.seeds.items()
        first = seeds[: math.ceil(len(seeds) * FIRST_SHARE_OF_SEEDS)]
        if first == seeds:
            return plan
        analysis = self._analyse(self._train(self._folder, replace(plan, seeds={env: first})))
        curves, merits = TrainingCurves(analysis.results), {}
        for group in analysis.groups:
            early = replace(group, runs=group.runs[group.runs["seed"].isin(first)])
            # At a task's ceiling many scores tie, and the faster learner is the safer one.
            merits[group.config.id] = analysis.merit(early), curves.area(early).sum()
        ranked = sorted(plan.configs, key=lambda config: merits[config.id], reverse=True)
        best = ranked[: max(round(len(ranked) * SHARE_GOING_ON), 1)]
        return replace(plan, configs=best, created=origins.now())

    def _checked_folder(self, out: PathLike | None) -> Folder:
        """Try every choice and both ends of the ranges, so that no trial is refused half way."""
        self._folder = Folder(Path(out).expanduser()) if out else None  # type: ignore[assignment]
        first = dict.fromkeys((*self._choices, *self._ranges), 0)
        places = [first | {name: 1} for name in self._ranges]
        places += [first | {name: i} for name, xs in self._choices.items() for i in range(len(xs))]
        fitting = [place for place in places if self._config_at(place)]
        # Enough of them to meet every part that has a setting among the ranges.
        more = filter(self._config_at, itertools.islice(self._random_places(), RANDOM_DRAWS))
        fitting += itertools.islice(more, 16)
        if not fitting:
            raise InputError(f"No trial fits. {self._misfit}")
        return plan_sweep(replace(self._sweep, points=[*map(self._point, fitting)]), out)[0]

    def _new_trials(self, study: Any) -> Iterator[tuple[str, Any]]:
        """Each with its configuration's id. Ends when there is no other that fits."""
        failures = 0
        while True:
            if failures >= SUGGESTIONS:
                untried = (
                    x for x in self._draws if (c := self._config_at(x)) and c.id not in self._tried
                )
                if (place := next(untried, None)) is None:
                    return
                study.enqueue_trial(place)
            trial = study.ask()
            place = {
                x: trial.suggest_categorical(x, range(len(xs))) for x, xs in self._choices.items()
            }
            place |= {name: trial.suggest_float(name, 0, 1) for name in self._ranges}
            config = self._config_at(place)
            if config is None or config.id in self._tried:
                study.tell(trial, state=self._optuna.trial.TrialState.FAIL)
                failures += 1
            else:
                failures = 0
                self._tried[config.id] = self._point(place)
                yield config.id, trial

    def _random_places(self) -> Iterator[Point]:
        """Every combination of the choices if that is all there is, and otherwise random draws."""
        draw, counts = random.Random(0), [len(values) for values in self._choices.values()]
        if not self._ranges and math.prod(counts) <= MAX_CONFIGS:
            every = list(itertools.product(*map(range, counts)))
            yield from (
                dict(zip(self._choices, x, strict=True)) for x in draw.sample(every, len(every))
            )
            return
        for _ in range(RANDOM_DRAWS):
            choices = {name: draw.randrange(len(values)) for name, values in self._choices.items()}
            yield choices | {name: draw.random() for name in self._ranges}

    def _point(self, place: Point) -> Point:
        """From a choice's number, or a share of a range, to the setting's value."""
        point = {name: values[place[name]] for name, values in self._choices.items()}
        return point | {name: span.at(place[name]) for name, span in self._ranges.items()}

    def _config_at(self, place: Point) -> Config | None:
        """None if its settings are each allowed, but do not fit together."""
        try:
            return self._plan([self._point(place)]).configs[0]
        except InputError as error:
            if not error.settings:
                raise
            self._misfit = error
            return None

    def _plan(self, points: list[Point]) -> Plan:
        return make_plan(replace(self._sweep, points=points), self._folder, strict=False)

    def _analyse(self, results: Results) -> Analysis:
        return Analysis(results, None, self._score.column, None, self._score.lower_is_better)

    def _confirm(self, results: Results, best: Group, seeds: int) -> str:
        fresh = self._analyse(self._train(*plan_confirmation(results, [best.config], seeds)))
        (checked,) = (group for group in fresh.groups if group.config.id == best.config.id)
        column, diverged = self._score.column, checked.count("diverged")
        if checked.has_only_diverged:
            raise RunError(f"The best trial, {best.label}, diverged on all {diverged} fresh seeds.")
        scores = checked.finished(column)
        return (
            f"The best of {len(self._tried)} trials has {column} "
            f"{interval(*fresh.interval(checked.env, scores))} on {len(scores)} fresh seeds"
            f"{f', of which {diverged} diverged' if diverged else ''} "
            f"({number(best.mean(column))} on those that chose it)."
        )

    def _as_toml(self, results: Results, config: Config, summary: str) -> str:
        ppo = StoredRuns(self._folder, results.plans).ppo(config)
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
