"""Whole processes: `ppo-jax run` beside a Rejax script for the same work.

    python experiments/benchmarks/commands.py [WORKLOAD ...] [--rounds 3]

Both sides keep their compiled programs, Rejax in JAX's persistent cache. Each round begins with
empty caches, and times a first and a second start of each. Ours also evaluates, saves and writes
its report, and its second start has seeds that are new to it.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import header, mean_ratios, ratios, row, seconds, with_spread
from workloads import named

ROWS = ["grid", "minatar", "wide", "odd", "1-run"]
COLUMNS = ["Workload", "Our first start", "Rejax's", "Over Rejax"]
COLUMNS += ["Our second start", "Rejax's", "Over Rejax"]


def python(*words: object, **variables: object) -> None:
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    command = [sys.executable, *map(str, words)]
    subprocess.run(command, check=True, capture_output=True, env=environment)


def ours(name: str, scratch: str, start: int) -> None:
    workload = named(name)
    settings = workload.settings | {"c_entropy": ",".join(map(str, workload.c_entropy))}
    words = [f"{key}={value}" for key, value in settings.items()]
    words += ["--seeds", workload.seeds, "--first-seed", start * workload.seeds]
    words += ["--preset", "none", "--out", Path(scratch, str(start))]
    python("-m", "ppo_jax", "run", workload.env, *words, XDG_CACHE_HOME=scratch)


def rejax(name: str, scratch: str, start: int) -> None:
    python(
        Path(__file__).with_name("peer.py"),
        name,
        JAX_COMPILATION_CACHE_DIR=Path(scratch, "jax"),
        JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0,
    )


def one_round(name: str) -> list[float]:
    """Our first start, Rejax's, our second start, and Rejax's."""
    with tempfile.TemporaryDirectory() as scratch:
        return [seconds(partial(side, name, scratch, n)) for n in (0, 1) for side in (ours, rejax)]


def cells(our_times: list[float], their_times: list[float]) -> list[str]:
    medians = [f"{statistics.median(times):.1f} s" for times in (our_times, their_times)]
    return [*medians, with_spread(ratios(their_times, our_times))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=ROWS)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MPLCONFIGDIR"] = folder  # so that its list of fonts outlives each cache
        python("-c", "import matplotlib.pyplot")
        print(header(COLUMNS))
        firsts, laters = [], []
        for workload_name in arguments.workloads:
            rounds = [one_round(workload_name) for _ in range(arguments.rounds)]
            our_first, their_first, our_second, their_second = zip(*rounds, strict=True)
            firsts.append(ratios(their_first, our_first))
            laters.append(ratios(their_second, our_second))
            both = *cells(our_first, their_first), *cells(our_second, their_second)
            print(row([workload_name, *both]), flush=True)
        first, second = (with_spread(mean_ratios(x)) for x in (firsts, laters))
        print(row(["Geometric mean", "", "", first, "", "", second]))
