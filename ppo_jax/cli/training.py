"""The commands that train."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ppo_jax.cli import options
from ppo_jax.cli.arguments import read_evaluation, read_sweep
from ppo_jax.cli.session import conclude, reporting, training
from ppo_jax.errors import InputError
from ppo_jax.reporting.terminal import announce_report, tell

if TYPE_CHECKING:
    from ppo_jax.sweeps.tuning import Winner


def run(
    words: options.Words,
    fields: options.OfTheSweep,
    out: options.Out = None,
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
    sweep = read_sweep(words, **fields)
    if debug:
        options.load_jax("cpu" if dry_run else device)
        from ppo_jax.execution import debugging

        debugging.debug(sweep, out)
    elif dry_run:
        options.load_jax()
        from ppo_jax.cli.dry_run import describe
        from ppo_jax.execution.runner import Runner

        describe(Runner(device, shard).dry_run(sweep, out))
    else:
        with (
            reporting(report) as reporter,
            training(device, shard=shard, tensorboard=tensorboard, wandb=wandb) as runner,
        ):
            conclude(runner.run(sweep, out), reporter)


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
    with (
        reporting(report) as reporter,
        training(device, requeue, shard=shard, tensorboard=tensorboard, wandb=wandb) as runner,
    ):
        from ppo_jax.results.folder import Folder
        from ppo_jax.results.load import Results
        from ppo_jax.results.plans import runs_of

        folder = Folder.at(directory)
        winners = [] if plan else runner.finish_searches(folder)
        for winner in winners:
            _print_winner(winner)
        if not (winners and Results(folder.path).has_finished(runs_of(folder.plans()))):
            conclude(runner.resume(folder, plan), reporter, in_slurm=requeue)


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
    with reporting(report) as reporter, training(device, shard=shard) as runner:
        conclude(runner.evaluate(directory, grid, out), reporter)


def confirm(
    directory: options.Directory,
    seeds: Annotated[str | None, Option(metavar="N", help="[default: as the sweep, or 10]")] = None,
    *,
    question: options.OfTheQuestion,
    device: options.Device = "auto",
    report: options.Report = True,
) -> None:
    """Train the best setting and the baseline on fresh seeds."""
    with reporting(report) as reporter, training(device) as runner:
        from ppo_jax.reporting.wording import confirmations
        from ppo_jax.results.load import Results
        from ppo_jax.statistics.analysis import Analysis

        fresh = runner.confirm(results := Results(directory), question, seeds)
        if reporter:
            reporter.begin(results.path, question)
        analysis, table = Analysis(results, question), fresh.path / "runs.csv"
        to_do = f"For the verdict, add {analysis.column} to {table} and repeat this command."
        tell(*confirmations(analysis) or [to_do])
        if reporter:
            announce_report(*reporter.wait())


def tune(
    words: options.Words,
    fields: options.OfTheSweep,
    search: options.OfTheSearch,
    batch: Annotated[int, Option(metavar="N", min=1, help="Trials in each sweep.")] = 16,
    early_stop: Annotated[
        bool, Option(help="After a quarter of the seeds, go on with the best third of the trials.")
    ] = True,
    out: options.Out = None,
    device: options.Device = "auto",
    shard: options.Shard = None,
    dry_run: options.DryRun = False,
    report: options.Report = True,
) -> None:
    """Search ranges such as 'learning_rate=log(1e-4,1e-2)', and choices, for the best settings.

    Each trial gets four seeds, or one with --for-each. --for-each trains all trials at once, and so
    has no use for --batch or --early-stop.
    """
    if "samples" in fields:
        raise InputError("tune takes --trials in place of --samples.")
    if read_sweep(words, **fields, **search).for_each:
        return run(words, fields | search, out, device, shard, dry_run, report)
    if shard or dry_run:
        raise InputError("Without --for-each, tune takes neither --shard nor --dry-run.")
    with training(device) as runner:
        from ppo_jax.sweeps import tuning

        sweep = read_sweep(words, 4, **fields, **search)
        winner = tuning.search(sweep, out, runner.train, batch, early_stop)
    _print_winner(winner)


def _print_winner(winner: Winner) -> None:
    print(winner.summary, f"Settings: {winner.file}", sep="\n")
