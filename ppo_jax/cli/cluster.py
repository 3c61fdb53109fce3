"""The commands for a cluster."""

import shlex
from collections import Counter, defaultdict
from datetime import timedelta
from typing import Annotated

from typer import Option

from ppo_jax.cli import options
from ppo_jax.cli.arguments import read_evaluation, read_sweep
from ppo_jax.errors import InputError
from ppo_jax.reporting.terminal import counted, print_table, say, tell

STATES = ["done", "running", "unfinished", "diverged"]


def submit(
    words: options.Words,
    fields: options.OfTheSweep,
    search: options.OfTheSearch,
    out: options.Out = None,
    evaluate: Annotated[
        bool, Option("--evaluate", help="Take a results folder and settings, as `evaluate` does.")
    ] = False,
    tasks: Annotated[int, Option(metavar="N", min=1, help="Tasks of the job array.")] = 1,
    partition: Annotated[str | None, Option(metavar="NAME")] = None,
    gpus: Annotated[str, Option(metavar="[TYPE:]N", help="GPUs for each task.")] = "0",
    cpus: Annotated[int | None, Option(metavar="N", min=1, help="Cores for each task.")] = None,
    time: Annotated[str | None, Option(metavar="H:MM:SS", help="Tasks requeue at this.")] = None,
    account: Annotated[str | None, Option(metavar="NAME")] = None,
    setup: Annotated[
        list[str] | None, Option(metavar="LINE", help="Shell to run first. May be repeated.")
    ] = None,
    sbatch: Annotated[
        list[str] | None, Option(metavar="OPTION", help="As in --sbatch=--mem=8G. May be repeated.")
    ] = None,
    device: options.Device = "auto",
    dry_run: options.DryRun = False,
    report: options.Report = True,
) -> None:
    """Submit a sweep to Slurm as a job array. Submitting again runs what is unfinished."""
    options.load_jax()
    from ppo_jax.execution.devices import check_device_name
    from ppo_jax.slurm.sbatch import SlurmOptions
    from ppo_jax.slurm.submission import Submission
    from ppo_jax.sweeps.evaluation import plan_evaluation
    from ppo_jax.sweeps.planning import plan_sweep
    from ppo_jax.sweeps.rounds import current_round

    check_device_name(device)
    fields |= search
    if evaluate and fields:
        raise InputError(f"--evaluate takes no --{next(iter(fields)).replace('_', '-')}.")
    if evaluate:
        folder, plan = plan_evaluation(*read_evaluation(words), out)
    else:
        folder, plan = plan_sweep(read_sweep(words, **fields), out)
    chosen = SlurmOptions(
        tasks, partition, gpus, cpus, time, account, setup or [], sbatch or [], device, report
    )
    submission = Submission(folder, current_round(folder, plan), chosen)
    path = shlex.quote(str(folder.path))
    if not submission.shards:
        say(f"Nothing to submit: all runs are finished or queued. See: ppo-jax status {path}")
    elif dry_run:
        print(submission.script(), end="")
    else:
        job = submission.submit()
        print(f"Submitted job {job} with {counted(len(submission.shards), 'task')}.")
        print(f"Follow it with: ppo-jax status {path}")


def status(directory: options.Directory) -> None:
    """Count the runs by their state, give the time left, and explain failed Slurm tasks."""
    from ppo_jax.results.activity import running_runs
    from ppo_jax.results.axes import axes_of, configs_of, env_label
    from ppo_jax.results.folder import Folder
    from ppo_jax.results.origins import warnings_about
    from ppo_jax.results.plans import runs_of
    from ppo_jax.results.share_done import steps_done_and_planned
    from ppo_jax.slurm import queue

    folder = Folder(directory)
    folder.check_has_plans()
    plans = folder.history().current_plans
    (running, rate), contents, configs = running_runs(folder), folder.contents(), configs_of(plans)
    axes = axes_of(configs.values())
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for run in runs_of(plans):
        state = contents.status(run)
        is_running = state == "unfinished" and run in running
        counts[env_label(configs[run.config], axes)]["running" if is_running else state] += 1
    rows = [[env, *(str(count[state]) for state in STATES)] for env, count in counts.items()]
    print_table(["Environment", *STATES], rows)
    done, planned = steps_done_and_planned(plans, contents)
    if done < planned:
        left = (
            f" About {timedelta(seconds=round((planned - done) / rate))} is left." if rate else ""
        )
        print(f"{100 * done // planned}% of the planned steps are done.{left}")
    else:
        print("100% of the planned steps are done.")
    total = sum(counts.values(), Counter())
    print(f"{counted(total.total(), 'run')}: {', '.join(f'{total[x]} {x}' for x in STATES)}")
    if folder.searches():
        print("A search has not ended. `ppo-jax resume` goes on with it.")

    try:
        tasks = queue.tasks_with_work_left(folder, plans, contents)
    except queue.NoAnswer as error:
        tasks = []
        tell(f"{error} Its tasks may still be queued or running.")
    if states := Counter(task.state.lower() for task in tasks if task.is_active):
        print(f"Slurm tasks: {', '.join(f'{count} {state}' for state, count in states.items())}")
    for task in (task for task in tasks if not task.is_active):
        tell(f"Task {task.name} did not finish: {task.cause()}\n  Log: {task.log}")
    for text in warnings_about(contents):
        say(f"Warning: {text}")
