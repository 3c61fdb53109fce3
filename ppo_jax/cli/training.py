"""The commands that train."""

import shlex
from collections import Counter
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ppo_jax.cli import options
from ppo_jax.cli.arguments import read_sweep
from ppo_jax.cli.reading import conclude, save_report
from ppo_jax.cli.signals import Interruption
from ppo_jax.cli.terminal import counted, print_table, say, tell

if TYPE_CHECKING:
    from ppo_jax.execution.job import Job
    from ppo_jax.results.folder import Folder
    from ppo_jax.results.load import Results
    from ppo_jax.results.plans import Plan


def run(
    words: options.Words,
    seeds: options.Seeds = None,
    first_seed: options.FirstSeed = None,
    out: options.Out = None,
    preset: options.Preset = None,
    samples: options.Samples = None,
    device: options.Device = "auto",
    shard: options.Shard = None,
    dry_run: options.DryRun = False,
    report: options.Report = True,
    tensorboard: options.TensorBoard = False,
    wandb: options.WandB = None,
    debug: Annotated[
        bool, Option("--debug", help="Train the first run alone, with no jit, and write nothing.")
    ] = False,
) -> None:
    """Train a sweep. The same command resumes it, and a larger one extends it."""
    sweep = read_sweep(words, seeds=seeds, first_seed=first_seed, preset=preset, samples=samples)
    options.keep_off_gpus("cpu" if dry_run else device)
    if debug:
        from ppo_jax.execution import debugging

        debugging.debug(sweep, out)
        return
    interruption = Interruption()
    from ppo_jax.execution.runner import job_for_sweep

    job = job_for_sweep(sweep, out, device, shard, dry_run)
    if dry_run:
        return _describe(job)
    _end(_train(job, interruption, tensorboard, wandb), job, report)


def resume(
    directory: options.Directory,
    device: options.Device = "auto",
    shard: options.Shard = None,
    report: options.Report = True,
    tensorboard: options.TensorBoard = False,
    wandb: options.WandB = None,
    plan: Annotated[str | None, Option(metavar="ID", help="This plan alone.")] = None,
    requeue: Annotated[
        bool, Option("--requeue", help="On SIGUSR1, put this Slurm task back in the queue.")
    ] = False,
) -> None:
    """Train whatever is unfinished in a folder."""
    interruption = Interruption()
    options.keep_off_gpus(device)
    from ppo_jax.execution.runner import job_for_folder

    job = job_for_folder(directory, device, shard, plan)
    _end(_train(job, interruption, tensorboard, wandb, requeue), job, report)


def confirm(
    directory: options.Directory,
    seeds: Annotated[str | None, Option(metavar="N", help="[default: as the sweep, or 10]")] = None,
    baseline: options.Baseline = None,
    column: options.Column = "eval_return",
    lower_is_better: options.LowerIsBetter = None,
    device: options.Device = "auto",
    report: options.Report = True,
) -> None:
    """Train the best setting and the baseline on fresh seeds."""
    interruption = Interruption()
    options.keep_off_gpus(device)
    from ppo_jax.reporting.wording import confirmations
    from ppo_jax.results.load import Results
    from ppo_jax.statistics.analysis import Analysis
    from ppo_jax.sweeps.confirmation import plan_confirmation

    analysis = Analysis(Results(directory), baseline, column, None, lower_is_better)
    _train_plan(
        *plan_confirmation(analysis.results, analysis.finalists(), seeds), device, interruption
    )
    analysis = Analysis(Results(directory), baseline, column, None, lower_is_better)
    tell(*confirmations(analysis))
    if report:
        save_report(analysis)


def tune(
    words: options.Words,
    trials: Annotated[int, Option(metavar="N", min=1, help="Settings to try.")] = 64,
    seeds: Annotated[str | None, Option(metavar="N", help="For each trial.  [default: 4]")] = None,
    batch: Annotated[int, Option(metavar="N", min=1, help="Trials in each sweep.")] = 16,
    fresh_seeds: Annotated[int, Option(metavar="N", min=1, help="To score the winner.")] = 16,
    out: options.Out = None,
    preset: options.Preset = None,
    column: options.Column = "eval_return",
    lower_is_better: options.LowerIsBetter = None,
    device: options.Device = "auto",
) -> None:
    """Search ranges such as 'learning_rate=log(1e-4,1e-2)', and choices, for the best settings."""
    interruption = Interruption()
    sweep = read_sweep(words, default_seeds=4, seeds=seeds, preset=preset)
    options.keep_off_gpus(device)
    from ppo_jax.statistics.groups import Score
    from ppo_jax.sweeps.tuning import Search

    train = partial(_train_plan, device=device, interruption=interruption)
    search = Search(sweep, out, Score(column, lower_is_better), train)
    winner = search.run(trials, batch, fresh_seeds)
    print(winner.summary, f"Settings: {winner.file}", sep="\n")


def _train_plan(
    folder: "Folder", plan: "Plan", device: str, interruption: Interruption
) -> "Results":
    from ppo_jax.execution.job import Job
    from ppo_jax.sweeps.shards import Shard

    return _train(Job(folder, [plan], device, Shard()), interruption)


def _train(
    job: "Job",
    interruption: Interruption,
    tensorboard: bool = False,
    wandb: str | None = None,
    requeue: bool = False,
) -> "Results":
    from ppo_jax.execution.live import live_tracking
    from ppo_jax.execution.runner import execute
    from ppo_jax.slurm import queue

    with live_tracking(job, tensorboard, wandb) as listeners:
        _announce(job)
        results = execute(job, stop=interruption.event, listeners=listeners)
    if interruption.number and not results.has_finished(job.runs_to_train):
        say(f"Stopped and saved. To go on: ppo-jax resume {shlex.quote(str(job.folder.path))}")
        if requeue and interruption.is_warning:
            queue.requeue_this_task()
        interruption.exit()
    return results


def _end(results: "Results", job: "Job", report: bool) -> None:
    from ppo_jax.statistics.analysis import Analysis

    if results.has_finished(job.runs):
        conclude(Analysis(results), report)
    else:
        say(f"This shard is done. For the rest: ppo-jax status {shlex.quote(str(results.path))}")


def _announce(job: "Job", verb: str = "Training") -> None:
    say(
        f"{verb} {len(job.runs_to_train):,} of {counted(len(job.runs), 'run')} "
        f"on {job.hardware.name}, into {job.folder.path}"
    )
    presets = dict.fromkeys(env for plan in job.plans for env in plan.envs_with_presets)
    if presets:
        say(f"Using the preset for {', '.join(presets)} (--preset none leaves it out)")


def _describe(job: "Job") -> None:
    from ppo_jax.config.memory import estimate_bytes

    _announce(job, "Would train")
    shapes = Counter(
        (job.configs[run.config].env, job.ppo(run.config).total_steps, block.width, size)
        for block in job.blocks
        for size in [estimate_bytes(job.ppo(block.runs[0].config))]
        for run in block.runs
    )
    rows = [
        [env, f"{runs:,}", f"{steps:,}", str(width), f"{size / 2**20:,.1f} MiB"]
        for (env, steps, width, size), runs in shapes.items()
    ]
    print_table(["Environment", "Runs", "Steps a run", "Runs a CPU block", "Memory a run"], rows)
    programs = len(job.first_block_of_each_program())
    print(
        f"{counted(len(job.runs_to_train), 'run')}, {counted(programs, 'compilation')}, "
        f"{counted(job.steps_left(), 'step')}. This was a dry run: nothing was written."
    )
