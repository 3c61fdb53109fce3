"""The compiled form of a block: the algorithm, vmapped over runs."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ppo_jax.algorithm.evaluate import play_episodes
from ppo_jax.algorithm.records import Evaluation, TrainState, Weights
from ppo_jax.algorithm.train import init, step
from ppo_jax.config.memory import estimate_bytes
from ppo_jax.config.ppo import PPO
from ppo_jax.execution.allowance import usable_cores
from ppo_jax.execution.table import Table
from ppo_jax.settings.modes import current_modes, in_modes
from ppo_jax.speed import compiler
from ppo_jax.speed.forms import using_form

MAX_CHUNK = 128  # updates between two visits to the host
THREADS_PAY_FROM_BYTES = 2**23

# Whatever runs here cannot be interrupted, so workers wait for it rather than call it.
background = ThreadPoolExecutor(max_workers=256, thread_name_prefix="ppo_jax")
_lock = threading.Lock()


def start_runs(ppo: PPO, seed: jax.Array) -> TrainState:
    return init(ppo, jax.random.PRNGKey(seed))


def advance_runs(ppo: PPO, state: TrainState, count: jax.Array) -> tuple[TrainState, Table]:
    """`train`, but with a traced number of updates, so that any chunk runs the same machine code.

    The first `count` of the table's MAX_CHUNK rows are filled.
    """

    def advance(row: jax.Array, carry: tuple[TrainState, Table]) -> tuple[TrainState, Table]:
        state, metrics = step(ppo, carry[0])
        return state, carry[1].with_row(row, metrics)

    blank = Table.blank(step.eval_shape(ppo, state)[1], MAX_CHUNK)
    return jax.lax.fori_loop(0, count, advance, (state, blank))


def score_runs(ppo: PPO, state: TrainState) -> tuple[Evaluation, jax.Array]:
    """A diverged run plays with all weights at zero, which is the random policy."""
    weights: Weights = state.learner.weights
    weights = jax.tree.map(lambda x: jnp.where(state.diverged, 0, x), weights)
    return play_episodes(ppo, weights, state.key)


def signature(ppo: PPO) -> tuple[Any, ...]:
    """Equal for two PPOs that can share a compiled program."""
    leaves, structure = jax.tree.flatten(ppo)
    return structure, tuple(getattr(leaf, "shape", ()) for leaf in leaves)


def stack(ppos: Sequence[PPO]) -> PPO:
    """One PPO whose leaves have a leading axis of runs."""
    return jax.tree.map(lambda *leaves: np.array(leaves, _shape(leaves[0]).dtype), *ppos)


def _shape(leaf: Any) -> jax.ShapeDtypeStruct:
    """Python's numbers stay weakly typed, as they are in the pure functions."""
    kind = jax.typeof(leaf)
    return jax.ShapeDtypeStruct(kind.shape, kind.dtype, weak_type=kind.weak_type)


class Program:
    """Compiles `start`, `advance` and `score` in the background, for blocks of one shape."""

    def __init__(
        self, structure: Any, leaves: tuple[Any, ...], device: jax.Device, modes: tuple[Any, ...]
    ) -> None:
        self._device, self._width, self._modes = device, leaves[0].shape[0], dict(modes)
        ppos = structure.unflatten(leaves)
        # Blocks are wider than one run only where every core already has its own.
        self._threads = self._width == 1 and estimate_bytes(ppos) >= THREADS_PAY_FROM_BYTES
        seeds = jax.ShapeDtypeStruct((self._width,), np.uint32)
        count = jax.ShapeDtypeStruct((), np.int32)
        start = background.submit(self._trace, jax.vmap(start_runs), ppos, seeds)
        self.state_shapes: Future[TrainState] = background.submit(lambda: start.result().out_info)

        def then(effort: int, function: Callable[..., Any], *more: Any) -> Future[Any]:
            def build() -> Any:
                lowered = self._trace(function, ppos, self.state_shapes.result(), *more)
                return self._compile(lowered, effort)

            return background.submit(build)

        self.advance = then(compiler.TRAINING, jax.vmap(advance_runs, (0, 0, None)), count)
        self.start = background.submit(lambda: self._compile(start.result(), compiler.RUN_ONCE))
        self.score = then(compiler.EVALUATION, jax.vmap(score_runs))

    def bytes_needed(self) -> int:
        """Call once `advance` is compiled."""
        need = self.advance.result().memory_analysis()
        return need.argument_size_in_bytes + need.output_size_in_bytes + need.temp_size_in_bytes

    def _trace(self, function: Callable[..., Any], *arguments: Any) -> Any:
        on_device = jax.sharding.SingleDeviceSharding(self._device)
        # Tracing holds the GIL anyway; in turn, the first program can start compiling sooner.
        with _lock, in_modes(self._modes), using_form(self._device.platform):
            shapes = jax.tree.map(lambda x: _shape(x).update(sharding=on_device), arguments)
            return jax.jit(function).lower(*shapes)

    def _compile(self, lowered: Any, effort: int) -> Any:
        platform, cores = self._device.platform, usable_cores()
        return lowered.compile(compiler.compiler_options(platform, effort, cores, self._threads))


_program = lru_cache(maxsize=64)(Program)
_cache_lock = threading.Lock()


def program_for(ppos: Sequence[PPO], device: jax.Device) -> Program:
    """The program for a block's runs, made at most once however many workers ask."""
    leaves, structure = jax.tree.flatten(ppos[0])
    shapes = tuple(x.update(shape=(len(ppos), *x.shape)) for x in map(_shape, leaves))
    with _cache_lock:
        return _program(structure, shapes, device, tuple(current_modes().items()))


def forget_programs() -> None:
    _program.cache_clear()
