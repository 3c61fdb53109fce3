"""Kernel launches and memory traffic of one update on an H100, beside Rejax. `make counts` runs it.

    python experiments/benchmarks/counts.py [WORKLOAD:RUNS ...] [--precision float32]

These are counts from the compiler, and no timings. Launches bound a small sweep, and traffic a
large one. Rejax always computes in float32 here, which counts the same as its default TF32.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import peer
from cards import H100, lowered_for
from kernels import Program
from timing import header, row
from workloads import named

import ppo_jax
from ppo_jax.execution.programs import start_runs

ROWS = [
    *("small:16", "minatar:16", "cnn:16", "gru:16", "odd:16", "drawn-1:16", "drawn-2:16"),
    *("small:2048", "minatar:128", "cnn:128", "gru:512", "wide:512", "drawn-1:512", "drawn-2:512"),
]
COLUMNS = ["Workload", "Runs", "Launches", "Rejax's", "Fewer by", "GB", "Rejax's", "Less by"]


def counted(update: Callable[..., Any], *arguments: Any) -> tuple[Program, float]:
    lowered, start = lowered_for(H100, jax.vmap(update), *arguments), time.perf_counter()
    return Program(lowered.compile().as_text()), time.perf_counter() - start


def compare(name: str, runs: int, precision: str) -> list[str]:
    workload, keys = named(name), np.zeros((runs, 2), np.uint32)
    settings = workload.settings | {"precision": precision}
    ppo = ppo_jax.PPO.for_env(workload.env, preset="none", **settings)
    ppos = jax.eval_shape(jax.vmap(lambda: ppo, axis_size=runs))
    ours, took = counted(ppo_jax.step, ppos, jax.eval_shape(jax.vmap(start_runs), ppos, keys[:, 0]))
    rejax = peer.make(workload)
    with jax.default_matmul_precision("float32"):
        state = jax.eval_shape(jax.vmap(rejax.init_state), keys)
        theirs, theirs_took = counted(rejax.train_iteration, state)
    return [
        *(name, f"{runs:,}", f"{ours.launches:,}", f"{theirs.launches:,}"),
        f"{theirs.launches / ours.launches:.1f}x",
        *(f"{ours.bytes / 1e9:.3g}", f"{theirs.bytes / 1e9:.3g}"),
        f"{theirs.bytes / ours.bytes:.1f}x",
        f"{took / theirs_took:.1f}x",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=ROWS)
    parser.add_argument("--precision", default="float32")
    arguments = parser.parse_args()
    print(f"jax {jax.__version__}\n\n{header([*COLUMNS, 'Time to compile, over theirs'])}")
    for workload_name, _, count in (word.partition(":") for word in arguments.rows):
        print(row(compare(workload_name, int(count), arguments.precision)), flush=True)
