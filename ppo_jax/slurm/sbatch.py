"""Writes the sbatch script of a job array."""

import itertools
import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ppo_jax.errors import InputError
from ppo_jax.results.folder import Folder
from ppo_jax.slurm.queue import directory_of

WARNING_SECONDS = 120
TIME = re.compile(r"(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?")
# The script depends on these, so they cannot be given as further options.
OURS = re.compile(r"-[aoDQW]|--(?:array|output|chdir|signal|wrap|no-requeue|quiet|wait)(?:[= ]|$)")


@dataclass(frozen=True)
class SlurmOptions:
    tasks: int
    partition: str | None
    gpus: str
    cpus: int | None
    time: str | None
    account: str | None
    setup: Sequence[str]
    further_options: Sequence[str]
    device: str
    report: bool

    @property
    def trains_on(self) -> str:
        return "gpu" if _has_gpus(self) and self.device == "auto" else self.device


def arguments(options: SlurmOptions, folder: Folder, shards: Sequence[int]) -> list[str]:
    """For sbatch, each as one word."""
    logs = directory_of(folder).resolve()
    if "\\" in str(logs):
        raise InputError(f"Slurm cannot write logs to a path with a backslash: {logs}")
    name = re.sub(r"[^\w.-]", "_", folder.path.resolve().name, flags=re.ASCII)
    values = {
        "job-name": f"ppo-jax-{name}",
        "array": _as_ranges(shards),
        "partition": options.partition,
        "account": options.account,
        "gres": f"gpu:{options.gpus}" if _has_gpus(options) else None,
        "cpus-per-task": options.cpus,
        "time": options.time,
        "output": str(logs).replace("%", "%%") + "/%A_%a.log",
        "open-mode": "append",
        "signal": f"B:USR1@{_warning_seconds(options.time)}",
    }
    own = [f"--{name}={value}" for name, value in values.items() if value is not None]
    return [*own, "--requeue", *map(_further, options.further_options)]


def script(
    options: SlurmOptions, folder: Folder, plan_id: str, shards: Sequence[int], of: int
) -> str:
    directives = [*map(_directive, arguments(options, folder, shards))]
    command = [sys.executable, "-m", "ppo_jax", "resume", str(folder.path.resolve())]
    flags = ["--plan", plan_id, "--device", options.trains_on, "--requeue"]
    flags += [] if options.report else ["--no-report"]
    lines = [
        "#!/bin/bash",
        *(f"#SBATCH {directive}" for directive in directives),
        "",
        "set -e",
        "unset SLURM_STEP_GPUS  # of the shell that submitted this, if srun started it",
        f"cd {shlex.quote(str(Path.cwd()))}",
        *options.setup,
        "",
        "# With exec, Slurm's warning reaches Python, which saves and requeues this task.",
        f"exec {shlex.join(command)} \\",
        f'    {shlex.join(flags)} --shard "$SLURM_ARRAY_TASK_ID/{of}"',
    ]
    return "\n".join(lines) + "\n"


def _has_gpus(options: SlurmOptions) -> bool:
    if not re.fullmatch(r"([\w.-]+:)?\d+", options.gpus):
        raise InputError(
            f"--gpus must be a number, or a type and one as in a100:1, not {options.gpus!r}."
        )
    return int(options.gpus.rpartition(":")[2]) > 0


def _directive(argument: str) -> str:
    """sbatch reads these lines itself, and unlike a shell it honours backslashes inside quotes."""
    name, _, value = argument.partition("=")
    if not value.isprintable():
        raise InputError(f"The value of {name} must be one line of text, not {value!r}.")
    if re.fullmatch(r"[\w%@:,./=+-]*", value):
        return argument
    escaped = value.replace("\\", "\\\\").replace('"', '\\"')
    return f'{name}="{escaped}"'


def _further(option: str) -> str:
    option = option.strip() if option.strip().startswith("-") else f"--{option.strip()}"
    if OURS.match(option):
        raise InputError(f"The sbatch option {option} is set by submit itself.")
    if match := re.fullmatch(r"(--[\w-]+)[= ](.*)", option, re.DOTALL):
        return f"{match[1]}={match[2]}"
    if not re.fullmatch(r"--[\w-]+|-\w ?[\w%@:,./=+-]*", option):
        raise InputError(f"Write a further sbatch option as --name=value, not {option!r}.")
    return option.replace(" ", "")


def _warning_seconds(time: str | None) -> int:
    """Slurm accepts a warning before the start, and such a task would only ever requeue."""
    if time is None:
        return WARNING_SECONDS
    match = TIME.fullmatch(time)
    if not match:
        raise InputError(f"--time must be M, M:S, H:M:S, D-H, D-H:M or D-H:M:S, not {time!r}.")
    days, *rest = match.groups()
    parts = [int(part) for part in rest if part]
    units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
    seconds = 86400 * int(days or 0) + sum(a * b for a, b in zip(parts, units, strict=False))
    return min(WARNING_SECONDS, max(seconds // 6, 1)) if seconds else WARNING_SECONDS


def _as_ranges(numbers: Sequence[int]) -> str:
    """0, 1, 2, 5 -> 0-2,5"""
    groups = itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    spans = ([number for _, number in group] for _, group in groups)
    return ",".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)
