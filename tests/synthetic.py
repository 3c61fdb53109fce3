"""Results folders with made-up scores, so that the analysis can be tested on known ones."""

import itertools
import math
from dataclasses import replace

import numpy as np

import ppo_jax
from ppo_jax.results.blocks import Block, BlockRecord
from ppo_jax.results.folder import Folder
from ppo_jax.results.plans import Config, Plan, RunId
from ppo_jax.sweeps.origins import now

COLUMNS = ["episode_return", "entropy_bits", "approx_kl", "clip_fraction", "deterministic_share"]
COLUMNS += ["action_probability_0", "action_probability_1"]
RANDOM_RETURN = 22.0
POINTS = 20


def write(path, grid, score, seeds=10, envs=("CartPole-v1",)):
    """`score(settings, seed)` gives a return, "diverged" or "unfinished"."""
    points = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    configs = [Config(env, {"c_entropy": 0.01, **point}) for env in envs for point in points]
    return write_configs(path, configs, score, seeds)


def write_configs(path, configs, score, seeds=10):
    configs = [replace(x, settings={"total_steps": 1000 * POINTS, **x.settings}) for x in configs]
    git = {"git_commit": None, "git_dirty": False}
    folder, by_env = Folder(path), {config.env: range(seeds) for config in configs}
    folder.add_plans([Plan(configs, by_env, {}, [], "ppo-jax run <x>", now(), git)])
    return fill(folder, score)


def fill(folder, score):
    """Gives a score to each planned run that has none."""
    stored = folder.contents().runs
    for plan in folder.plans():
        for config in plan.configs:
            settings = {"env": config.env, **config.settings}
            seeds = [seed for seed in plan.seeds_of(config) if (config.id, seed) not in stored]
            store(folder, config, {seed: score(settings, seed) for seed in seeds})
            stored |= dict.fromkeys((config.id, seed) for seed in seeds)
    return ppo_jax.load(folder.path)


def store(folder, config, scores):
    scores = {seed: value for seed, value in scores.items() if value != "unfinished"}
    if not scores:
        return
    outcomes, curves = zip(*(_run(value, POINTS) for value in scores.values()), strict=True)
    block = Block(tuple(RunId(config.id, seed) for seed in scores), len(scores))
    steps = list(range(1000, 1000 * POINTS + 1, 1000))
    origin = {"versions": {"jax": "0"}, "device": "cpu"}
    arrays = {"curves": np.array(curves, np.float32)}
    folder.save_finished(
        BlockRecord(block, POINTS, list(outcomes), COLUMNS, steps, [origin], 0, arrays)
    )


def _run(value, points):
    outcome = {"max_entropy_nats": math.log(2), "steps": 1000 * points, "status": "done"}
    if value == "diverged":
        outcome |= {"status": value, "steps": 2000, "random_return": RANDOM_RETURN}
        value = RANDOM_RETURN
    else:
        outcome |= {"eval_return": value, "greedy_return": -value, "entropy_nats": 0.1}
        outcome |= {"eval_length": abs(value)}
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
