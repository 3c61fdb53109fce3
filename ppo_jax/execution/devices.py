"""The workers that this process may use: every GPU, or else every core."""

import os
from dataclasses import dataclass

import jax

from ppo_jax.errors import InputError
from ppo_jax.machine import usable_cores, usable_memory

DEVICES = ("auto", "cpu", "gpu")
USABLE_SHARE_OF_MEMORY = 0.8


@dataclass(frozen=True)
class Hardware:
    workers: tuple[jax.Device, ...]  # the device of each worker thread

    @property
    def is_cpu(self) -> bool:
        return self.workers[0].platform == "cpu"

    @property
    def name(self) -> str:
        count = len(self.workers)
        unit = "CPU core" if self.is_cpu else self.workers[0].device_kind
        return f"{count} {unit}{'s' * (count > 1)}"

    @property
    def bytes_a_worker(self) -> float:
        shared_memory = usable_memory() / len(self.workers)
        limit = (self.workers[0].memory_stats() or {}).get("bytes_limit", shared_memory)
        return USABLE_SHARE_OF_MEMORY * limit


def check_device_name(device: str) -> None:
    if device not in DEVICES:
        raise InputError(f"The device must be one of {', '.join(DEVICES)}, not {device!r}.")


def wants_gpus(device: str) -> bool:
    # Slurm sets these only for a job or step that was given GPUs.
    slurm_gave_gpus = bool(os.environ.get("SLURM_JOB_GPUS") or os.environ.get("SLURM_STEP_GPUS"))
    return device == "gpu" or (device == "auto" and slurm_gave_gpus)


def find_hardware(device: str) -> Hardware:
    check_device_name(device)
    devices = jax.local_devices(backend="cpu" if device == "cpu" else None)
    if devices[0].platform != "cpu":
        return Hardware(tuple(devices))
    if wants_gpus(device):
        asker = "A GPU was asked for" if device == "gpu" else "Slurm gave this job a GPU"
        raise InputError(
            f"{asker}, but JAX sees none. Install the cuda extra (pip install '.[cuda]') and check "
            "nvidia-smi and JAX_PLATFORMS, or pass --device cpu."
        )
    count = max(usable_cores(), len(devices))
    return Hardware(tuple(devices[worker % len(devices)] for worker in range(count)))
