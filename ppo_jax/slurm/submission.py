"""Submits the unfinished shards of a plan as a Slurm job array."""

import re
import time
from dataclasses import asdict
from pathlib import Path

from ppo_jax.errors import InputError, RunError
from ppo_jax.results.blocks import EVERYTHING
from ppo_jax.results.derived import write_derived_files
from ppo_jax.results.files import changing, write_sealed, write_text
from ppo_jax.results.folder import Folder
from ppo_jax.results.plans import Plan
from ppo_jax.slurm import queue, sbatch
from ppo_jax.sweeps.shards import Shard

# What --parsable prints, on a line of its own: the id, and perhaps the cluster.
SUBMITTED = re.compile(r"(?m)^\s*(?:Submitted batch job )?(\d+)(?:(?:;| on cluster )(\S+))?\s*$")


class Submission:
    def __init__(self, folder: Folder, plan: Plan, options: sbatch.SlurmOptions) -> None:
        self.folder, self._plan, self._options = folder, plan, options
        contents = folder.contents(verify=EVERYTHING)
        try:
            tasks = queue.tasks_with_work_left(folder, [plan], contents)
        except queue.NoAnswer as error:
            raise RunError(f"{error} Nothing was submitted; try again later.") from None
        queued = [task.shard for task in tasks if task.is_active]
        asked = Shard(of=min(options.tasks, len(plan.runs)), for_gpus=options.trains_on == "gpu")
        # Under another division, shards would overlap those that are still queued.
        self._division = queued[0] if queued else asked
        left = self._division.all_with_work([plan], contents)
        self.shards = [shard.number for shard in left if shard not in queued]
        if self.shards and self._division.for_gpus != asked.for_gpus:
            raise InputError(
                "Tasks of this sweep are still queued for another kind of device, and CPUs and "
                "GPUs divide the runs differently. Cancel them or let them end, and submit again."
            )

    def script(self) -> str:
        return sbatch.script(
            self._options, self.folder, self._plan.id, self.shards, self._division.of
        )

    def submit(self) -> str:
        """Returns the id of the job."""
        script, directory = self.script(), queue.directory_of(self.folder)
        # SBATCH_ACCOUNT and the like outrank a script's lines, but not the command line.
        arguments = sbatch.arguments(self._options, self.folder, self.shards)
        try:
            queue.call("sbatch", "--test-only", *arguments, stdin=script)
        except RunError as refusal:
            raise InputError(str(refusal)) from None
        self.folder.add_plans([self._plan])
        write_derived_files(self.folder)
        with changing(directory):
            directory.mkdir(exist_ok=True)
        try:
            reply = queue.call("sbatch", "--parsable", *arguments, stdin=script)
            job, cluster = SUBMITTED.findall(reply)[-1]
        except (queue.NoAnswer, IndexError) as error:
            cause = error if isinstance(error, RunError) else f"sbatch gave no job id: {reply!r}."
            raise RunError(
                f"{cause} It may be queued; look with squeue before you submit again."
            ) from None
        record = {"id": job, "cluster": cluster, "plan": self._plan.id, "shards": self.shards}
        record |= {"of": self._division.of, "for_gpus": self._division.for_gpus}
        record |= {"options": asdict(self._options), "submitted": time.time()}
        write_sealed(directory, record)
        write_text(directory / f"{job}.sbatch", script)
        return job


def submit_next_round(path: Path, ended: Plan, following: Plan) -> str | None:
    """As the round before it was submitted. Returns the job's id, unless another task was first."""
    folder = Folder(path)
    record = [x for x in queue.submissions(folder) if x["plan"] == ended.id][-1]
    submission = Submission(folder, following, sbatch.SlurmOptions(**record["options"]))
    return submission.submit() if submission.shards else None
