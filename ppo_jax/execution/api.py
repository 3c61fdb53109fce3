"""The public functions that train. Each does what the command of its name does."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ppo_jax.execution.runner import Runner
from ppo_jax.results.folder import Folder, PathLike
from ppo_jax.results.load import Results, as_results
from ppo_jax.results.questions import Baseline, Question
from ppo_jax.sweeps.sweep import Sweep
from ppo_jax.sweeps.tuning import search


def run(
    sweep: Sweep,
    out: PathLike | None = None,
    *,
    device: str = "auto",
    shard: str | tuple[int, int] | None = None,
    progress: bool = True,
) -> Results:
    """Train those runs of a sweep that its folder does not hold yet.

    KeyboardInterrupt saves before it propagates, and the same call goes on from there.

    Args:
        sweep: What to train.
        out: The results folder; by default a new one under `runs`.
        device: `"auto"`, `"cpu"` or `"gpu"`.
        shard: `(2, 8)` or `"2/8"` trains the third of eight shares, and leaves the rest to others.
        progress: Whether to show progress.

    Returns:
        All that the folder holds.
    """
    return Runner(device, shard, progress).run(sweep, out).results


def resume(
    out: PathLike,
    *,
    device: str = "auto",
    shard: str | tuple[int, int] | None = None,
    progress: bool = True,
) -> Results:
    """Finish every sweep and search that was started in a folder.

    It takes the options of `run`, and likewise returns all that the folder `out` holds.
    """
    runner, folder = Runner(device, shard, progress), Folder.at(out)
    runner.finish_searches(folder)
    return runner.resume(folder).results


def evaluate_folder(
    folder: Results | PathLike,
    grid: Mapping[str, Any] | None = None,
    out: PathLike | None = None,
    *,
    device: str = "auto",
    progress: bool = True,
) -> Results:
    """Score a folder's policies again, with no training. `device` and `progress` are as for `run`.

    Args:
        folder: The results that hold the policies.
        grid: Values of `env.NAME`, `wrapper`, `eval_episodes` and `at_step`, which are crossed.
            Values of any other column of the runs choose among the policies.
        out: The folder for the new scores; by default a new one under `runs`.

    Returns:
        Results like those of a sweep, but without curves.
    """
    path = folder.path if isinstance(folder, Results) else folder
    return Runner(device, progress=progress).evaluate(path, grid or {}, out).results


def confirm(
    results: Results | PathLike,
    seeds: int | None = None,
    *,
    baseline: Baseline = None,
    column: str | None = None,
    margin: float | None = None,
    lower_is_better: bool | None = None,
    device: str = "auto",
    progress: bool = True,
) -> Results:
    """Train each environment's baseline and its best other setting on fresh seeds.

    The arguments from `baseline` to `lower_is_better` are as for `verdicts`, and the last two as
    for `run`.

    Args:
        results: The sweep's results or its folder.
        seeds: How many; by default as many as the sweep had, and at least 10.

    Returns:
        The fresh runs alone. The sweep's report gives their verdict.
    """
    question = Question.read(baseline, column, margin, lower_is_better)
    return Runner(device, progress=progress).confirm(as_results(results), question, seeds)


def tune(
    sweep: Sweep,
    out: PathLike | None = None,
    *,
    for_each: str | None = None,
    trials: int | None = None,
    searches: int | None = None,
    fresh_seeds: int | None = None,
    batch: int = 16,
    early_stop: bool = True,
    device: str = "auto",
    progress: bool = True,
) -> Any:
    """Search the ranges and lists of a sweep's grid for its best settings.

    Without `for_each` it needs the `tune` extra. `device` and `progress` are as for `run`.

    Args:
        sweep: Its `seeds` are those of each trial, and its `column` is the score.
        out: The results folder. The same call with the same folder resumes the search.
        for_each: An axis, or `"variant"`. Each of its values is tuned alike, and then compared.
        trials: How many settings a search tries; by default 64, or 16 with `for_each`.
        searches: With `for_each`, how many searches each value gets; by default 8.
        fresh_seeds: How many seeds score the winner; by default 16. With `for_each`, how many
            score each value; by default four for each search.
        batch: Without `for_each`, how many trials train together.
        early_stop: Without `for_each`, whether only the best third of each batch goes on after its
            first seeds.

    Returns:
        A `Winner`, with its experiment `file` and a `summary` of its score on the fresh seeds.
        With `for_each`, the `Results`, whose `verdicts` have one row for each value.
    """
    given = {"for_each": for_each, "trials": trials, "searches": searches}
    given |= {"fresh_seeds": fresh_seeds}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    sweep, runner = replace(sweep, **options), Runner(device, progress=progress)
    if sweep.for_each:
        return runner.run(sweep, out).results
    return search(sweep, out, runner.train, batch, early_stop)
