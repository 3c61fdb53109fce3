"""Curves as labelled series in TensorBoard and Weights & Biases, one series a run."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ppo_jax.errors import import_extra
from ppo_jax.results.load import Results
from ppo_jax.results.plans import Config


class Series(NamedTuple):
    label: str
    group: str  # shared by the seeds of one setting
    settings: dict[str, Any]

    @classmethod
    def of(cls, config: Config, seed: int, axes: Sequence[str]) -> "Series":
        settings = {"env": config.env, "seed": seed, **config.values}
        return cls(config.run_name(seed, axes), config.name(axes), settings)


class Tracker:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._open: dict[str, Any] = {}

    def add(
        self, series: Series, steps: np.ndarray, columns: Sequence[str], values: np.ndarray
    ) -> None:
        """`values` is [steps, columns]. NaN is left out."""
        for step, row in zip(steps.tolist(), values.tolist(), strict=True):
            if series.label not in self._open:
                self._open[series.label] = self._start(series, step)
            point = {name: x for name, x in zip(columns, row, strict=True) if np.isfinite(x)}
            self._write(self._open[series.label], step, point)

    def finish(self, label: str) -> None:
        if label in self._open:
            self._end(self._open.pop(label))

    def close(self) -> None:
        for label in list(self._open):
            self.finish(label)

    def _start(self, series: Series, first_step: int) -> Any:
        raise NotImplementedError

    def _write(self, writer: Any, step: int, point: dict[str, float]) -> None:
        raise NotImplementedError

    def _end(self, writer: Any) -> None:
        raise NotImplementedError


class TensorBoard(Tracker):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder / "tensorboard")
        self._library = import_extra("tensorboardX", "tensorboard")

    def _start(self, series: Series, first_step: int) -> Any:
        # Purging hides what an earlier export, or a killed process, wrote from this step on.
        directory = str(self.path / series.label)
        return self._library.SummaryWriter(directory, purge_step=first_step, flush_secs=10)

    def _write(self, writer: Any, step: int, point: dict[str, float]) -> None:
        for name, value in point.items():
            writer.add_scalar(name, value, step)

    def _end(self, writer: Any) -> None:
        writer.close()


class WandB(Tracker):
    def __init__(self, folder: Path, project: str) -> None:
        super().__init__(folder / "wandb")
        self._library, self._project = import_extra("wandb", "wandb"), project

    def _start(self, series: Series, first_step: int) -> Any:
        return self._library.init(
            project=self._project,
            name=series.label,
            group=series.group[:128],
            config=series.settings,
            dir=self.path.parent,
            reinit="create_new",
            # Metrics and settings alone: no code, console output or details of the machine.
            settings={
                "silent": True,
                "console": "off",
                "disable_git": True,
                "save_code": False,
                "x_disable_meta": True,
                "x_disable_stats": True,
            },
        )

    def _write(self, writer: Any, step: int, point: dict[str, float]) -> None:
        writer.log(point, step=step, commit=True)

    def _end(self, writer: Any) -> None:
        writer.finish()


def send_curves(results: Results, runs: Sequence[int], tracker: Tracker) -> None:
    curves = results.curves()
    columns = list(curves.loc[:, "step":].columns[1:])
    with closing(tracker):
        for run, points in curves[curves["run"].isin(runs)].groupby("run"):
            series = Series.of(results.config(run), int(points["seed"].iloc[0]), results.axes)
            tracker.add(series, points["step"].to_numpy(), columns, points[columns].to_numpy())
            tracker.finish(series.label)
