"""What surrounds a command that trains: signals before it, and the verdicts after it."""

import os
import shlex
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from ppo_jax.cli.options import load_jax
from ppo_jax.reporting.process import ReportProcess
from ppo_jax.reporting.terminal import announce_report, print_analysis, say
from ppo_jax.results.questions import Question

if TYPE_CHECKING:
    from ppo_jax.execution.runner import Runner, Trained

# Slurm warns of the time limit with SIGUSR1 in our scripts; other schedulers use SIGUSR2.
WARNINGS = [getattr(signal, name) for name in ("SIGUSR1", "SIGUSR2") if hasattr(signal, name)]


def reporting(report: bool) -> AbstractContextManager[ReportProcess | None]:
    """Enter it before `training`, so that both processes import their libraries at once."""
    return closing(ReportProcess()) if report else nullcontext()


@contextmanager
def training(device: str, in_slurm: bool = False, **options: Any) -> Iterator[Runner]:
    """A Runner with these options, which saves and ends the process on a signal."""
    stop, signals = threading.Event(), []

    def note(number: int, _: object) -> None:
        signals.append(number)
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM, *WARNINGS):
        signal.signal(number, note)
    is_own_process = "jax" not in sys.modules  # otherwise a script has called this command
    load_jax(device)
    from ppo_jax.execution.runner import Interrupted, Runner
    from ppo_jax.results.folder import Folder
    from ppo_jax.slurm.queue import requeue_this_task

    try:
        yield Runner(
            device,
            stop=stop,
            is_own_process=is_own_process,
            trains_later_rounds=not in_slurm,
            **options,
        )
    except Interrupted as stopped:
        outer = Folder(stopped.folder.path.parent)  # a search ends by confirming its winner
        is_of_a_search = outer.confirmation == stopped.folder and outer.searches()
        folder = outer if is_of_a_search else stopped.folder
        say(f"Stopped and saved. To go on: ppo-jax resume {shlex.quote(str(folder.path))}")
        if in_slurm and signals[0] in WARNINGS:
            requeue_this_task()
        sys.stdout.flush()
        os._exit(128 + signals[0])  # a usual exit would wait for a compilation to end


def conclude(trained: Trained, reporter: ReportProcess | None, in_slurm: bool = False) -> None:
    """Give the verdicts, unless other shards or rounds have yet to train."""
    from ppo_jax.slurm.submission import submit_next_round
    from ppo_jax.sweeps.rounds import next_rounds

    results, plans = trained
    if trained.is_complete:
        if reporter:
            reporter.begin(results.path, Question())
        from ppo_jax.reporting.cautions import about_the_runs
        from ppo_jax.statistics.analysis import Analysis

        print_analysis(analysis := Analysis(results))
        if reporter:
            announce_report(*reporter.wait())
        else:
            for text in about_the_runs(analysis):
                say(f"Note: {text}")
    elif in_slurm and (following := next_rounds(results, plans)):
        if number := submit_next_round(results.path, plans[-1], following[0]):
            say(f"Submitted the next round of seeds as job {number}.")
    else:
        say(f"This shard is done. For the rest: ppo-jax status {shlex.quote(str(results.path))}")
        if any(plan.round or plan.for_each for plan in plans) and not in_slurm:
            say("Further runs depend on these, so start all shards again once they have ended.")
