"""The way of a sweep, for the command line and Python alike: plan it, train it, and go on."""

import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ppo_jax.errors import InputError, RunError
from ppo_jax.execution.cache import compilation_cache
from ppo_jax.execution.devices import check_device_name, wants_gpus
from ppo_jax.execution.job import Job, make_job
from ppo_jax.execution.live import live_tracking
from ppo_jax.execution.progress import Meter, announce
from ppo_jax.execution.trainer import Chunk
from ppo_jax.execution.workers import Workers
from ppo_jax.results.activity import Heartbeat
from ppo_jax.results.derived import write_derived_files
from ppo_jax.results.folder import Folder, PathLike
from ppo_jax.results.load import Results
from ppo_jax.results.origins import version_warnings
from ppo_jax.results.plans import Plan, runs_of
from ppo_jax.results.questions import Question
from ppo_jax.statistics.analysis import Analysis
from ppo_jax.statistics.finalists import finalists
from ppo_jax.sweeps.confirmation import plan_confirmation
from ppo_jax.sweeps.evaluation import plan_evaluation
from ppo_jax.sweeps.planning import plan_sweep
from ppo_jax.sweeps.rounds import next_rounds
from ppo_jax.sweeps.shards import Shard
from ppo_jax.sweeps.sweep import Sweep
from ppo_jax.sweeps.tuning import Winner, finish_searches


class Interrupted(Exception):
    """Training stopped because it was asked to, and has saved."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder


class Trained(NamedTuple):
    results: Results
    plans: Sequence[Plan]  # that were asked for

    @property
    def is_complete(self) -> bool:
        """Otherwise other shards, or later rounds, have runs to train."""
        has_finished = self.results.has_finished(runs_of(self.plans))
        return has_finished and not next_rounds(self.results, self.plans)


@dataclass
class Runner:
    """How this process trains. Each method is one thing that a user can ask for."""

    device: str = "auto"
    shard: str | tuple[int, int] | None = None
    progress: bool = True
    tensorboard: bool = False
    wandb: str | None = None  # the project
    stop: threading.Event = field(default_factory=threading.Event)
    is_own_process: bool = False  # as in Job
    trains_later_rounds: bool = True  # a Slurm task submits them instead

    def __post_init__(self) -> None:
        check_device_name(self.device)
        self._share = Shard.read(self.shard, wants_gpus(self.device))

    def run(self, sweep: Sweep, out: PathLike | None) -> Trained:
        self._check_out(out)
        return self._train_rounds(*plan_sweep(sweep, out))

    def dry_run(self, sweep: Sweep, out: PathLike | None) -> Job:
        """It is laid out for the CPU, since asking about a GPU would claim it."""
        self._check_out(out)
        folder, plan = plan_sweep(sweep, out)
        return make_job(folder, [plan], "cpu", self._share)

    def evaluate(self, source: PathLike, grid: Mapping[str, Any], out: PathLike | None) -> Trained:
        self._check_out(out)
        return self._train_rounds(*plan_evaluation(source, grid, out))

    def confirm(self, results: Results, question: Question, seeds: Any) -> Results:
        analysis = Analysis(results, question)
        return self.train(
            *plan_confirmation(results, finalists(analysis), seeds, analysis.question)
        )

    def finish_searches(self, folder: Folder) -> list[Winner]:
        """A shard leaves them alone, since each batch of trials depends on all before it."""
        return [] if self.shard else finish_searches(folder, self.train)

    def resume(self, folder: Folder, plan_id: str | None = None) -> Trained:
        folder.check_has_plans()
        history = folder.history()
        plans = [x for x in history.plans if x.id == plan_id] if plan_id else history.current_plans
        if not plans:
            raise InputError(f"{folder.path} has no plan {plan_id}.")
        return self._train_rounds(folder, *plans)

    def train(self, folder: Folder, *plans: Plan) -> Results:
        job = make_job(folder, plans, self.device, self._share, self.is_own_process)
        with live_tracking(job, self.tensorboard, self.wandb) as listeners:
            if self.progress:
                announce(job)
            results = execute(job, self.progress, self.stop, listeners)
        if self.stop.is_set() and not results.has_finished(job.runs_to_train):
            raise Interrupted(folder)
        return results

    def _train_rounds(self, folder: Folder, *asked: Plan) -> Trained:
        """Train the plans, and under automatic seeds each round that follows from them."""
        results, plans = self.train(folder, *asked), list(asked)
        while self.trains_later_rounds and (plans := next_rounds(results, plans)):
            results = self.train(folder, *plans)
        return Trained(results, asked)

    def _check_out(self, out: PathLike | None) -> None:
        if self.shard is not None and out is None:
            raise InputError("Shards need --out, so that all of them write to one folder.")


def execute(
    job: Job,
    progress: bool = True,
    stop: threading.Event | None = None,
    listeners: Sequence[Callable[[Chunk], None]] = (),
) -> Results:
    """Train the job. Setting `stop` makes it save and return early."""
    folder = job.folder
    damage = [f"{text} It is set aside and made again." for text in job.contents.damage.values()]
    for text in damage + version_warnings(job.contents, job.origins.values()):
        warnings.warn(text, skip_file_prefixes=(str(Path(__file__).parent),))
    folder.add_plans(job.plans)
    folder.tidy(job.contents.damage)
    if job.new_blocks:
        folder.add_layout(job.new_blocks, job.hardware.name, "planned")
    if not (folder.path / "manifest.json").exists():
        write_derived_files(folder)

    heartbeat = Heartbeat(folder)
    runs = job.runs_to_train
    try:
        with (
            nullcontext() if job.keeps_executables else compilation_cache(),
            Meter(job, progress) as meter,
        ):

            def listen(chunk: Chunk) -> None:
                for listener in (meter.listen, *listeners):
                    listener(chunk)

            def tick() -> None:
                meter.show()
                heartbeat.beat(runs, meter.rate)

            Workers(job, stop or threading.Event(), listen).run(tick)
    except BaseException:
        with suppress(RunError):  # the first error is the one to tell
            write_derived_files(folder)
        raise
    finally:
        heartbeat.end()
    return write_derived_files(folder)
