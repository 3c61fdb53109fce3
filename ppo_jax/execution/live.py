"""Feeds TensorBoard and Weights & Biases while a job trains."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial

from ppo_jax.errors import InputError
from ppo_jax.execution.job import Job
from ppo_jax.execution.trainer import Chunk
from ppo_jax.results import trackers
from ppo_jax.results.axes import axes_of


@contextmanager
def live_tracking(
    job: Job, tensorboard: bool, wandb_project: str | None
) -> Iterator[list[Callable[[Chunk], None]]]:
    """The listeners for `execute`."""
    chosen: list[trackers.Tracker] = []
    if tensorboard:
        chosen.append(trackers.TensorBoard(job.folder.path))
    if wandb_project:
        chosen.append(trackers.WandB(job.folder.path, wandb_project))
    if not chosen:
        yield []
        return
    at_once = sum(sorted(len(block.runs) for block in job.blocks)[-len(job.hardware.workers) :])
    if at_once > (most := min(tracker.most_at_once for tracker in chosen)):
        raise InputError(
            f"{at_once} runs would train at once, but live logging can follow only {most} here. "
            "Use `ppo-jax export` afterwards."
        )
    first_plan = [*job.folder.history().plans, *job.plans][0]
    axes, lock = axes_of(job.configs.values()), threading.Lock()

    def send(tracker: trackers.Tracker, chunk: Chunk) -> None:
        first, last = chunk.log.point_of([chunk.first_update, chunk.updates])
        steps = chunk.log.point_ends[first:last] * chunk.rollout_steps
        with lock:
            for run, values in zip(chunk.block.runs, chunk.log.curves(first, last), strict=True):
                series = trackers.Series.of(first_plan, job.configs[run.config], run.seed, axes)
                tracker.add(series, steps, chunk.log.columns, values)
                if chunk.updates == chunk.log.total_updates:
                    tracker.finish(series.id)

    with ExitStack() as stack:
        yield [partial(send, stack.enter_context(closing(tracker))) for tracker in chosen]
