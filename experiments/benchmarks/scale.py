"""Sweeps of many short runs, and of long runs, each in its own process; then the small costs.

python experiments/benchmarks/scale.py
"""

import multiprocessing
import resource
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from commands import python
from timing import header, interleaved, row, seconds

import ppo_jax

# Settings, seeds, steps a run.
SIZES = [(32, 32, 1024), (100, 100, 1024), (1, 2, 100_000), (1, 2, 10_000_000)]


def measure(settings: int, seeds: int, steps: int, out: Path) -> list[str]:
    from ppo_jax.execution.runner import Runner

    short = {"total_steps": steps, "num_epochs": 1, "eval_episodes": 4}
    grid = {"c_entropy": [index / 1000 for index in range(settings)]}
    sweep = ppo_jax.Sweep("CartPole-v1", grid, seeds, settings=short, preset="none")
    plan = seconds(lambda: Runner().dry_run(sweep, out))
    train = seconds(lambda: ppo_jax.run(sweep, out, progress=False))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    load = seconds(lambda: ppo_jax.load(out).runs)
    times = f"{plan:.2f} s", f"{train:.0f} s", f"{load:.2f} s"
    return [f"{settings * seeds:,}", f"{steps:,}", *times, f"{peak:,.0f} MiB"]


def small_costs(many_runs: Path, scratch: Path) -> dict[str, float]:
    from ppo_jax.execution.trainer import Trainer

    steps = "A checkpoint of a block of solved CartPole runs", "Its evaluation"
    times, finish = {}, Trainer._finish

    def timed_finish(trainer: Trainer, custom_metrics) -> None:
        def evaluate() -> None:
            trainer._scored = -1, None  # or it would remember the last
            trainer._score()

        calls = trainer._save_checkpoint, evaluate
        finish(trainer, custom_metrics)  # waits for the compiler
        times.update(interleaved(dict(zip(steps, calls, strict=True)), 5))

    Trainer._finish = timed_finish
    ppo_jax.run(ppo_jax.Sweep("CartPole-v1", seeds=16), scratch, progress=False)
    commands = {
        "`--help`": lambda: python("-m", "ppo_jax", "--help"),
        "`status`, 1,024 runs": lambda: python("-m", "ppo_jax", "status", many_runs),
        "`report`, 1,024 runs": lambda: python("-m", "ppo_jax", "report", many_runs),
    }
    times |= interleaved(commands, 3)
    return {name: statistics.median(values) for name, values in times.items()}


if __name__ == "__main__":
    print(header(["Runs", "Steps a run", "Plan", "Train", "Load", "Peak memory"]))
    with tempfile.TemporaryDirectory() as folder:
        for index, size in enumerate(SIZES):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                cells = process.submit(measure, *size, Path(folder, str(index))).result()
            print(row(cells), flush=True)
        print(f"\n{header(['What', 'Time'])}")
        for what, time in small_costs(Path(folder, "0"), Path(folder, "small")).items():
            print(row([what, f"{time:.3f} s"]))
