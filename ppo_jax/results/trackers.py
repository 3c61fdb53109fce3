"""Curves as labelled series in TensorBoard and Weights & Biases, one series a run."""

import math
import os
import struct
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ppo_jax.errors import import_extra
from ppo_jax.results.files import changing, digest
from ppo_jax.results.load import Results
from ppo_jax.results.plans import Config, Plan

MAX_WANDB_RUNS, FILES_A_WANDB_RUN = 256, 4


class Series(NamedTuple):
    id: str  # the same after a resume, in a second export, and when the folder has grown
    label: str
    group: str  # shared by the seeds of one setting
    settings: dict[str, Any]

    @classmethod
    def of(cls, first_plan: Plan, config: Config, seed: int, axes: Sequence[str]) -> Series:
        own_id = digest(f"{first_plan.created} {config.id} {seed}".encode())
        settings = {"env": config.env, "seed": seed, **config.values}
        return cls(own_id, config.run_name(seed, axes), config.name(axes), settings)


class Tracker(ABC):
    most_at_once: float = math.inf  # series that can be open together

    def __init__(self, path: Path) -> None:
        self.path = path
        self._open: dict[str, Any] = {}

    def add(
        self, series: Series, steps: np.ndarray, columns: Sequence[str], values: np.ndarray
    ) -> None:
        """`values` is [steps, columns]. NaN is left out."""
        points = {
            step: {name: x for name, x in zip(columns, row, strict=True) if math.isfinite(x)}
            for step, row in zip(steps.tolist(), values.tolist(), strict=True)
        }
        if points:
            with changing(self.path):
                if series.id not in self._open:
                    self._open[series.id] = self._start(series, min(points))
                self._write(self._open[series.id], points)

    def finish(self, series_id: str) -> None:
        self._open.pop(series_id, None)

    def close(self) -> None:
        for series_id in list(self._open):
            self.finish(series_id)

    @abstractmethod
    def _start(self, series: Series, first_step: int) -> Any: ...

    @abstractmethod
    def _write(self, writer: Any, points: dict[int, dict[str, float]]) -> None: ...


class TensorBoard(Tracker):
    """Appends to event files. A SummaryWriter would hold three open files for each run."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder / "tensorboard")
        self._checksum = import_extra("tensorboardX", "tensorboard").record_writer.masked_crc32c
        self._event = import_extra("tensorboardX.proto.event_pb2", "tensorboard").Event

    def _start(self, series: Series, first_step: int) -> Path:
        path = self.path / series.label / f"events.out.tfevents.{time.time():.6f}"
        path.parent.mkdir(parents=True, exist_ok=True)
        # A start hides what an earlier export, or a killed process, wrote from this step on.
        start = {"step": first_step, "session_log": {"status": "START"}}
        self._append(path, [{"file_version": "brain.Event:2"}, start])
        return path

    def _write(self, writer: Path, points: dict[int, dict[str, float]]) -> None:
        events = [
            {
                "step": step,
                "summary": {"value": [{"tag": k, "simple_value": v} for k, v in x.items()]},
            }
            for step, x in points.items()
        ]
        self._append(writer, events)

    def _append(self, path: Path, events: list[dict[str, Any]]) -> None:
        with path.open("ab") as file:
            for fields in events:
                content = self._event(wall_time=time.time(), **fields).SerializeToString()
                for piece in (struct.pack("<Q", len(content)), content):
                    file.write(piece + struct.pack("<I", self._checksum(piece)))


class WandB(Tracker):
    def __init__(self, folder: Path, project: str) -> None:
        super().__init__(folder / "wandb")
        self._library, self._project = import_extra("wandb", "wandb"), project
        open_files = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else math.inf
        self.most_at_once = min(MAX_WANDB_RUNS, (open_files - 64) // FILES_A_WANDB_RUN)

    def finish(self, series_id: str) -> None:
        if series_id in self._open:
            self._open.pop(series_id).finish()

    def _start(self, series: Series, first_step: int) -> Any:
        return self._library.init(
            project=self._project,
            id=series.id,
            resume="allow",
            name=series.label,
            group=series.group[:128],
            config=series.settings,
            dir=self.path.parent.resolve(),  # its service may have another working folder
            reinit="create_new",
            # Metrics and settings alone: no code, console output or details of the machine.
            settings={
                "silent": True,
                "console": "off",
                "disable_git": True,
                "save_code": False,
                "x_save_requirements": False,
                "x_disable_meta": True,
                "x_disable_stats": True,
            },
        )

    def _write(self, writer: Any, points: dict[int, dict[str, float]]) -> None:
        for step, point in points.items():
            writer.log(point, step=step, commit=True)  # W&B drops the steps that it has already


def send_curves(results: Results, runs: Sequence[int], tracker: Tracker) -> None:
    curves = results.curves()
    columns = list(curves.loc[:, "step":].columns[1:])
    with closing(tracker):
        for run, points in curves[curves["run"].isin(runs)].groupby("run"):
            seed = int(points["seed"].iloc[0])
            series = Series.of(results.plans[0], results.config(run), seed, results.axes)
            tracker.add(series, points["step"].to_numpy(), columns, points[columns].to_numpy())
            tracker.finish(series.id)
