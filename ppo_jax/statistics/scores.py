"""The score of each run: a column of the runs or of the curves, or a summary of a curve."""

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd

from ppo_jax.errors import InputError, did_you_mean
from ppo_jax.results.load import Results
from ppo_jax.results.log import PER_EPISODE
from ppo_jax.results.plans import Config
from ppo_jax.results.questions import TRAIN_SECONDS, Question


def scores_of(results: Results, question: Question) -> pd.Series:
    """For each run that is done, and NaN for the others. A wait without end is infinite."""
    column, done = question.column, results.runs["status"] == "done"
    if column in results.scores:
        scores = _numbers(results.runs[column])
    elif column == TRAIN_SECONDS:
        scores = results.details[column]
    elif not done.any():
        scores = pd.Series(math.nan, done.index)
    elif question.is_of_a_return:
        scores = _of_a_curve(learning_curves(results), question)
        if question.step is not None:
            _check_reached(results, question, scores[done[done].index.intersection(scores.index)])
    elif column in (logged := results.curves()).loc[:, "step":].columns[1:]:
        last = logged["step"] > 0.9 * logged.groupby("run")["step"].transform("max")
        scores = logged[last].groupby("run")[column].mean()
    else:
        known = [*results.scores, "area", *logged.loc[:, "step":].columns[1:]]
        raise InputError(
            f"There is no score {column!r}.{did_you_mean(column, known)} A score is steps_to_N, "
            f"return_at_N or one of {', '.join(known)}. {' '.join(results.unread)}".strip()
        )
    return scores.reindex(done.index).astype(float).where(done)


def _of_a_curve(points: pd.DataFrame, question: Question) -> pd.Series:
    name = "eval_return" if question.column.startswith("eval_") else "episode_return"
    if name not in points:
        need = "eval_every" if name == "eval_return" else "runs that trained"
        raise InputError(f"{question.column} is read from the curves, which needs {need}.")
    if question.step is not None:
        return points[name].where(points["step"] <= question.step).groupby(points["run"]).last()
    if question.threshold is None:
        return area(points, name)
    waits = points["step"].where(points[name] >= question.threshold, np.inf)
    has_curve = points[name].notna().groupby(points["run"]).any()
    return waits.groupby(points["run"]).min().where(has_curve | (name == "episode_return"))


def _check_reached(results: Results, question: Question, scores: pd.Series) -> None:
    """Leaving out the runs that have no score at that step would bias the rest."""
    check_within_budget(question, results.configs.values())
    if scores.isna().any():
        raise InputError(
            f"{question.column} is too early: by then, {scores.isna().sum()} runs had too few "
            "whole episodes, or no evaluation. Choose a later step."
        )


def check_within_budget(question: Question, configs: Iterable[Config]) -> None:
    for config in configs:
        if (question.step or 0) > (budget := max(config.asked_steps, config.total_steps)):
            raise InputError(
                f"{question.column} is after the end: a run on {config.env} has {budget:,} steps."
            )


def learning_curves(results: Results) -> pd.DataFrame:
    """The curves, with each return and length a mean over enough of the latest episodes.

    The episodes that have just ended are the short ones among those that began together. So a point
    reaches back until it holds an episode for each environment, and twice the steps of the episodes
    that are still running. It is empty while most steps so far belong to those.
    """
    points = results.curves()
    if "episodes" not in points:
        return points
    run, count = points["run"].to_numpy(), points["episodes"].fillna(0).to_numpy(float)
    envs = {key: int(config.settings["num_envs"]) for key, config in results.configs.items()}
    least = results.details["config"].map(envs).to_numpy()[run]
    sums = {x: np.nan_to_num(count * points[x].to_numpy(float)) for x in PER_EPISODE}
    episodes, steps = (np.append(0, np.cumsum(x)) for x in (count, sums["episode_length"]))
    first, end = run.searchsorted(run), np.arange(len(run)) + 1
    running = points["step"].to_numpy() - (steps[end] - steps[first])

    by_count = episodes.searchsorted(episodes[end] - least, "right") - 1
    by_steps = steps.searchsorted(steps[end] - 2 * running, "right") - 1
    start = np.maximum(np.minimum(by_count, by_steps), first)
    is_known = (by_count >= first) & (running <= steps[end] - steps[first])
    for name, own in sums.items():
        totals = pd.Series(own).groupby(run).cumsum().to_numpy()
        means = (totals - totals[start] + own[start]) / np.maximum(
            episodes[end] - episodes[start], 1
        )
        points[name] = np.where(is_known, means, np.nan).astype(np.float32)
    return points


def area(points: pd.DataFrame, name: str) -> pd.Series:
    """By run, the mean of a curve over training. Each value stands for the steps up to it."""
    run = points["run"]
    values = points[name].groupby(run).bfill().groupby(run).ffill()
    widths = points["step"].groupby(run).diff().fillna(points["step"])
    return (values * widths).groupby(run).sum(min_count=1) / widths.groupby(run).sum()


def _numbers(column: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(column, errors="coerce").astype(float)
    wrong = column[~np.isfinite(numbers) & column.notna() & (column != "")]
    if len(wrong):
        raise InputError(
            f"{column.name} of run {wrong.index[0]} is {str(wrong.iloc[0])[:40]!r}. A score must "
            "be a finite number, with a decimal point and no thousands separators."
        )
    return numbers
