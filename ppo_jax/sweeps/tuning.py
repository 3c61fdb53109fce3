"""Searches settings with Optuna. Each batch of trials is one sweep into the same folder.

The folder keeps only what was asked. The sampler is seeded, so a search that begins again asks for
the same trials, and finds them there.
"""

import itertools
import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import tomli_w

from ppo_jax.config.usage import idle_settings
from ppo_jax.errors import InputError, RunError, import_extra
from ppo_jax.reporting.wording import interval, number
from ppo_jax.results.files import read_sealed, remove, write_sealed
from ppo_jax.results.folder import Folder, PathLike
from ppo_jax.results.load import Results
from ppo_jax.results.outputs import write_output
from ppo_jax.results.plans import INIT_FROM, Config, Plan
from ppo_jax.results.questions import completed
from ppo_jax.settings.declare import Setting
from ppo_jax.settings.part import Part
from ppo_jax.statistics.analysis import Analysis
from ppo_jax.statistics.estimates import mean_interval
from ppo_jax.statistics.groups import Group
from ppo_jax.statistics.scores import Score
from ppo_jax.statistics.training_curves import TrainingCurves
from ppo_jax.sweeps import origins
from ppo_jax.sweeps.confirmation import plan_confirmation
from ppo_jax.sweeps.planning import (
    MAX_CONFIGS,
    MAX_RUNS,
    SEEDS,
    as_typed,
    make_plan,
    plan_sweep,
    split_grid,
)
from ppo_jax.sweeps.stored import PPOBuilder
from ppo_jax.sweeps.sweep import Sweep

Point = dict[str, Any]
Train = Callable[[Folder, Plan], Results]
MOST = {"trials": 10_000, "batch": 10_000, "fresh_seeds": MAX_RUNS}
# Where Optuna keeps suggesting what was tried or does not fit, a random point takes its place.
SUGGESTIONS, RANDOM_DRAWS = 5, 2000
FIRST_SHARE_OF_SEEDS, SHARE_GOING_ON = 1 / 4, 1 / 3


@dataclass(frozen=True)
class Winner:
    """The experiment `file` of a search's best trial, and a `summary` of how it scored."""

    file: Path
    summary: str


class Search:
    """With `as_before`, it is one that `out` has begun, and runs the folder's copies of code."""

    def __init__(
        self, sweep: Sweep, out: PathLike | None, train: Train, as_before: bool = False
    ) -> None:
        self._folder: Folder = Folder(Path(out).expanduser()) if out else None  # type: ignore[assignment]
        asked = completed(sweep.judging, self._folder.question() if out else {})
        score = Score(asked["column"], asked["lower_is_better"])
        self._asked, self._as_before = replace(sweep, **vars(score)), as_before
        score.check_direction()
        self._optuna = import_extra("optuna", "tune")
        self._choices, self._ranges = split_grid(sweep.grid)
        if len(sweep.envs) != 1 or sweep.variants or sweep.has_auto_seeds:
            raise InputError("tune takes one environment, a number of seeds, and no variants.")
        if not self._ranges and all(len(values) == 1 for values in self._choices.values()):
            raise InputError("Give a range, as in 'learning_rate=log(1e-4,1e-2)', or choices.")
        self._sweep = replace(self._asked, grid={}, baseline=None)
        self._score, self._train = score, train
        self._tried: dict[str, Point] = {}  # by configuration
        self._misfit: InputError | None = None
        self._draws = self._random_places()
        if not as_before:
            self._folder = self._checked_folder(out)

    def run(self, trials: int, batch: int, fresh_seeds: int, early_stop: bool = True) -> Winner:
        options = {"trials": trials, "batch": batch, "fresh_seeds": fresh_seeds}
        for name, count in options.items():
            Setting(name, int, 1, at_least=1, at_most=MOST[name]).read(count)
        if (runs := trials * int(SEEDS.read(self._sweep.seeds))) > MAX_RUNS:
            raise InputError(f"This is up to {runs:,} runs, and the limit is {MAX_RUNS:,}.")
        request = {"sweep": _as_json(self._asked), **options, "early_stop": early_stop}
        record = None
        finalists: list[str] = []
        optuna = self._optuna
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=batch, constant_liar=True)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        while asked := dict(
            itertools.islice(self._new_trials(study), min(batch, trials - len(self._tried)))
        ):
            plan = self._plan([self._tried[key] for key in asked])
            if not record:
                self._folder.mark()
                record = write_sealed(self._folder.path / "searches", request)
            if early_stop:
                plan = self._without_the_hopeless(plan)
            finalists += [config.id for config in plan.configs]
            analysis = self._analyse(self._train(self._folder, plan))
            groups = {group.config.id: group for group in analysis.groups}
            for key, trial in asked.items():
                study.tell(trial, analysis.merit(groups[key]))

        assert record
        best = max((groups[key] for key in finalists), key=analysis.merit)
        if analysis.merit(best) == -math.inf:
            remove(record)
            if all(groups[key].has_only_diverged for key in self._tried):
                raise RunError(f"All runs of all {len(self._tried)} trials diverged.")
            raise RunError(f"No trial has a score in {self._score.column}.")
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
        return make_plan(replace(self._sweep, points=points), self._folder, False, self._as_before)

    def _analyse(self, results: Results) -> Analysis:
        return Analysis(results, None, self._score.column, None, self._score.lower_is_better)

    def _confirm(self, results: Results, best: Group, seeds: int) -> str:
        planned = plan_confirmation(results, [best.config], seeds, completed(vars(self._score)))
        fresh = self._analyse(self._train(*planned))
        (checked,) = (group for group in fresh.groups if group.config.id == best.config.id)
        column, diverged = self._score.column, checked.count("diverged")
        if checked.has_only_diverged:
            raise RunError(f"The best trial, {best.label}, diverged on all {diverged} fresh seeds.")
        scores = checked.finished(column)
        return (
            f"The best of {len(self._tried)} trials has {column} "
            f"{interval(*mean_interval(scores))} on {len(scores)} fresh seeds"
            f"{f', of which {diverged} diverged' if diverged else ''} "
            f"({number(best.mean(column))} on those that chose it)."
        )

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
        winners.append(Search(sweep, folder.path, train, as_before=True).run(**options))
        remove(path)
    return winners


def _as_json(sweep: Sweep) -> dict[str, Any] | None:
    """Its fields, with every value of a setting as it would be typed."""
    listed, ranged = split_grid(sweep.grid)
    fixed = {**sweep.settings, **next(iter(sweep.per_env.values()), {})}
    if any(
        isinstance(x, Part) for x in jax.tree.leaves([listed, fixed], lambda x: isinstance(x, Part))
    ):
        return None
    grid = {name: [*map(as_typed, values)] for name, values in listed.items()}
    return {
        "env": as_typed(sweep.envs[0]),
        "grid": grid | {name: str(span) for name, span in ranged.items()},
        "seeds": str(fixed.pop("seeds", sweep.seeds)),
        "settings": {name: as_typed(value) for name, value in fixed.items()},
        "first_seed": str(sweep.first_seed),
        "preset": sweep.preset,
        "file": sweep.file and str(sweep.file.resolve()),
        "command": sweep.command,
        **sweep.judging,
    }
