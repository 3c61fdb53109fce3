"""Whole processes: `ppo-jax run` on a second start, beside a Rejax script for the same work.

    python experiments/benchmarks/commands.py [WORKLOAD ...] [--rounds 3]

Ours also evaluates, saves and writes its report. Each timed start has seeds that are new to it.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import header, interleaved, ratio, row, seconds
from workloads import named

COLUMNS = ["Workload", "First start", "Second start", "Rejax script", "Over Rejax", "Compiled anew"]


def python(*words: object) -> None:
    subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)


def compare(name: str, rounds: int, scratch: Path) -> list[str]:
    workload, starts = named(name), itertools.count()
    cache = scratch / "cache"
    os.environ["XDG_CACHE_HOME"] = str(cache)

    def ours() -> None:
        start = next(starts)
        settings = workload.settings | {"c_entropy": ",".join(map(str, workload.c_entropy))}
        words = [f"{key}={value}" for key, value in settings.items()]
        words += ["--seeds", workload.seeds, "--first-seed", start * workload.seeds]
        words += ["--preset", "none", "--out", scratch / str(start)]
        python("-m", "ppo_jax", "run", workload.env, *words)

    def programs() -> int:
        return len(list(cache.glob("ppo_jax/executables/*.bin")))

    first, compiled = seconds(ours), programs()
    peer = Path(__file__).with_name("peer.py")
    times = interleaved({"ours": ours, "rejax": lambda: python(peer, name)}, rounds)
    return [
        name,
        *(f"{x:.1f} s" for x in (first, *map(statistics.median, times.values()))),
        ratio(times["rejax"], times["ours"]),
        f"{programs() - compiled} of {compiled} programs",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["grid"])
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MPLCONFIGDIR"] = folder  # so that its list of fonts outlives each cache
        python("-c", "import matplotlib.pyplot")
        print(header(COLUMNS))
        for workload_name in arguments.workloads:
            cells = compare(workload_name, arguments.rounds, Path(folder, workload_name))
            print(row(cells), flush=True)
