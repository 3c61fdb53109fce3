"""Reads the curves of runs from the files of their blocks."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ppo_jax.results.blocks import CURVES, BlockRecord
from ppo_jax.results.crafter import with_crafter_scores
from ppo_jax.results.folder import Contents
from ppo_jax.results.plans import RunId

NO_POINTS = pd.DataFrame({"run": [], "step": []}, dtype=int)


def read_curves(contents: Contents, runs: Sequence[RunId]) -> pd.DataFrame:
    """One row for each logged point. Its `run` is a place in `runs`."""
    rows_by_file = defaultdict(list)
    for place, run in enumerate(runs):
        if stored := contents.runs.get(run):
            rows_by_file[stored.path].append((place, stored.row))
    frames = [_of_a_block(path, *np.array(rows).T) for path, rows in rows_by_file.items()]
    return pd.concat(frames or [NO_POINTS]).sort_values(["run", "step"], ignore_index=True)


def _of_a_block(path: Path, runs: np.ndarray, rows: np.ndarray) -> pd.DataFrame:
    record = BlockRecord.read(path, (CURVES,))
    if not record.point_steps:
        return NO_POINTS
    values = record.arrays[CURVES][rows]
    frame = pd.DataFrame(values.reshape(-1, len(record.columns)), columns=record.columns)
    frame = with_crafter_scores(frame, frame["episode_return"])
    frame.insert(0, "step", np.tile(np.array(record.point_steps, np.int64), len(runs)))
    frame.insert(0, "run", np.repeat(runs, len(record.point_steps)))
    steps_taken = np.repeat([record.outcomes[row]["steps"] for row in rows], values.shape[1])
    return frame[frame["step"] <= steps_taken]
