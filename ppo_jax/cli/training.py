"""The commands that train."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ppo_jax.cli import options
from ppo_jax.cli.arguments import read_evaluation, read_sweep
from ppo_jax.cli.command import Command, describe
from ppo_jax.cli.terminal import tell

if TYPE_CHECKING:
    from ppo_jax.sweeps.tuning import Winner


def run(
    words: options.Words,
    seeds: options.Seeds = None,
    max_seeds: options.MaxSeeds = None,
    first_seed: options.FirstSeed = None,
    out: options.Out = None,
    preset: options.Preset = None,
    samples: options.Samples = None,
    baseline: options.Baseline = None,
    column: options.Column = None,
    margin: options.Margin = None,
    lower_is_better: options.LowerIsBetter = None,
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
    sweep = read_sweep(
        words,
        seeds=seeds,
        max_seeds=max_seeds,
        first_seed=first_seed,
        preset=preset,
        samples=samples,
        baseline=baseline,
        column=column,
        margin=margin,
        lower_is_better=lower_is_better,
    )
    if debug or dry_run:
        options.load_jax("cpu" if dry_run else device)
        from ppo_jax.execution import debugging, runner

        if debug:
            debugging.debug(sweep, out)
        else:
            describe(runner.job_for_sweep(sweep, out, device, shard, dry_run))
        return
    with Command(device, report, tensorboard, wandb) as command:
        from ppo_jax.execution.runner import job_for_sweep

        command.train_and_conclude(job_for_sweep(sweep, out, device, shard))


def resume(
    directory: options.Directory,
    device: options.Device = "auto",
    shard: options.Shard = None,
    report: options.Report = True,
    tensorboard: options.TensorBoard = False,
    wandb: options.WandB = None,
    plan: Annotated[str | None, Option(metavar="ID", help="This plan alone.")] = None,
    requeue: Annotated[
        bool,
        Option("--requeue", help="As a Slurm task: requeue on SIGUSR1, and submit later rounds."),
    ] = False,
) -> None:
    """Train whatever is unfinished in a folder."""
    with Command(device, report, tensorboard, wandb, in_slurm=requeue) as command:
        from ppo_jax.execution.runner import job_for_folder
        from ppo_jax.sweeps.tuning import finish_searches

        job = job_for_folder(directory, device, shard, plan)
        if shard or plan or not job.folder.searches():
            return command.train_and_conclude(job)
        for winner in finish_searches(job.folder, command.train_plan):
            _print_winner(winner)
        if (job := job_for_folder(directory, device, None)).runs_to_train:
            command.train_and_conclude(job)


def evaluate(
    words: Annotated[
        list[str],
        Argument(
            metavar="DIR [name=value[,value]]...",
            help="A results folder; then values of env.NAME, wrapper, eval_episodes or at_step. "
            "Any other column of runs.csv chooses among the policies.",
        ),
    ],
    out: options.Out = None,
    device: options.Device = "auto",
    shard: options.Shard = None,
    report: options.Report = True,
) -> None:
    """Score a folder's policies under other settings of the environment, with no training."""
    directory, grid = read_evaluation(words)
    with Command(device, report) as command:
        from ppo_jax.execution.job import Job
        from ppo_jax.execution.runner import read_shard
        from ppo_jax.sweeps.evaluation import plan_evaluation

        share = read_shard(shard, out, device)
        folder, plan = plan_evaluation(directory, grid, out)
        command.train_and_conclude(Job(folder, [plan], device, share))


def confirm(
    directory: options.Directory,
    seeds: Annotated[str | None, Option(metavar="N", help="[default: as the sweep, or 10]")] = None,
    baseline: options.Baseline = None,
    column: options.Column = None,
    lower_is_better: options.LowerIsBetter = None,
    device: options.Device = "auto",
    report: options.Report = True,
) -> None:
    """Train the best setting and the baseline on fresh seeds."""
    judging = options.given(baseline=baseline, column=column, lower_is_better=lower_is_better)
    with Command(device, report) as command:
        from ppo_jax.reporting.wording import confirmations
        from ppo_jax.results.load import Results
        from ppo_jax.statistics.analysis import Analysis
        from ppo_jax.statistics.finalists import finalists
        from ppo_jax.sweeps.confirmation import plan_confirmation

        asked = Analysis(results := Results(directory), **judging)
        planned = plan_confirmation(results, finalists(asked), seeds, asked.question)
        fresh = command.train_plan(*planned)
        command.begin_report(results, judging)
        to_do = f"Add {asked.column} to {fresh.path / 'runs.csv'}, and repeat this for the verdict."
        tell(*confirmations(Analysis(results, **judging)) or [to_do])
        command.end_report()


def tune(
    words: options.Words,
    trials: Annotated[int, Option(metavar="N", min=1, help="Settings to try.")] = 64,
    seeds: Annotated[str | None, Option(metavar="N", help="For each trial.  [default: 4]")] = None,
    batch: Annotated[int, Option(metavar="N", min=1, help="Trials in each sweep.")] = 16,
    fresh_seeds: Annotated[int, Option(metavar="N", min=1, help="To score the winner.")] = 16,
    early_stop: Annotated[
        bool, Option(help="After a quarter of the seeds, go on with the best third of the trials.")
    ] = True,
    out: options.Out = None,
    preset: options.Preset = None,
    column: options.Column = None,
    lower_is_better: options.LowerIsBetter = None,
    device: options.Device = "auto",
) -> None:
    """Search ranges such as 'learning_rate=log(1e-4,1e-2)', and choices, for the best settings."""
    sweep = read_sweep(
        words, 4, seeds=seeds, preset=preset, column=column, lower_is_better=lower_is_better
    )
    with Command(device) as command:
        from ppo_jax.sweeps.tuning import Search

        winner = Search(sweep, out, command.train_plan).run(trials, batch, fresh_seeds, early_stop)
    _print_winner(winner)


def _print_winner(winner: Winner) -> None:
    print(winner.summary, f"Settings: {winner.file}", sep="\n")
