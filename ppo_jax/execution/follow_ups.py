"""What builds on sweeps: confirming a winner, searching settings, and scoring stored policies."""

from collections.abc import Mapping
from typing import Any

from ppo_jax.execution.devices import check_device_name
from ppo_jax.execution.job import Job
from ppo_jax.execution.runner import execute
from ppo_jax.results.folder import Folder, PathLike
from ppo_jax.results.load import Results
from ppo_jax.results.plans import Plan
from ppo_jax.statistics.analysis import Analysis
from ppo_jax.statistics.baselines import Given
from ppo_jax.statistics.finalists import finalists
from ppo_jax.sweeps.confirmation import plan_confirmation
from ppo_jax.sweeps.evaluation import plan_evaluation
from ppo_jax.sweeps.shards import Shard
from ppo_jax.sweeps.sweep import Sweep
from ppo_jax.sweeps.tuning import Search, Winner


def evaluate_folder(
    folder: Results | PathLike,
    grid: Mapping[str, Any] | None = None,
    out: PathLike | None = None,
    *,
    device: str = "auto",
    progress: bool = True,
) -> Results:
    """Score a folder's policies again, with no training.

    Args:
        folder: The results that hold the policies.
        grid: Values of `env.NAME`, `wrapper`, `eval_episodes` and `at_step`, which are crossed.
            Values of any other column of the runs choose among the policies.
        out: The folder for the new scores; by default a new one under `runs`.
        device: `"auto"`, `"cpu"` or `"gpu"`.
        progress: Whether to show progress.

    Returns:
        Results like those of a sweep, but without curves.
    """
    path = folder.path if isinstance(folder, Results) else folder
    return _train(*plan_evaluation(path, grid or {}, out), device, progress)


def confirm(
    results: Results | PathLike,
    seeds: int | None = None,
    *,
    baseline: Given = None,
    column: str | None = None,
    lower_is_better: bool | None = None,
    device: str = "auto",
    progress: bool = True,
) -> Results:
    """Train each environment's baseline and its best other setting on fresh seeds.

    Args:
        results: The sweep's results or its folder.
        seeds: How many; by default as many as the sweep had, and at least 10.
        baseline: As for `verdicts`.
        column: As for `verdicts`.
        lower_is_better: As for `verdicts`.
        device: `"auto"`, `"cpu"` or `"gpu"`.
        progress: Whether to show progress.

    Returns:
        The fresh runs alone. The sweep's report gives their verdict.
    """
    results = results if isinstance(results, Results) else Results(results)
    analysis = Analysis(results, baseline, column, None, lower_is_better)
    planned = plan_confirmation(results, finalists(analysis), seeds, analysis.question)
    return _train(*planned, device, progress)


def tune(
    sweep: Sweep,
    out: PathLike | None = None,
    *,
    trials: int = 64,
    batch: int = 16,
    fresh_seeds: int = 16,
    early_stop: bool = True,
    device: str = "auto",
    progress: bool = True,
) -> Winner:
    """Search the ranges and lists of a sweep's grid for its best settings. Needs the `tune` extra.

    Args:
        sweep: Its `seeds` are those of each trial, and its `column` is the score.
        out: The results folder. The same call with the same folder resumes the search.
        trials: How many settings to try.
        batch: How many train together.
        fresh_seeds: How many seeds score the winner.
        early_stop: Whether only the best third of each batch goes on after its first seeds.
        device: `"auto"`, `"cpu"` or `"gpu"`.
        progress: Whether to show progress.

    Returns:
        The winner's experiment `file`, and a `summary` of its score on the fresh seeds.
    """
    check_device_name(device)
    search = Search(sweep, out, lambda folder, plan: _train(folder, plan, device, progress))
    return search.run(trials, batch, fresh_seeds, early_stop)


def _train(folder: Folder, plan: Plan, device: str, progress: bool) -> Results:
    return execute(Job(folder, [plan], device, Shard()), progress)
