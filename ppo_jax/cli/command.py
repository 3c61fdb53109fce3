"""What the commands that train share: signals, progress, and the verdicts at the end."""

import shlex
import sys
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from ppo_jax.cli import options
from ppo_jax.cli.reading import announce_report
from ppo_jax.cli.signals import Interruption
from ppo_jax.cli.terminal import counted, print_analysis, print_table, say
from ppo_jax.reporting.helper import Helper

if TYPE_CHECKING:
    from ppo_jax.execution.job import Job
    from ppo_jax.results.folder import Folder
    from ppo_jax.results.load import Results
    from ppo_jax.results.plans import Plan


class Command:
    """One command that trains. Use it in a `with` block, before importing anything large."""

    def __init__(
        self,
        device: str,
        report: bool = False,
        tensorboard: bool = False,
        wandb: str | None = None,
        in_slurm: bool = False,
    ) -> None:
        self._device, self._trackers, self._in_slurm = device, (tensorboard, wandb), in_slurm
        self._interruption = Interruption()
        self._is_own_process = "jax" not in sys.modules  # or a script has called this command
        self._helper = Helper() if report else None

    def __enter__(self) -> Self:
        options.load_jax(self._device)
        return self

    def __exit__(self, *_: object) -> None:
        if self._helper:
            self._helper.end()

    def train_plan(self, folder: Folder, plan: Plan) -> Results:
        from ppo_jax.execution.job import Job
        from ppo_jax.sweeps.shards import Shard

        return self._train(Job(folder, [plan], self._device, Shard()))

    def train_and_conclude(self, job: Job) -> None:
        from ppo_jax.execution.runner import in_rounds
        from ppo_jax.slurm.submission import submit_next_round
        from ppo_jax.sweeps.rounds import next_rounds

        results = self._train(job) if self._in_slurm else in_rounds(job, self._train)
        following, folder = next_rounds(results, job.plans), shlex.quote(str(results.path))
        if results.has_finished(job.runs) and not following:
            self.conclude(results)
        elif following and self._in_slurm:
            if number := submit_next_round(job.folder, job.plans[-1], following[0]):
                say(f"Submitted the next round of seeds as job {number}.")
        else:
            say(f"This shard is done. For the rest: ppo-jax status {folder}")
            if any(plan.round for plan in job.plans) and not self._in_slurm:
                say("With --seeds auto, start all shards again once they have ended.")

    def conclude(self, results: Results) -> None:
        self.begin_report(results, {})
        from ppo_jax.reporting.cautions import about_the_runs
        from ppo_jax.statistics.analysis import Analysis

        print_analysis(analysis := Analysis(results))
        for text in [] if self._helper else about_the_runs(analysis):
            say(f"Note: {text}")
        self.end_report()

    def begin_report(self, results: Results, judging: Mapping[str, Any]) -> None:
        if self._helper:
            self._helper.begin(results.path, judging)

    def end_report(self) -> None:
        if self._helper:
            announce_report(*self._helper.wait())

    def _train(self, job: Job) -> Results:
        from ppo_jax.execution.live import live_tracking
        from ppo_jax.execution.runner import execute
        from ppo_jax.results.folder import Folder
        from ppo_jax.slurm import queue

        job.is_own_process, interruption = self._is_own_process, self._interruption
        with live_tracking(job, *self._trackers) as listeners:
            _announce(job)
            results = execute(job, stop=interruption.event, listeners=listeners)
        if interruption.number and not results.has_finished(job.runs_to_train):
            outer = Folder(job.folder.path.parent)  # a search ends by confirming its winner
            folder = outer if outer.confirmation == job.folder and outer.searches() else job.folder
            say(f"Stopped and saved. To go on: ppo-jax resume {shlex.quote(str(folder.path))}")
            if self._in_slurm and interruption.is_warning:
                queue.requeue_this_task()
            interruption.exit()
        return results


def _announce(job: Job, verb: str = "") -> None:
    plan = job.plans[-1]
    verb = verb or ("Training" if plan.configs[0].trains else "Scoring")
    opening = f"Round {plan.round.number + 1} of --seeds auto. " if plan.round else ""
    say(
        f"{opening}{verb} {len(job.runs_to_train):,} of {counted(len(job.runs), 'run')} "
        f"on {job.hardware.name}, into {job.folder.path}"
    )
    presets = dict.fromkeys(env for plan in job.plans for env in plan.envs_with_presets)
    if presets and not (plan.round and plan.round.number):
        say(f"Using the preset for {', '.join(presets)} (--preset none leaves it out)")


def describe(job: Job) -> None:
    from ppo_jax.config.memory import estimate_bytes, shared_bytes

    _announce(job, "Would train")
    shapes = Counter(
        (job.configs[run.config].env, job.ppo(run.config).total_steps, block.width, size)
        for block in job.blocks
        for ppo in [job.ppo(block.runs[0].config)]
        for size in [estimate_bytes(ppo) + shared_bytes(ppo)]
        for run in block.runs
    )
    rows = [
        [env, f"{runs:,}", f"{steps:,}", str(width), f"{size / 2**20:,.1f} MiB"]
        for (env, steps, width, size), runs in shapes.items()
    ]
    print_table(["Environment", "Runs", "Steps a run", "Runs a CPU block", "Memory a run"], rows)
    if shared := max((shared_bytes(job.ppo(x.runs[0].config)) for x in job.blocks), default=0):
        print(f"That counts up to {shared / 2**20:,.1f} MiB of which a block holds only one copy.")
    if rounds := job.plans[-1].round:
        most = sum(rounds.most_seeds[config.env] for config in job.plans[-1].configs)
        print(f"That is the first round. All rounds together train at most {counted(most, 'run')}.")
    programs = len(job.first_block_of_each_program())
    print(
        f"{counted(len(job.runs_to_train), 'run')}, {counted(programs, 'compilation')}, "
        f"{counted(job.steps_left(), 'step')}. This was a dry run: nothing was written."
    )
