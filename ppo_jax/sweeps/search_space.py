"""The settings that `tune` may try, and which of them fit together."""

import itertools
import math
import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ppo_jax.errors import InputError
from ppo_jax.results.folder import Folder, PathLike
from ppo_jax.results.plans import Config, Plan
from ppo_jax.sweeps.grid import MAX_CONFIGS, split_grid
from ppo_jax.sweeps.planning import make_plan, plan_sweep
from ppo_jax.sweeps.spelling import typed_grid
from ppo_jax.sweeps.sweep import Sweep

Place = dict[str, Any]  # for each setting, the number of a choice or a share of a range
Point = dict[str, Any]  # for each setting, its value
RANDOM_DRAWS = 2000


class SearchSpace:
    """The choices and ranges in a sweep's grid. `stored_code` is as for `make_plan`."""

    def __init__(self, sweep: Sweep, stored_code: bool) -> None:
        self._choices, self._ranges = split_grid(sweep.grid)
        if len(sweep.envs) != 1 or sweep.variants or sweep.has_auto_seeds:
            raise InputError(
                "Without --for-each, tune takes one environment, a number of seeds and no variants."
            )
        if not self._ranges and all(len(values) == 1 for values in self._choices.values()):
            raise InputError("Give a range, as in 'learning_rate=log(1e-4,1e-2)', or choices.")
        self._sweep, self._stored_code = replace(sweep, grid={}, baseline=None), stored_code
        typed = typed_grid(sweep).items()
        self.searched = {x: ",".join(own) for x, own in typed if x in self._ranges or own[1:]}
        self._misfit: InputError | None = None

    def checked_folder(self, out: PathLike | None) -> Folder:
        """Try every choice and both ends of the ranges, so that no trial is refused half way."""
        folder = Folder.at(out) if out else None
        first = dict.fromkeys((*self._choices, *self._ranges), 0)
        places = [first | {name: 1} for name in self._ranges]
        places += [first | {name: i} for name, xs in self._choices.items() for i in range(len(xs))]
        fitting = [place for place in places if self.config_at(place, folder)]
        # Enough of them to meet every part that has a setting among the ranges.
        drawn = itertools.islice(self.random_places(), RANDOM_DRAWS)
        fitting += itertools.islice((x for x in drawn if self.config_at(x, folder)), 16)
        if not fitting:
            raise InputError(f"No trial has settings that fit together. {self._misfit}")
        return plan_sweep(replace(self._sweep, points=[*map(self._point, fitting)]), out)[0]

    def suggested_by(self, trial: Any) -> Place:
        """`trial` is Optuna's."""
        place = {x: trial.suggest_categorical(x, range(len(xs))) for x, xs in self._choices.items()}
        return place | {name: trial.suggest_float(name, 0, 1) for name in self._ranges}

    def random_places(self) -> Iterator[Place]:
        """Every combination of the choices if that is all there is, and otherwise random draws."""
        draw, counts = random.Random(0), [len(values) for values in self._choices.values()]
        if not self._ranges and math.prod(counts) <= MAX_CONFIGS:
            every = list(itertools.product(*map(range, counts)))
            for numbers in draw.sample(every, len(every)):
                yield dict(zip(self._choices, numbers, strict=True))
            return
        for _ in range(RANDOM_DRAWS):
            choices = {name: draw.randrange(len(values)) for name, values in self._choices.items()}
            yield choices | {name: draw.random() for name in self._ranges}

    def plan(self, places: list[Place], folder: Folder | None) -> Plan:
        sweep = replace(self._sweep, points=[*map(self._point, places)])
        plan = make_plan(sweep, folder, strict=False, stored_code=self._stored_code)
        return replace(plan, searched=self.searched)

    def config_at(self, place: Place, folder: Folder | None) -> Config | None:
        """None if its settings are each allowed, but do not fit together."""
        try:
            return self.plan([place], folder).configs[0]
        except InputError as error:
            if not error.settings:
                raise
            self._misfit = error
            return None

    def _point(self, place: Place) -> Point:
        point = {name: values[place[name]] for name, values in self._choices.items()}
        return point | {name: span.at(place[name]) for name, span in self._ranges.items()}
