"""Checks that a GPU computes what the CPU does, then times it beside Rejax. `make gpu` runs it.

    python experiments/benchmarks/gpu.py [--device cpu]

Each line also goes to runs/gpu.md at once, so a time limit loses only the row at hand.
`--device cpu` rehearses the script.
"""

import argparse
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import throughput
from timing import header, row
from workloads import ON_A_GPU

import ppo_jax
from ppo_jax.execution.devices import find_hardware

ONE_UPDATE = {"num_envs": 4, "rollout_length": 16, "total_steps": 64, "eval_episodes": 2}
CASES = [
    ("Pendulum-v1", "mlp"),
    ("CartPole-v1", "gru"),
    ("Breakout-MinAtar", "cnn"),
]
ROUNDING = 2e-4  # a fifth of one of the update's sixteen steps
SOLVED = 475


def train(sweep: ppo_jax.Sweep, device: str) -> tuple[float, np.ndarray]:
    """The mean return, and the first run's weights."""
    with tempfile.TemporaryDirectory() as out:
        results = ppo_jax.run(sweep, out, device=device, progress=False)
        weights = np.concatenate([array.ravel() for array in results.weights(0).values()])
    return results.runs["eval_return"].mean(skipna=False), weights


def checks(device: str) -> Iterator[tuple[str, str, bool]]:
    for env, network in CASES:
        settings = {**ONE_UPDATE, "network": network, "precision": "float32"}
        sweep = ppo_jax.Sweep(env, settings=settings, preset="none")
        gap = np.abs(train(sweep, device)[1] - train(sweep, "cpu")[1]).max()
        yield f"{network} on {env}: one update, against the CPU's", f"{gap:.0e}", gap < ROUNDING
    sweep = ppo_jax.Sweep("CartPole-v1", seeds=16, settings={"precision": "bfloat16"})
    score = train(sweep, device)[0]
    yield "CartPole's preset in bfloat16, 16 seeds", f"{score:.1f}", score > SOLVED
    sweep = ppo_jax.Sweep("CartPole-v1", seeds=16)
    (score, weights), (_, again) = train(sweep, device), train(sweep, device)
    yield "CartPole's preset, 16 seeds", f"{score:.1f}", score > SOLVED
    yield "The same again, bit for bit (not promised)", str((weights == again).all()), True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu")
    device, failed = parser.parse_args().device, []
    try:
        find_hardware(device)
    except ppo_jax.InputError as error:
        parser.error(str(error))

    def checked() -> Iterator[str]:
        for name, result, passed in checks(device):
            failed.extend([] if passed else [name])
            yield row([name, result, "yes" if passed else "NO"])

    names = [*ON_A_GPU] if device == "gpu" else [*ON_A_GPU][:1]
    lines = [header(["Check", "Result", "Passed"])], checked(), [""], throughput.table(names, 3)
    Path("runs").mkdir(exist_ok=True)
    with Path("runs/gpu.md").open("w", buffering=1) as file:
        for line in itertools.chain(*lines):
            print(line, flush=True)
            print(line, file=file)
    raise SystemExit(f"Failed: {'; '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
