"""Worker threads that take blocks from one queue, and share only compiled programs."""

import math
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace

import jax
import scipy.linalg  # noqa: F401 (it loads the BLAS that JAX's QR decomposition uses)
from threadpoolctl import threadpool_limits

from ppo_jax.errors import DamagedFile, RunError
from ppo_jax.execution.job import Job
from ppo_jax.execution.programs import forget_programs, program_for
from ppo_jax.execution.trainer import Chunk, Stopped, TooWide, Trainer
from ppo_jax.results.blocks import EVERYTHING, Block, BlockRecord, split
from ppo_jax.settings.modes import in_modes

TICK_SECONDS = 0.2


class Workers:
    def __init__(self, job: Job, stop: threading.Event, listen: Callable[[Chunk], None]) -> None:
        self._job, self._stop, self._listen = job, stop, listen
        self._queue = deque(job.blocks)
        self._programs = job.first_block_of_each_program()
        self._active = 0
        self._changed = threading.Condition()

    def run(self, tick: Callable[[], None]) -> None:
        """Train every block. However this ends, each worker has saved by then."""
        devices = self._job.hardware.workers
        with (
            threadpool_limits(1, "blas"),  # its threads would spin on the workers' cores
            ThreadPoolExecutor(len(devices), "ppo_jax_worker") as pool,
        ):
            futures = [pool.submit(self._work, device) for device in devices]
            try:
                while (waited := wait(futures, TICK_SECONDS, FIRST_EXCEPTION)).not_done:
                    for future in waited.done:
                        future.result()
                    tick()
                for future in futures:
                    future.result()
            except BaseException as error:
                self._stop.set()
                if isinstance(error, Exception):
                    forget_programs()  # one of them may have failed to compile
                raise

    def _work(self, device: jax.Device) -> None:
        while block := self._take():
            try:
                with in_modes(self._job.modes(block.runs[0].config)), jax.default_device(device):
                    self._train(block, device)
            except Stopped:
                return
            except TooWide as error:
                self._shrink(block, error.width)
            except (jax.errors.JaxRuntimeError, MemoryError) as error:
                if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):
                    raise
                self._shrink(block, block.width // 2)
            finally:
                with self._changed:
                    self._active -= 1
                    self._changed.notify_all()

    def _take(self) -> Block | None:
        with self._changed:
            # A block in training may yet come back as several smaller ones.
            self._changed.wait_for(lambda: self._queue or not self._active)
            if not self._queue or self._stop.is_set():
                return None
            self._active += 1
            return self._queue.popleft()

    def _train(self, block: Block, device: jax.Device) -> None:
        job = self._job
        trainer = Trainer(job, block, device, self._stop)
        # Compile the next one meanwhile, unless another device may get it.
        if block in self._programs[:-1] and len({*job.hardware.workers}) == 1:
            following = self._programs[self._programs.index(block) + 1]
            with in_modes(job.modes(following.runs[0].config)):
                program_for(job.ppos_of(following), device, job.program_kind(following))
        trainer.train(job.hardware.bytes_a_worker, self._listen)

    def _shrink(self, block: Block, width: int) -> None:
        """Put the block back as narrower ones, which go on from its latest checkpoint."""
        if block.width == 1:
            raise RunError(
                f"A single run does not fit in the memory of {self._job.hardware.name}. "
                "Lower num_envs, rollout_length or network.hidden, or raise num_minibatches."
            )
        folder = self._job.folder
        blocks = split(block.runs, math.ceil(len(block.runs) / max(width, 1)))
        for path in folder.checkpoints(block):
            with suppress(DamagedFile, FileNotFoundError):
                record = BlockRecord.read(path, EVERYTHING)
                for part in blocks:
                    first = block.runs.index(part.runs[0])
                    rows = slice(first, first + len(part.runs))
                    arrays = {name: array[rows] for name, array in record.arrays.items()}
                    outcomes = record.outcomes[rows]
                    folder.save_checkpoint(
                        replace(record, block=part, outcomes=outcomes, arrays=arrays)
                    )
                break
        folder.add_layout(blocks, self._job.hardware.name, f"width {block.width} was out of memory")
        folder.drop_checkpoints(block)
        with self._changed:
            self._queue.extendleft(reversed(blocks))
