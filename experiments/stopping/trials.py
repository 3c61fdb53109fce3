"""Whether `tune` finds as good a winner when it stops hopeless trials early.

    python experiments/stopping/trials.py

Each search has seeds of its own. Both winners are scored on the same fresh seeds.
"""

import tempfile

import numpy as np

import ppo_jax

RANGES = {
    "learning_rate": "log(1e-4,1e-1)",
    "gae_lambda": "uniform(0.5,1)",
    "gamma": "uniform(0.9,0.999)",
    "c_entropy": "log(1e-4,0.3)",
}
# Short, so that settings matter and no trial reaches the ceiling.
BUDGETS = {"CartPole-v1": 8_000, "Acrobot-v1": 16_000, "Pendulum-v1": 16_000}
SHAPE = {"num_envs": 8, "rollout_length": 64, "eval_episodes": 16, "normalize_rewards": True}
SEARCHES = 4


def search(env: str, number: int, early_stop: bool) -> tuple[float, int]:
    """The winner's mean return, and the runs that the search took."""
    settings = SHAPE | {"total_steps": BUDGETS[env]}
    sweep = ppo_jax.Sweep(env, RANGES, 4, settings=settings, first_seed=4 * number, preset="none")
    with tempfile.TemporaryDirectory() as out:
        ppo_jax.tune(sweep, out, trials=48, early_stop=early_stop, progress=False)
        fresh = ppo_jax.load(f"{out}/confirm").runs
        return fresh["eval_return"].mean(), len(ppo_jax.load(out).runs)


for env in BUDGETS:
    for early_stop in (False, True):
        scores, runs = np.array([search(env, x, early_stop) for x in range(SEARCHES)]).T
        each = ", ".join(f"{score:.0f}" for score in scores)
        print(
            f"| {env} | {early_stop} | {runs.mean():.0f} | {scores.mean():.0f} | {each} |",
            flush=True,
        )
