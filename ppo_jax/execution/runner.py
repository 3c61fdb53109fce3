"""Runs and resumes sweeps."""

import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path

from ppo_jax.errors import InputError, RunError
from ppo_jax.execution.cache import compilation_cache
from ppo_jax.execution.devices import check_device_name, wants_gpus
from ppo_jax.execution.job import Job
from ppo_jax.execution.progress import Meter
from ppo_jax.execution.trainer import Chunk
from ppo_jax.execution.workers import Workers
from ppo_jax.results.activity import Heartbeat
from ppo_jax.results.derived import write_derived_files
from ppo_jax.results.folder import Folder, PathLike
from ppo_jax.results.load import Results
from ppo_jax.sweeps.planning import plan_sweep
from ppo_jax.sweeps.rounds import next_rounds
from ppo_jax.sweeps.shards import Shard
from ppo_jax.sweeps.sweep import Sweep
from ppo_jax.sweeps.tuning import finish_searches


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
    return in_rounds(job_for_sweep(sweep, out, device, shard), partial(execute, progress=progress))


def resume(
    out: PathLike,
    *,
    device: str = "auto",
    shard: str | tuple[int, int] | None = None,
    progress: bool = True,
) -> Results:
    """Finish every sweep and search that was started in a folder.

    Args:
        out: The results folder.
        device: As for `run`.
        shard: As for `run`.
        progress: As for `run`.

    Returns:
        All that the folder holds.
    """
    train = partial(execute, progress=progress)
    if shard is None:
        folder = Folder(Path(out).expanduser())
        finish_searches(folder, lambda own, plan: train(Job(own, [plan], device, Shard())))
    return in_rounds(job_for_folder(out, device, shard), train)


def in_rounds(job: Job, train: Callable[[Job], Results]) -> Results:
    """Train the job, and under automatic seeds each round that follows from it."""
    while following := next_rounds(results := train(job), job.plans):
        job = Job(job.folder, following, job.device, job.shard)
    return results


def job_for_sweep(
    sweep: Sweep,
    out: PathLike | None,
    device: str,
    shard: str | tuple[int, int] | None,
    dry_run: bool = False,
) -> Job:
    """A dry run is laid out for the CPU, since asking about a GPU would claim it."""
    share = read_shard(shard, out, device)
    folder, plan = plan_sweep(sweep, out)
    return Job(folder, [plan], "cpu" if dry_run else device, share)


def read_shard(shard: str | tuple[int, int] | None, out: PathLike | None, device: str) -> Shard:
    check_device_name(device)
    if shard is not None and out is None:
        raise InputError("Shards need --out, so that all of them write to one folder.")
    return Shard.read(shard, wants_gpus(device))


def job_for_folder(
    out: PathLike, device: str, shard: str | tuple[int, int] | None, plan_id: str | None = None
) -> Job:
    folder = Folder(Path(out).expanduser())
    plans = [plan for plan in folder.plans() if plan_id in (None, plan.id)]
    if not plans:
        raise InputError(f"{folder.path} has no plan {plan_id}.")
    return Job(folder, plans, device, Shard.read(shard, wants_gpus(device)))


def execute(
    job: Job,
    progress: bool = True,
    stop: threading.Event | None = None,
    listeners: Sequence[Callable[[Chunk], None]] = (),
) -> Results:
    """Train the job. Setting `stop` makes it save and return early."""
    folder = job.folder
    for text in job.warnings():
        warnings.warn(text, stacklevel=3)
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
                heartbeat.beat(runs)

            Workers(job, stop or threading.Event(), listen).run(tick)
    except BaseException:
        with suppress(RunError):  # the first error is the one to tell
            write_derived_files(folder)
        raise
    finally:
        heartbeat.end()
    return write_derived_files(folder)
