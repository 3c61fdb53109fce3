"""Results folders with made-up scores, so that the analysis can be tested on known ones."""

import itertools
import math

import numpy as np

import ppo_jax
from ppo_jax.results.blocks import Block, BlockRecord
from ppo_jax.results.folder import Folder
from ppo_jax.results.plans import Config, Plan, RunId

COLUMNS = ["episode_return", "entropy_bits", "approx_kl", "clip_fraction", "deterministic_share"]
COLUMNS += ["action_probability_0", "action_probability_1"]
RANDOM_RETURN = 22.0


def write(path, grid, score, seeds=10, envs=("CartPole-v1",), points=20):
    """`score(settings, seed)` gives a return, "diverged" or "unfinished"."""
    configs = [
        Config(env, {"c_entropy": 0.01, **dict(zip(grid, values, strict=True))})
        for env in envs
        for values in itertools.product(*grid.values())
    ]
    git = {"git_commit": None, "git_dirty": False}
    folder = Folder(path)
    folder.add_plans(
        [Plan(configs, dict.fromkeys(envs, range(seeds)), {}, [], "ppo-jax run <x>", "", git)]
    )
    for config in configs:
        scores = {
            seed: score({"env": config.env, **config.settings}, seed) for seed in range(seeds)
        }
        scores = {seed: value for seed, value in scores.items() if value != "unfinished"}
        if not scores:
            continue
        outcomes, curves = zip(*(_run(value, points) for value in scores.values()), strict=True)
        block = Block(tuple(RunId(config.id, seed) for seed in scores), seeds)
        steps = list(range(1000, 1000 * points + 1, 1000))
        origin = {"versions": {"jax": "0"}, "device": "cpu"}
        arrays = {"curves": np.array(curves, np.float32)}
        folder.save_finished(
            BlockRecord(block, points, list(outcomes), COLUMNS, steps, [origin], 0, arrays)
        )
    return ppo_jax.load(path)


def _run(value, points):
    outcome = {"max_entropy_nats": math.log(2), "steps": 1000 * points, "status": "done"}
    if value == "diverged":
        outcome |= {"status": value, "steps": 2000, "random_return": RANDOM_RETURN}
        value = RANDOM_RETURN
    else:
        outcome |= {"eval_return": value, "greedy_return": -value, "entropy_nats": 0.1}
    rise = np.minimum(np.linspace(0, 3, points), 1)
    curves = [
        value * rise,
        1 - 0.9 * rise,
        0.01 * rise,
        0.1 * rise,
        rise,
        (1 + rise) / 2,
        (1 - rise) / 2,
    ]
    return outcome, np.stack(curves, -1)
