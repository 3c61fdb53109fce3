"""Time and peak memory of sweeps of many short runs, and of long runs. Each has its own process.

python experiments/benchmarks/scale.py
"""

import multiprocessing
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor

# Settings, seeds, steps a run.
SIZES = [(32, 32, 1024), (100, 100, 1024), (1, 2, 100_000), (1, 2, 10_000_000)]


def measure(settings: int, seeds: int, steps: int) -> str:
    from throughput import seconds

    import ppo_jax
    from ppo_jax.sweeps.runner import job_for_sweep

    short = {"total_steps": steps, "num_epochs": 1, "eval_episodes": 4}
    grid = {"c_entropy": [index / 1000 for index in range(settings)]}
    sweep = ppo_jax.Sweep("CartPole-v1", grid, seeds, settings=short, preset="none")
    with tempfile.TemporaryDirectory() as out:
        plan = seconds(lambda: job_for_sweep(sweep, out, "auto", None))
        train = seconds(lambda: ppo_jax.run(sweep, out, progress=False))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        load = seconds(lambda: ppo_jax.load(out).runs)
    times = f"{plan:.2f} s | {train:.0f} s | {load:.2f} s"
    return f"| {settings * seeds:,} | {steps:,} | {times} | {peak:,.0f} MiB |"


if __name__ == "__main__":
    print("| Runs | Steps a run | Plan | Train | Load | Peak memory |\n" + "|---" * 6 + "|")
    for size in SIZES:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            print(process.submit(measure, *size).result(), flush=True)
