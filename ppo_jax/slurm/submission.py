"""Submits the unfinished shards of a plan as a Slurm job array."""

import time

from ppo_jax.errors import InputError, RunError
from ppo_jax.execution.devices import check_device_name
from ppo_jax.results.blocks import EVERYTHING
from ppo_jax.results.files import write_sealed, write_text
from ppo_jax.results.folder import Folder
from ppo_jax.results.load import write_derived_files
from ppo_jax.results.plans import Plan
from ppo_jax.slurm import queue, sbatch
from ppo_jax.sweeps.shards import shards_with_work


class Submission:
    def __init__(self, folder: Folder, plan: Plan, request: sbatch.Request) -> None:
        check_device_name(request.device)
        self.folder, self._plan, self._request = folder, plan, request
        self._of = min(request.tasks, len(plan.runs))
        contents = folder.contents(verify=EVERYTHING)
        tasks = queue.tasks_with_work_left(folder, [plan], contents)
        queued = {task.shard for task in tasks if task.is_active}
        left = shards_with_work(plan.runs, self._of, contents)
        self.shards = [shard for shard in left if (shard, self._of) not in queued]

    def script(self) -> str:
        return sbatch.script(self._request, self.folder, self._plan.id, self.shards, self._of)

    def submit(self) -> str:
        """Returns the id of the job."""
        script, directory = self.script(), queue.directory_of(self.folder)
        try:
            queue.call("sbatch", "--test-only", stdin=script)
        except RunError as refusal:
            raise InputError(str(refusal)) from None
        self.folder.add_plans([self._plan])
        write_derived_files(self.folder)
        directory.mkdir(exist_ok=True)
        job = queue.call("sbatch", "--parsable", stdin=script).strip().split(";")[0]
        write_text(directory / f"{job}.sbatch", script)
        record = {"id": job, "plan": self._plan.id, "shards": self.shards, "of": self._of}
        write_sealed(directory, {**record, "submitted": time.time()})
        return job
