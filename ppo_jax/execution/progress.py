"""Shows how training goes: a bar on a terminal, and plain lines anywhere else."""

import sys
import threading
import time
from collections import OrderedDict
from datetime import timedelta
from typing import Self

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from ppo_jax.execution.job import Job
from ppo_jax.execution.trainer import Chunk
from ppo_jax.reporting.terminal import counted, say
from ppo_jax.results.plans import runs_of

LINE_SECONDS = 10


def announce(job: Job, verb: str = "") -> None:
    plan = job.plans[-1]
    verb = verb or ("Training" if plan.configs[0].trains else "Scoring")
    opening = f"Round {plan.round.number + 1} of --seeds auto. " if plan.round else ""
    has_winners = bool(plan.for_each and plan.for_each.has_winners)
    if plan.for_each:
        opening = "The winners on fresh seeds. " if has_winners else "The trials. "
    say(
        f"{opening}{verb} {len(job.runs_to_train):,} of {counted(len(runs_of(job.plans)), 'run')} "
        f"on {job.hardware.name}, into {job.folder.path}"
    )
    presets = dict.fromkeys(env for plan in job.plans for env in plan.envs_with_presets)
    if presets and not (plan.round and plan.round.number) and not has_winners:
        say(f"Using the preset for {', '.join(presets)} (--preset none leaves it out)")


class Meter:
    """Workers call `listen`, and the main thread calls `show`."""

    def __init__(self, job: Job, enabled: bool) -> None:
        self._job, self._total = job, job.steps_left()
        self._is_shown = enabled and self._total > 0
        # Rich takes a notebook for a terminal, and would fill its cells with control codes.
        self._is_live = self._is_shown and sys.stderr.isatty()
        console = Console(force_jupyter=False, force_terminal=self._is_live, stderr=True)
        columns = BarColumn(), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
        self._bar = Progress(*columns, console=console, auto_refresh=False)
        self._task = self._bar.add_task("compiling", total=self._total)
        self._lock = threading.RLock()
        self._steps = self._untimed_steps = 0
        self._started = self._latest = self._printed = time.monotonic()
        self._returns: OrderedDict[str, tuple[str, float]] = OrderedDict()  # of recent blocks

    def __enter__(self) -> Self:
        if self._is_live:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._steps:
            self.show(force=True)
        if self._is_live:
            self._bar.stop()

    def listen(self, chunk: Chunk) -> None:
        steps = (chunk.updates - chunk.first_update) * chunk.rollout_steps * len(chunk.block.runs)
        point = chunk.log.point_of(chunk.updates - 1)
        recent = chunk.log.curves(max(point - 4, 0), point + 1)
        returns = recent[..., chunk.log.columns.index("episode_return")]
        with self._lock:
            self._latest = time.monotonic()
            if not self._steps:  # the clock starts after compilation
                self._started, self._untimed_steps = self._latest, steps
            self._steps += steps
            if np.isfinite(returns).any():
                env = self._job.configs[chunk.block.runs[0].config].env
                self._returns[chunk.block.id] = env, float(np.nanmean(returns))
                self._returns.move_to_end(chunk.block.id)
                if len(self._returns) > len(self._job.hardware.workers):
                    self._returns.popitem(last=False)

    def show(self, force: bool = False) -> None:
        with self._lock:
            text = self._describe()
        if self._is_live:
            self._bar.update(self._task, completed=self._steps, description=text, refresh=True)
        elif self._is_shown and (force or time.monotonic() - self._printed > LINE_SECONDS):
            self._printed = time.monotonic()
            say(f"{self._steps / self._total:4.0%}  {text}")

    @property
    def rate(self) -> float:
        """Steps a second, or 0 until that is known."""
        with self._lock:
            steps = self._steps - self._untimed_steps
            return steps / (self._latest - self._started) if steps else 0.0

    def _describe(self) -> str:
        if not (rate := self.rate):
            return "training" if self._steps else "compiling"
        left = timedelta(seconds=round(max(self._total - self._steps, 0) / rate))
        text = f"{rate:,.0f} steps/s  {left} left"
        if self._returns:
            env = next(reversed(self._returns.values()))[0]
            mean = np.mean([value for name, value in self._returns.values() if name == env])
            text += f"  return {mean:.4g} ({env})"
        return text
