"""What a careful reader should know before believing an Answer."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ppo_jax.analysis.answer import Answer
from ppo_jax.analysis.cells import Cell
from ppo_jax.analysis.training_curves import TrainingCurves
from ppo_jax.analysis.wording import number
from ppo_jax.settings.values import is_number, show

ENOUGH_SEEDS = 10
COLLAPSED_SHARE = 0.9  # of states with a nearly deterministic policy
NEAR_CEILING = 0.98  # of the way from a random policy's return


def cautions(answer: Answer, curves: TrainingCurves) -> list[str]:
    said = [*answer.results.warnings, *_missing_runs(answer), *_few_seeds(answer)]
    for env, best in answer.best.items():
        notes = (*_edges(answer, best), *_ceiling(answer, env), *_collapse(answer, curves, env))
        said += [f"{env}: {note}" for note in notes]
    return said


def _missing_runs(answer: Answer) -> Iterator[str]:
    runs = pd.concat(cell.runs for cell in answer.cells)
    unscored = (runs["status"] != "unfinished") & runs[answer.column].isna()
    for count, text in [
        ((runs["status"] == "diverged").sum(), "diverged. Each scores as a random policy does"),
        ((runs["status"] == "unfinished").sum(), "are unfinished. Their seeds leave comparisons"),
        (unscored.sum(), f"have no {answer.column}. Their seeds leave comparisons"),
    ]:
        if count:
            yield f"{count} of {len(runs)} runs {text}."


def _few_seeds(answer: Answer) -> Iterator[str]:
    counts = [len(cell.finished(answer.column)) for cell in answer.cells]
    fewest = min((count for count in counts if count), default=ENOUGH_SEEDS)
    if fewest < ENOUGH_SEEDS:
        yield (
            f"Too few seeds: with {fewest}, a failure that strikes one run in ten can go unseen. "
            f"Use {ENOUGH_SEEDS} or more."
        )


def _edges(answer: Answer, best: list[Cell]) -> Iterator[str]:
    cells, top = answer.by_env[best[0].env], best[0]
    if len(best) == len(cells) or _is_at_ceiling(answer, top):  # nothing to gain beyond
        return
    for axis, value in top.values.items():
        tried = {cell.values[axis] for cell in cells if is_number(cell.values[axis])}
        is_tied = any(c.mean(answer.column) == top.mean(answer.column) for c in best[1:])
        if len(tried) > 1 and value in {min(tried), max(tried)} - {0, np.inf} and not is_tied:
            yield f"the best {axis}, {show(value)}, is at the edge of the grid. Try beyond it."


def _ceiling(answer: Answer, env: str) -> Iterator[str]:
    anchor = answer.anchor(env)
    count = sum(_is_at_ceiling(answer, cell) for cell in answer.by_env[env])
    if anchor and count > 1:
        yield (
            f"{count} settings are at the ceiling of {number(anchor.reference)}, which hides "
            "differences between them. Compare the area under the curve, or train for less."
        )


def _is_at_ceiling(answer: Answer, cell: Cell) -> bool:
    anchor = answer.anchor(cell.env)
    mean = np.array(cell.mean(answer.column))
    return bool(anchor and anchor.is_ceiling and anchor.normalize(mean) > NEAR_CEILING)


def _collapse(answer: Answer, curves: TrainingCurves, env: str) -> Iterator[str]:
    """Runs that were deterministic half way, gained nothing after, and fell short of the best."""
    cells = answer.by_env[env]
    finals = np.concatenate([cell.finished("eval_return") for cell in cells])
    anchor = answer.anchor(env)
    best = max(finals.max(), anchor.reference) if anchor and anchor.is_ceiling else finals.max()
    noticeable = 0.05 * (anchor.span if anchor else np.abs(finals).max())
    stalled = {}
    for cell in cells:
        certain = curves.of(cell, "deterministic_share")[1]
        returns = curves.of(cell, "episode_return")[1]
        if half := returns.shape[1] // 2:
            is_stalled = (
                (certain[:, half:].mean(axis=1) > COLLAPSED_SHARE)
                & (returns[:, -1] - returns[:, half] < noticeable)
                & (cell.runs["eval_return"].to_numpy() < best - 2 * noticeable)
            )
            stalled[cell] = int(is_stalled.sum())
    if count := sum(stalled.values()):
        most = max(stalled, key=lambda cell: stalled[cell])
        where = f", {stalled[most]} of them at {most.phrase}" if len(cells) > 1 else ""
        yield f"{count} of {len(finals)} runs collapsed (no entropy, no progress){where}."
