"""The runs of a folder, in one group for each environment and setting."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ppo_jax.errors import InputError
from ppo_jax.results.axes import env_label
from ppo_jax.results.load import Results
from ppo_jax.results.log import REPEATS
from ppo_jax.results.plans import Config
from ppo_jax.results.questions import FINAL_RETURNS, RETURNS, SCORES, Question
from ppo_jax.settings.values import is_number, show
from ppo_jax.statistics.outside import METHOD, OURS
from ppo_jax.statistics.scores import scores_of

SEARCH = "search"  # under `--for-each`, the column that says whose winner a run is


@dataclass(frozen=True, eq=False)
class Group:
    config: Config  # of a tuned side, its first winner
    env: str  # with the version of its code, where the folder holds several
    values: dict[str, Any]  # on each axis; None for a setting of a part that it lacks
    runs: pd.DataFrame  # rows of Results.runs, where diverged runs have the worst score
    place: int = 0  # among the folders' configurations, as they were first given
    task: str = ""  # `env`, with the values of `env.NAME` that make it a task of its own

    @property
    def label(self) -> str:
        return describe(self.values)

    @property
    def phrase(self) -> str:
        """The label as one item of a sentence."""
        return f"({self.label})" if ", " in self.label else self.label

    @property
    def is_outside(self) -> bool:
        """Whether these are another codebase's scores."""
        return self.values.get(METHOD, OURS) != OURS

    @property
    def has_only_diverged(self) -> bool:
        return self.count("diverged") > 0 and not self.count("done")

    @property
    def repeats(self) -> float:
        """The environment's steps in one of the agent's."""
        return float(self.runs[REPEATS].iloc[0])

    @property
    def is_tuned(self) -> bool:
        """Whether this is a side of `--for-each`."""
        return SEARCH in self.runs and not self.is_outside

    def samples(self, by_run: np.ndarray) -> np.ndarray:
        """[runs, ...] as independent samples. The runs of one search's winner count as one."""
        if not self.is_tuned:
            return by_run
        searches = self.runs[SEARCH].to_numpy()
        return np.array([by_run[searches == number].mean(0) for number in np.unique(searches)])

    def scores(self, column: str) -> pd.Series:
        """By seed, or by search; NaN where a run is unfinished."""
        index = np.unique(self.runs[SEARCH]) if self.is_tuned else self.runs["seed"].to_numpy()
        return pd.Series(self.samples(self.runs[column].to_numpy()), index)

    def finished(self, column: str) -> np.ndarray:
        scores = self.samples(self.runs[column].to_numpy())
        return scores[~np.isnan(scores)]

    def mean(self, column: str) -> float:
        scores = self.finished(column)
        return float(scores.mean()) if len(scores) else math.nan

    def count(self, status: str) -> int:
        return int((self.runs["status"].to_numpy() == status).sum())


def describe(values: Mapping[str, Any]) -> str:
    is_ours = values.get(METHOD) == OURS and len(values) > 1
    return ", ".join(
        show(value) if name in ("variant", METHOD) else f"{name}={show(value)}"
        for name, value in values.items()
        if value is not None and not (is_ours and name == METHOD)
    )


def groups_of(results: Results, question: Question) -> list[Group]:
    as_given = dict.fromkeys(config.id for plan in results.plans for config in plan.configs)
    places = {key: place for place, key in enumerate(as_given)}
    groups = []
    for key, rows in scored_runs(results, question).groupby("config", sort=False):
        config = results.configs[str(key)]
        values = {axis: config.values.get(axis) for axis in results.axes}
        env = env_label(config, results.axes)
        groups.append(Group(config, env, values, rows, places[config.id]))
    return in_order(groups)


def in_order(groups: Sequence[Group]) -> list[Group]:
    """By environment and then by value: numbers ascending, and the rest as first given."""
    first_given: dict[Any, int] = {}
    for group in groups:
        for item in (group.env, *group.values.items()):
            first_given.setdefault(item, len(first_given))

    def place(item: tuple[str, Any]) -> tuple[int, float]:
        return (1, item[1]) if is_number(item[1]) else (0, first_given[item])

    return sorted(groups, key=lambda x: (first_given[x.env], [*map(place, x.values.items())]))


def by_task(groups: Sequence[Group], compared: Collection[str]) -> dict[str, list[Group]]:
    """With their `task`. A changed environment is a task of its own.

    `compared` are the axes that the user's baseline names, along which tasks may differ.
    """
    by_env: dict[str, list[Group]] = defaultdict(list)
    for group in groups:
        by_env[group.env].append(group)
    tasks = defaultdict(list)
    for env, own in by_env.items():
        ours = [group for group in own if not group.is_outside]
        names = sorted(
            {name for group in ours for name, _ in group.config.env_changes} - {*compared}
        )
        names = [x for x in names if x in own[0].values or "variant" not in compared]
        names = [x for x in names if len({group.config.values.get(x) for group in ours}) > 1]
        unchanged = [x for x in ours if not x.config.settings.keys() & {*names}]
        if len(ours) < len(own) and not unchanged:
            raise InputError(
                f"{env} was trained with several values of {names[0]}, so it is unclear which "
                "of them the outside scores belong to."
            )
        for group in own:
            values = (unchanged[0] if group.is_outside else group).config.values
            changes = describe({name: values.get(name) for name in names})
            task = f"{env} ({changes})" if changes else env
            tasks[task].append(replace(group, task=task))
    return dict(tasks)


def with_outside(groups: Sequence[Group], outside: pd.DataFrame, column: str) -> list[Group]:
    """Each environment's groups, and after them one for each method of the outside scores."""
    ours = [replace(group, values={**group.values, METHOD: OURS}) for group in groups]
    # No seed of theirs is anyone else's, so they are never paired.
    places = sum(len(group.runs) for group in groups) + np.arange(len(outside))
    runs = pd.DataFrame({"seed": -1 - places, "status": "done"}, places)
    runs = runs.reindex(columns=groups[0].runs.columns)
    runs[column], runs["never"] = outside["score"].to_numpy(), False
    theirs: list[Group] = []
    for like in {group.env: group for group in ours}.values():
        for method, rows in outside[outside["env"] == like.config.env].groupby(METHOD, sort=False):
            values = dict.fromkeys(like.values) | {METHOD: method}
            config = Config(like.config.env, {}, in_context={METHOD: str(method)})
            theirs.append(
                Group(config, like.env, values, runs.iloc[rows.index], len(ours) + len(theirs))
            )
    envs = list(dict.fromkeys(group.env for group in ours))
    return sorted([*ours, *theirs], key=lambda group: envs.index(group.env))


def task_key(config: Config, axes: Sequence[str]) -> str:
    """Equal for two configurations whose environment is the same, with the same changes."""
    return repr([env_label(config, axes), *config.env_changes])


def scored_runs(results: Results, question: Question) -> pd.DataFrame:
    """A diverged run scores no better than the random policy, or than any run that finished."""
    task_of = {key: task_key(x, results.axes) for key, x in results.configs.items()}
    tasks = results.details["config"].map(task_of)
    runs = results.runs[["env", "seed", "status", *SCORES]].join(results.details)
    runs[question.column], runs["never"] = scores_of(results, question), False
    runs[REPEATS] = _repeats(results)
    if question.threshold is not None:
        _limit_waits(runs, results, question.column, tasks)
    untrained = dict.fromkeys(RETURNS, runs["random_return"])
    if question.is_a_return:
        untrained[question.column] = runs["random_return"]
    untrained["eval_length"] = runs["random_length"]
    signs = dict.fromkeys(FINAL_RETURNS, 1)
    if question.has_direction:
        signs[question.column] = question.sign
    for column, sign in signs.items():
        worst = (sign * runs[column]).groupby(tasks).transform("min")
        random = (sign * untrained.get(column, worst * math.nan)).replace([np.inf, -np.inf], np.nan)
        runs[column] = runs[column].mask(
            runs["status"] == "diverged", sign * np.fmin(worst, random)
        )
    return runs


def _repeats(results: Results) -> pd.Series:
    """As measured, or for runs that did not record it, as `action_repeat` was set."""
    keys = results.details["config"]
    stated = {
        key: x.settings.get("wrapper.repeats", 1)
        if "action_repeat" in str(x.values.get("wrapper"))
        else 1
        for key, x in results.configs.items()
    }
    measured = results.details[REPEATS].groupby(keys).transform("max")
    return measured.fillna(keys.map(stated).astype(float)).clip(lower=1)


def _limit_waits(runs: pd.DataFrame, results: Results, column: str, tasks: pd.Series) -> None:
    """A run that never reaches the threshold has waited for the whole budget, and is marked.

    The budget is the shortest of its task, so that no setting gains by giving up sooner.
    """
    budgets = runs["config"].map({key: x.total_steps for key, x in results.configs.items()})
    # In steps of the setting that repeats its actions least, so that repeating is no gain.
    scale = runs[REPEATS] / runs[REPEATS].groupby(tasks).transform("min")
    runs[column], budgets = runs[column] * scale, budgets * scale
    shortest = budgets.groupby(tasks).transform("min")
    runs["never"] = (runs[column] > shortest) | (runs["status"] == "diverged")
    runs[column] = runs[column].mask(runs["never"], shortest)
