"""Asks Slurm about the tasks of a folder. Imports no JAX."""

import os
import re
import signal
import subprocess
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ppo_jax.errors import DamagedFile, RunError
from ppo_jax.format_1.data import upgrade_job
from ppo_jax.results.files import SEALED, read_sealed
from ppo_jax.results.folder import Contents, Folder
from ppo_jax.results.plans import Plan
from ppo_jax.sweeps.shards import Shard

TIMEOUT_SECONDS = 30
FORGOTTEN = "UNKNOWN"
# Any other state, also one that a later Slurm adds, counts as still in the queue.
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
# How squeue answers when it is asked for one job alone, and no longer has it.
NO_SUCH_JOB = "Invalid job id specified"
OF_A_JOB = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE")
CARDS = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")
INDICES = r"\d[\d,:%-]*"
SQUEUE_FIELDS = "--Format=ArrayJobID:|,ArrayTaskID:|,State:|,exit_code:"
SQUEUE_LINE = re.compile(rf"(\d+)\|\[?({INDICES})\]?\|([^|\s]+)\|([\d:]*)")
SACCT_LINE = re.compile(rf"(\d+)_\[?({INDICES})\]?\|([^|\s]+)[^|]*\|([\d:]*)")

State = tuple[str, int]  # and the signal that killed the task, or 0


class NoAnswer(RunError):
    """Slurm could not be asked, so its jobs may well be there still."""


@dataclass(frozen=True)
class ArrayTask:
    """The latest attempt at one shard of a plan."""

    name: str  # JOB_INDEX
    plan_id: str
    shard: Shard
    log: Path
    state: str
    killed_by: int  # a signal, or 0

    @property
    def is_active(self) -> bool:
        return self.state not in ENDED

    def cause(self) -> str:
        text = ENDED[self.state]
        if self.killed_by in signal.valid_signals() and self.state == "FAILED":
            text = f"it was killed by signal {self.killed_by} ({signal.strsignal(self.killed_by)})"
        with suppress(OSError, IndexError), self.log.open("rb") as log:
            log.seek(max(self.log.stat().st_size - 4096, 0))
            lines = log.read().decode(errors="replace").strip().splitlines()
            return f"{text}. Its last line: {lines[-1]}"
        return f"{text}."


def directory_of(folder: Folder) -> Path:
    return folder.path / "slurm"


def call(*command: str, stdin: str = "") -> str:
    # A user's defaults for squeue filter its list. Without the length, sacct cuts ranges short.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SACCT_"))}
    environment |= {"SLURM_BITSTR_LEN": "0"} if command[0] != "sbatch" else {}
    # Tasks would inherit these, and take the cards of this shell's job for their own.
    cards = CARDS if "SLURM_JOB_ID" in environment else ()
    for name in ("SBATCH_WAIT", *OF_A_JOB, *cards):
        environment.pop(name, None)
    try:
        done = subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIMEOUT_SECONDS,
            env=environment,
        )
    except OSError:
        raise NoAnswer(f"{command[0]} is not on the PATH. Is this a Slurm cluster?") from None
    except subprocess.TimeoutExpired:
        raise NoAnswer(f"{command[0]} did not answer in {TIMEOUT_SECONDS} seconds.") from None
    if done.returncode:
        raise RunError(" ".join(done.stderr.split()) or f"{command[0]} failed.")
    return done.stdout


def requeue_this_task() -> None:
    # SLURM_JOB_ID will not do: one task shares it with the array, and would requeue them all.
    call("scontrol", "requeue", "{SLURM_ARRAY_JOB_ID}_{SLURM_ARRAY_TASK_ID}".format(**os.environ))


def submissions(folder: Folder) -> list[dict[str, Any]]:
    """The record of each, oldest first."""
    records = []
    for path in directory_of(folder).glob(SEALED):
        with suppress(DamagedFile):
            records.append(upgrade_job(read_sealed(path)))
    return sorted(records, key=lambda record: record["submitted"])


def tasks_with_work_left(
    folder: Folder, plans: Sequence[Plan], contents: Contents
) -> list[ArrayTask]:
    """Raises NoAnswer if the queue cannot be read."""
    latest = {}
    for job in submissions(folder):
        division = Shard(of=job["of"], for_gpus=job.get("for_gpus", False))
        left = division.all_with_work([plan for plan in plans if plan.id == job["plan"]], contents)
        for shard in (shard for shard in left if shard.number in job["shards"]):
            latest[job["plan"], shard] = job.get("cluster", ""), f"{job['id']}_{shard.number}"
    by_cluster = defaultdict(set)
    for cluster, name in latest.values():
        by_cluster[cluster].add(name)
    states = {cluster: _states(cluster, names) for cluster, names in by_cluster.items()}
    return [
        ArrayTask(name, *key, directory_of(folder) / f"{name}.log", *states[cluster][name])
        for key, (cluster, name) in latest.items()
    ]


def _states(cluster: str, names: Collection[str]) -> dict[str, State]:
    """The queue forgets a task in minutes, and accounting may be off."""
    jobs = sorted({name.partition("_")[0] for name in names})
    which = [f"--jobs={','.join(jobs)}", *([f"--clusters={cluster}"] if cluster else [])]
    try:
        reply = call("squeue", "-hr", "--states=all", *which, SQUEUE_FIELDS)
    except RunError as error:
        if NO_SUCH_JOB not in str(error):
            raise NoAnswer(
                f"Slurm could not be asked about job {', '.join(jobs)}: {error}"
            ) from None
        reply = ""
    states = dict(_read(reply, SQUEUE_LINE, jobs))
    if not states.keys() >= {*names}:
        with suppress(RunError):  # not in the queue, so it has ended, whatever the cause
            reply = call("sacct", "-nPX", *which, "--format=JobID,State,ExitCode")
            states = dict(_read(reply, SACCT_LINE, jobs)) | states
    return {name: states.get(name, (FORGOTTEN, 0)) for name in names}


def _read(reply: str, form: re.Pattern[str], jobs: Sequence[str]) -> Iterator[tuple[str, State]]:
    """Other lines are a site's greeting or the name of the cluster, unless a job opens them."""
    for line in reply.splitlines():
        if not (match := form.fullmatch(re.sub(r"\s*\|\s*", "|", line.strip()))):
            if re.match(rf"\s*({'|'.join(map(re.escape, jobs))})(?!\d)", line):
                raise NoAnswer(f"Slurm could not be asked: its reply {line!r} has an unknown form.")
            continue
        job, indices, state, code = match.groups()
        # Up to 22.05 squeue gives the raw status of the process, and since then STATUS:SIGNAL.
        killed_by = int(code.rpartition(":")[2] or 0) & 0x7F
        yield from (
            (f"{job}_{index}", (state.rstrip("+"), killed_by)) for index in _expand(indices)
        )


def _expand(indices: str) -> Iterator[int]:
    """0-6:2,9%4 -> 0, 2, 4, 6, 9"""
    for first, last, step in re.findall(r"(\d+)(?:-(\d+))?(?::(\d+))?", indices.partition("%")[0]):
        yield from range(int(first), int(last or first) + 1, int(step or 1))
