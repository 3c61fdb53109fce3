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
OURS = re.compile(r"-(?:a|o|D|-array|-output|-chdir|-signal|-wrap|-no-requeue)(?:[= ]|$)")


@dataclass(frozen=True)
class Request:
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


def script(request: Request, folder: Folder, plan_id: str, shards: Sequence[int], of: int) -> str:
    logs = directory_of(folder)
    if "\\" in str(logs.resolve()):
        raise InputError(f"Slurm cannot write logs to a path with a backslash: {logs.resolve()}")
    if not re.fullmatch(r"([\w.-]+:)?\d+", request.gpus):
        raise InputError(
            f"--gpus must be a number, or a type and one as in a100:1, not {request.gpus!r}."
        )
    has_gpus = int(request.gpus.rpartition(":")[2]) > 0
    options = {
        "job-name": "ppo-jax-"
        + re.sub(r"[^\w.-]", "_", folder.path.resolve().name, flags=re.ASCII),
        "array": _as_ranges(shards),
        "partition": request.partition,
        "account": request.account,
        "gres": f"gpu:{request.gpus}" if has_gpus else None,
        "cpus-per-task": request.cpus,
        "time": request.time,
        "output": str(logs.resolve()).replace("%", "%%") + "/%A_%a.log",
        "open-mode": "append",
        "signal": f"B:USR1@{_warning_seconds(request.time)}",
    }
    directives = [_directive(name, str(x)) for name, x in options.items() if x is not None]
    directives += ["--requeue", *map(_further, request.further_options)]
    device = "gpu" if has_gpus and request.device == "auto" else request.device
    command = [sys.executable, "-m", "ppo_jax", "resume", str(folder.path.resolve())]
    flags = ["--plan", plan_id, "--device", device, "--requeue"]
    flags += [] if request.report else ["--no-report"]
    lines = [
        "#!/bin/bash",
        *(f"#SBATCH {directive}" for directive in directives),
        "",
        "set -e",
        f"cd {shlex.quote(str(Path.cwd()))}",
        *request.setup,
        "",
        "# With exec, Slurm's warning reaches Python, which saves and requeues this task.",
        f"exec {shlex.join(command)} \\",
        f'    {shlex.join(flags)} --shard "$SLURM_ARRAY_TASK_ID/{of}"',
    ]
    return "\n".join(lines) + "\n"


def _directive(name: str, value: str) -> str:
    """sbatch reads these lines itself, and unlike a shell it honours backslashes inside quotes."""
    if not value.isprintable():
        raise InputError(f"The value of --{name} must be one line of text, not {value!r}.")
    is_plain = re.fullmatch(r"[\w%@:,./=+-]+", value)
    escaped = value.replace("\\", "\\\\").replace('"', '\\"')
    return f"--{name}={value}" if is_plain else f'--{name}="{escaped}"'


def _further(option: str) -> str:
    option = option.strip() if option.strip().startswith("-") else f"--{option.strip()}"
    if OURS.match(option):
        raise InputError(f"The sbatch option {option} is set by submit itself.")
    if match := re.fullmatch(r"--([\w-]+)[= ](.*)", option, re.DOTALL):
        return _directive(match[1], match[2])
    if not re.fullmatch(r"--[\w-]+|-\w ?[\w%@:,./=+-]*", option):
        raise InputError(f"Write a further sbatch option as --name=value, not {option!r}.")
    return option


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
