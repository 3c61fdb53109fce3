"""Steps a second beside Rejax, with compilation left out of both.

    python experiments/benchmarks/throughput.py [WORKLOAD ...] [--rounds 3]

We are timed through ppo_jax.run, with planning, metrics, the final evaluation and saving.
"""

import argparse
import platform
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import peer
from timing import header, interleaved, mean_ratios, ratios, row, seconds, with_spread
from workloads import APART, IN_THE_MEAN, WORKLOADS, Workload, named

import ppo_jax
from ppo_jax.execution.devices import find_hardware

COLUMNS = [
    "Workload",
    "Runs",
    "ppo_jax steps/s",
    "Rejax steps/s",
    "Over Rejax",
    "Over Rejax split by hand",
    "Share of the limit",
    "Compilation, ours / Rejax's",
]


def train_ours(workload: Workload) -> None:
    grid = {"c_entropy": workload.c_entropy}
    sweep = ppo_jax.Sweep(
        workload.env, grid, workload.seeds, settings=workload.settings, preset="none"
    )
    with tempfile.TemporaryDirectory() as out:
        runs = ppo_jax.run(sweep, out, progress=False).runs
    assert runs["steps"].sum() == workload.steps and (runs["status"] == "done").all()


def flops_a_step(workload: Workload) -> float:
    """Dense matrix arithmetic: one pass to act and value, then forward and back in each epoch."""
    ppo = ppo_jax.PPO.for_env(workload.env, preset="none", **workload.settings)
    params = jax.eval_shape(ppo_jax.init, ppo, jax.random.key(0)).learner.weights.params
    forward = 0
    for leaf in jax.tree.leaves(params):
        positions = 8 * 8 if leaf.ndim == 4 else 1  # of a 3x3 window on a MinAtar screen
        forward += 2 * leaf.size * positions * (leaf.ndim > 1)
    first = 4 * 16 * 9 * 8 * 8 if workload.settings["network"] == "cnn" else None
    first = 2 * 2 * (first or ppo.task.observations.num_features * ppo.network.hidden[0])
    return forward + ppo.num_epochs * (3 * forward - first)  # observations need no gradient


def measured_flops(workers: int) -> float:
    """The best rate of large float32 products on all workers at once."""
    size, repeats = (512, 40) if jax.default_backend() == "cpu" else (8192, 10)
    matrix = jax.device_put(np.full((size, size), 1 / size, np.float32))

    @jax.jit
    def chain(x):
        return jax.lax.fori_loop(0, repeats, lambda _, y: jax.lax.dot(y, x, precision="highest"), x)

    def all_at_once() -> None:
        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(lambda x: chain(x).block_until_ready(), [matrix] * workers))

    return workers * repeats * 2 * size**3 / min(seconds(all_at_once) for _ in range(10))


def compare(name: str, rounds: int, workers: int, flops: float) -> tuple[list[str], dict]:
    """The row's cells, and each peer's ratios."""
    workload = named(name)
    jax.clear_caches()
    ours_first = seconds(lambda: train_ours(workload))
    start = time.perf_counter()
    contenders = {"ours": lambda: train_ours(workload), "rejax": peer.compile_training(workload)}
    rejax_compiles = time.perf_counter() - start
    if min(workers, workload.runs) > 1:
        contenders["split"] = peer.compile_training(workload, min(workers, workload.runs))

    times = interleaved(contenders, rounds)
    ours, rejax = statistics.median(times["ours"]), statistics.median(times["rejax"])
    over = {x: ratios(times[x], times["ours"]) for x in ("rejax", "split") if x in times}
    return [
        name,
        str(workload.runs),
        f"{workload.steps / ours / 1000:,.0f}k",
        f"{workload.steps / rejax / 1000:,.0f}k",
        with_spread(over["rejax"]),
        with_spread(over["split"]) if "split" in over else "",
        f"{workload.steps * flops_a_step(workload) / flops / ours:.0%}",
        f"{ours_first - ours:.1f} s / {rejax_compiles:.1f} s",
    ], over


def table(names: list[str], rounds: int) -> Iterator[str]:
    """Markdown, a line at a time."""
    jax.config.update("jax_enable_compilation_cache", False)
    hardware = find_hardware("auto")
    workers = len(hardware.workers)
    flops = measured_flops(workers)
    yield (
        f"{hardware.name}, {flops / 1e9:,.0f} GFLOP/s; Python {platform.python_version()}, "
        f"jax {jax.__version__}; "
        f"medians of {rounds} interleaved rounds\n"
    )
    yield header(COLUMNS)
    counted = []
    for name in names:
        cells, over = compare(name, rounds, workers, flops)
        counted += [over] if name in IN_THE_MEAN else []
        yield row(cells)
        if name == IN_THE_MEAN[-1] and len(counted) == len(IN_THE_MEAN):
            means = [with_spread(mean_ratios(x[key] for x in counted)) for key in over]
            yield row(["Geometric mean", "", "", "", *means, "", ""])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(WORKLOADS)}, drawn-N, or all")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    chosen = arguments.workloads or ["small", "minatar"]
    for line in table([*IN_THE_MEAN, *APART] if chosen == ["all"] else chosen, arguments.rounds):
        print(line, flush=True)
