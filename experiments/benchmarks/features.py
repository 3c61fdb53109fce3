"""Each feature at a usual size and at ten times it, from the command line and from Python.

    python experiments/benchmarks/features.py [FEATURE ...]

A command is a second start, with its report. A call is the second in its process, and draws only
where the feature is the report. Only a size that needs another width of block compiles.
"""

import argparse
import itertools
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from commands import python
from timing import header, row, seconds

import ppo_jax

IDEAS = Path(__file__).resolve().parents[1] / "ideas"
ENV, GRID, SEEDS, FOLDERS = "CartPole-v1", {"c_entropy": [0, 0.01]}, 16, 2
SWEEPS = {
    "plain": (ENV, {}),
    "own loss": (ENV, {"loss": f"{IDEAS}/huber.py:Huber"}),
    "extension": (ENV, {"extension": "rnd"}),
    "wrappers": (ENV, {"wrapper": "sticky_actions+frame_stack"}),
    "eval_every": (ENV, {"eval_every": 4000}),
    "keep_every": (ENV, {"keep_every": 4000}),
    "suite": ("pgx/minatar-breakout", {"total_steps": 8192, "eval_episodes": 16}),
}
FEATURES = [*SWEEPS, "auto", "evaluate", "report"]
COLUMNS = ["Feature", "Command", "Ten times it", "Call", "Ten times it"]

_numbers = itertools.count()


def new_folder() -> str:
    return f"out-{next(_numbers)}"


def command(*words: object) -> None:
    python("-m", "ppo_jax", *words, "--out", new_folder())


def as_words(grid: dict) -> list[str]:
    return [f"{name}={','.join(map(str, values))}" for name, values in grid.items()]


def sweep(env: str, grid: dict, seeds: int | str) -> list[Callable[[], object]]:
    return [
        partial(command, "run", env, *as_words(grid), "--seeds", seeds),
        lambda: ppo_jax.run(ppo_jax.Sweep(env, grid, seeds), new_folder(), progress=False),
    ]


def trained(seeds: int, first_seed: int = 0) -> Path:
    asked = ppo_jax.Sweep(ENV, GRID, seeds, first_seed=first_seed)
    return ppo_jax.run(asked, new_folder(), progress=False).path


def ways_to_use(feature: str, scale: int) -> list[Callable[[], object]]:
    """The command, and the call."""
    if feature == "auto":
        return sweep(ENV, {"c_entropy": [x / (10 * scale) for x in range(2 * scale)]}, "auto")
    if feature == "evaluate":
        folder, grid = trained(SEEDS * scale), {"env.length": [0.5, 1, 2]}
        return [
            partial(command, "evaluate", folder, *as_words(grid)),
            lambda: ppo_jax.evaluate_folder(folder, grid, new_folder(), progress=False),
        ]
    if feature == "report":
        folders = [trained(SEEDS, SEEDS * place) for place in range(FOLDERS * scale)]
        return [
            partial(command, "report", *folders),
            lambda: ppo_jax.report(ppo_jax.load(*folders), out=new_folder()),
        ]
    env, settings = SWEEPS[feature]
    return sweep(env, GRID | {name: [x] for name, x in settings.items()}, SEEDS * scale)


def measure(feature: str) -> list[str]:
    cells = [feature]
    for usual, large in zip(ways_to_use(feature, 1), ways_to_use(feature, 10), strict=True):
        usual()
        cells += [f"{seconds(way):.1f} s" for way in (usual, large)]
    return cells


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="*", default=FEATURES)
    features = parser.parse_args().features
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        print(header(COLUMNS))
        for name in features:
            print(row(measure(name)), flush=True)
