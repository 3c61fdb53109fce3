"""Trains one block in chunks, and between chunks logs, saves and looks for a request to stop."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import numpy as np

from ppo_jax.algorithm.divergence import QUANTITIES
from ppo_jax.algorithm.records import TrainState
from ppo_jax.config.ppo import PPO
from ppo_jax.envs.actions import Choices
from ppo_jax.errors import DamagedFile
from ppo_jax.execution.arrays import from_arrays, to_arrays, with_moments_by_array
from ppo_jax.execution.programs import MAX_CHUNK, background, program_for, stack
from ppo_jax.results.blocks import CURVES, EVERYTHING, STATE, WEIGHTS, Block, BlockRecord
from ppo_jax.results.folder import Folder
from ppo_jax.results.log import Log

CHUNK_SECONDS = 0.5
CHECKPOINT_SECONDS = 10.0
CHECKPOINT_SHARE_OF_TIME = 0.02

T = TypeVar("T")


class Stopped(Exception):
    """Training was asked to stop, and has saved."""


class TooWide(Exception):
    """The block does not fit in memory, but one of `width` runs might."""

    def __init__(self, width: int) -> None:
        self.width = width


@dataclass(frozen=True)
class Chunk:
    """What a listener hears after each chunk."""

    block: Block
    log: Log
    first_update: int
    updates: int  # done by now
    rollout_steps: int


def padded(items: Sequence[T], width: int) -> list[T]:
    return [*items, *[items[-1]] * (width - len(items))]


class Trainer:
    def __init__(
        self,
        block: Block,
        ppos: Sequence[PPO],
        device: jax.Device,
        folder: Folder,
        origin: dict[str, Any],
        stop: threading.Event,
    ) -> None:
        self._block, self._folder, self._stop = block, folder, stop
        self._ppo, self._device = ppos[0], device
        self._origins = [origin]
        self._program = program_for(padded(ppos, block.width), device)
        self._ppos = jax.device_put(stack(padded(ppos, block.width)), device)
        self._updates = 0
        self._healthy_updates = np.zeros(len(block.runs), np.int64)  # fewer if a run diverged
        self._diverged_in = [""] * len(block.runs)
        self._state: TrainState
        self._log: Log

    def train(self, memory_limit: float, listen: Callable[[Chunk], None]) -> None:
        """Go on from the block's latest checkpoint to its finished file."""
        advance = self._await(self._program.advance)
        if (needed := self._program.bytes_needed()) > memory_limit:
            raise TooWide(int(self._block.width * memory_limit / needed))
        table = advance.out_info[1]
        self._restore_or_start(table.columns)
        saved_at, save_every, count = time.monotonic(), CHECKPOINT_SECONDS, 1
        saved_updates = self._updates
        try:
            while self._updates < self._ppo.total_updates and self._is_any_healthy():
                if self._stop.is_set():
                    raise Stopped
                if self._updates > saved_updates and time.monotonic() - saved_at > save_every:
                    seconds = _timed(self._save_checkpoint)
                    save_every = max(CHECKPOINT_SECONDS, seconds / CHECKPOINT_SHARE_OF_TIME)
                    saved_at, saved_updates = time.monotonic(), self._updates
                first, count = self._updates, min(count, self._ppo.total_updates - self._updates)
                seconds = _timed(self._advance, advance, count)
                listen(Chunk(self._block, self._log, first, self._updates, self._ppo.rollout_steps))
                count = int(np.clip(count * CHUNK_SECONDS / seconds, 1, MAX_CHUNK))
            self._finish(table.custom)
        except Stopped:
            if self._updates > saved_updates:
                self._save_checkpoint()
            raise

    def _is_any_healthy(self) -> bool:
        return bool((self._healthy_updates == self._updates).any())

    def _advance(self, advance: Any, count: int) -> None:
        self._state, table = advance(self._ppos, self._state, np.int32(count))
        rows = np.s_[: len(self._block.runs), :count]
        values, causes = np.asarray(table.values)[rows], np.asarray(table.diverged_in)[rows]
        was_healthy = self._healthy_updates == self._updates
        healthy = was_healthy[:, None] & (causes.cumsum(axis=1) == 0)
        for row in np.flatnonzero(was_healthy & ~healthy[:, -1]):
            self._diverged_in[row] = QUANTITIES[causes[row, healthy[row].sum()]]
        self._log.add(self._updates, np.where(healthy[..., None], values.astype(float), np.nan))
        self._healthy_updates += healthy.sum(axis=1)
        self._updates += count

    def _restore_or_start(self, columns: Sequence[str]) -> None:
        for path in self._folder.checkpoints(self._block):
            with suppress(DamagedFile, FileNotFoundError):
                return self._restore(BlockRecord.read(path, EVERYTHING), list(columns))
        seeds = np.array(padded([run.seed for run in self._block.runs], self._block.width))
        self._state = self._await(self._program.start)(self._ppos, seeds.astype(np.uint32))
        self._log = Log.empty(len(self._block.runs), list(columns), self._ppo.total_updates)

    def _restore(self, record: BlockRecord, columns: list[str]) -> None:
        rows = padded(range(len(self._block.runs)), self._block.width)
        arrays = {name: array[rows] for name, array in record.arrays.items()}
        like = self._program.state_shapes.result()
        state = from_arrays(with_moments_by_array(arrays, like), STATE, like)
        self._state = jax.device_put(state, self._device)
        sums, weights = record.arrays["log/sums"], record.arrays["log/weights"]
        self._log = Log(record.columns, self._ppo.total_updates, sums, weights).with_columns(
            columns
        )
        self._diverged_in = [outcome.get("diverged_in", "") for outcome in record.outcomes]
        self._updates, self._healthy_updates = record.updates, record.arrays["healthy_updates"]
        self._origins = [*(x for x in record.origins if x not in self._origins), *self._origins]

    def _save_checkpoint(self) -> None:
        outcomes = [{"status": "unfinished"} for _ in self._block.runs]
        arrays = to_arrays(self._state, STATE) | {
            "log/sums": self._log.sums,
            "log/weights": self._log.weights,
            "healthy_updates": self._healthy_updates,
        }
        self._folder.save_checkpoint(self._record(outcomes, arrays))

    def _finish(self, custom_metrics: Sequence[str]) -> None:
        score = self._await(self._program.score)
        scoring = background.submit(lambda: jax.device_get(score(self._ppos, self._state)))
        scores, cut_episodes = self._await(scoring)
        logged = {
            x: self._log.last_tenth(x) for x in ("episode_return", "entropy_nats", *custom_metrics)
        }
        outcomes: list[dict[str, Any]] = []
        for row, healthy_updates in enumerate(self._healthy_updates):
            own: dict[str, Any] = {name: float(x[row]) for name, x in scores._asdict().items()}
            if healthy_updates < self._updates:
                own = {"random_return": own["eval_return"], "random_length": own["eval_length"]}
                outcomes.append({"status": "diverged", **own})
            elif not np.isfinite(list(own.values())).all():
                self._diverged_in[row] = "evaluation"
                outcomes.append({"status": "diverged"})
            else:
                own |= {
                    "train_return": logged["episode_return"][row],
                    "entropy_nats": logged["entropy_nats"][row],
                    "cut_episodes": int(cut_episodes[row]),
                    "metrics": {name: logged[name][row] for name in custom_metrics},
                }
                outcomes.append({"status": "done", **own})
        weights = to_arrays(self._state.learner.weights, WEIGHTS)
        self._folder.save_finished(self._record(outcomes, weights))

    def _record(self, outcomes: list[dict[str, Any]], arrays: dict[str, Any]) -> BlockRecord:
        steps, actions = self._ppo.rollout_steps, self._ppo.task.actions
        for row, outcome in enumerate(outcomes):
            updates = min(int(self._healthy_updates[row]) + 1, self._updates)
            outcome["steps"] = updates * steps
            if self._diverged_in[row]:
                outcome |= {"diverged_at_update": updates, "diverged_in": self._diverged_in[row]}
            if isinstance(actions, Choices):
                outcome["max_entropy_nats"] = actions.max_entropy
        without_padding = {name: array[: len(self._block.runs)] for name, array in arrays.items()}
        return BlockRecord(
            block=self._block,
            updates=self._updates,
            outcomes=outcomes,
            columns=self._log.columns,
            point_steps=(self._log.point_ends * steps).tolist(),
            origins=self._origins,
            saved=time.time(),
            arrays={CURVES: self._log.curves(), **without_padding},
        )

    def _await(self, future: Future[T]) -> T:
        while not wait([future], timeout=0.1).done:
            if self._stop.is_set():
                raise Stopped
        return future.result()


def _timed(function: Callable[..., None], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start
