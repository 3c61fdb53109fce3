"""Talks to Slurm about the tasks of a folder. Imports no JAX."""

import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ppo_jax.errors import DamagedFile, RunError
from ppo_jax.results.files import read_sealed
from ppo_jax.results.folder import Contents, Folder
from ppo_jax.results.plans import Plan
from ppo_jax.sweeps.shards import shards_with_work

TIMEOUT_SECONDS = 30
FORGOTTEN = "UNKNOWN"
ENDED = {
    FORGOTTEN: "Slurm has no record of it",
    "COMPLETED": "it ended with runs left",
    "FAILED": "it failed",
    "CANCELLED": "it was cancelled",
    "TIMEOUT": "it reached its time limit",
    "DEADLINE": "it reached its deadline",
    "OUT_OF_MEMORY": "it ran out of memory",
    "NODE_FAIL": "its node failed",
    "BOOT_FAIL": "its node failed",
    "PREEMPTED": "it was preempted",
}


@dataclass(frozen=True)
class Task:
    """The latest attempt at one shard of a plan."""

    name: str  # JOB_INDEX
    plan_id: str
    shard: tuple[int, int]
    log: Path
    state: str
    killed_by: int  # a signal, or 0

    @property
    def is_active(self) -> bool:
        return self.state not in ENDED

    def cause(self) -> str:
        text = ENDED[self.state]
        if self.killed_by and self.state == "FAILED":
            text = f"it was killed by signal {self.killed_by} ({signal.strsignal(self.killed_by)})"
        with suppress(OSError, IndexError), self.log.open("rb") as log:
            log.seek(max(self.log.stat().st_size - 4096, 0))
            lines = log.read().decode(errors="replace").strip().splitlines()
            return f"{text}. Its last line: {lines[-1]}"
        return f"{text}."


def directory_of(folder: Folder) -> Path:
    return folder.path / "slurm"


def call(*command: str, stdin: str = "") -> str:
    try:
        done = subprocess.run(
            command, input=stdin, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
        )
    except FileNotFoundError:
        raise RunError(f"{command[0]} is not on the PATH. Is this a Slurm cluster?") from None
    except subprocess.TimeoutExpired:
        raise RunError(f"{command[0]} did not answer in {TIMEOUT_SECONDS} seconds.") from None
    if done.returncode:
        raise RunError(" ".join(done.stderr.split()) or f"{command[0]} failed.")
    return done.stdout


def requeue_this_task() -> None:
    # SLURM_JOB_ID will not do: one task shares it with the array, and would requeue them all.
    call("scontrol", "requeue", "{SLURM_ARRAY_JOB_ID}_{SLURM_ARRAY_TASK_ID}".format(**os.environ))


def tasks_with_work_left(folder: Folder, plans: Sequence[Plan], contents: Contents) -> list[Task]:
    jobs = []
    for path in directory_of(folder).glob("*.json"):
        with suppress(DamagedFile):
            jobs.append(read_sealed(path))
    runs = {plan.id: plan.runs for plan in plans} if jobs else {}
    latest = {}
    for job in sorted(jobs, key=lambda job: job["submitted"]):
        left = shards_with_work(runs.get(job["plan"], []), job["of"], contents)
        for shard in sorted({*job["shards"]} & {*left}):
            latest[job["plan"], (shard, job["of"])] = f"{job['id']}_{shard}"
    states = _states(list(latest.values()))
    return [
        Task(name, *key, directory_of(folder) / f"{name}.log", *states.get(name, (FORGOTTEN, 0)))
        for key, name in latest.items()
    ]


def _states(names: Sequence[str]) -> dict[str, tuple[str, int]]:
    """State and fatal signal. The queue forgets a task in minutes, and accounting may be off."""
    states: dict[str, tuple[str, int]] = {}
    jobs = "--jobs=" + ",".join({name.partition("_")[0] for name in names})
    fields = "--Format=ArrayJobID:|,ArrayTaskID:|,State:|,exit_code:"
    with suppress(RunError):
        for line in call("squeue", "-hr", "--states=all", jobs, fields).split() if names else ():
            job, index, state, wait_status = line.split("|")
            states[f"{job}_{index}"] = state, int(wait_status) & 0x7F
    if states.keys() >= {*names}:
        return states
    with suppress(RunError):
        for line in call("sacct", "-nPX", jobs, "--format=JobID,State,ExitCode").splitlines():
            name, state, exit_code = line.split("|")
            states.setdefault(name, (state.split()[0], int(exit_code.partition(":")[2]) & 0x7F))
    return states
