"""The time to a published score on the classic tasks: our presets, beside Rejax's tuned settings.

    python experiments/benchmarks/targets.py [TASK ...]

Rejax trains in stretches of half its own budget, until its mean reaches the target or three budgets
are spent. It gets a time only where it reached the target. Neither side's compilation is timed,
and only ours includes the evaluation.
"""

import sys
import tempfile
import time

import jax
import jax.numpy as jnp
import numpy as np
import rejax
from peer import environment
from rejax.evaluate import evaluate
from timing import header, row, seconds

import ppo_jax

SEEDS, FIRST_SEED, MOST_BUDGETS = 16, 9000, 3
TARGETS = {
    "CartPole-v1": 490,
    "Acrobot-v1": -80,
    "Pendulum-v1": -172,
    "MountainCar-v0": -118,
    "MountainCarContinuous-v0": 92,
}
# The values of configs/gymnax in Rejax's repository, where they are not its defaults.
# It has none that are tuned for MountainCar.
SMALL = {"num_envs": 5, "num_steps": 100, "num_epochs": 5, "num_minibatches": 5}
SMALL |= {"learning_rate": 7.5e-4, "max_grad_norm": 0.5, "total_timesteps": 100_000}
SMALL |= {"agent_kwargs": {"activation": "tanh"}}
TUNED = {
    "CartPole-v1": SMALL,
    "Acrobot-v1": SMALL | {"normalize_observations": True},
    "Pendulum-v1": {
        "agent_kwargs": {"activation": "swish"},
        "num_envs": 100,
        "num_steps": 100,
        "num_epochs": 10,
        "num_minibatches": 10,
        "learning_rate": 1e-3,
        "max_grad_norm": 10,
        "total_timesteps": 150_000,
        "gamma": 0.995,
        "ent_coef": 0.0,
        "normalize_observations": True,
    },
    "MountainCarContinuous-v0": {
        **SMALL,
        "agent_kwargs": {"activation": "relu"},
        "num_epochs": 10,
        "num_minibatches": 10,
        "learning_rate": 3e-4,
        "max_grad_norm": 10,
        "total_timesteps": 200_000,
        "gamma": 0.9,
        "ent_coef": 0.0,
    },
}


def ours(env: str) -> tuple[float, float]:
    """Seconds, and the mean return."""
    sweep, scores = ppo_jax.Sweep(env, seeds=SEEDS, first_seed=FIRST_SEED), []

    def train() -> None:
        with tempfile.TemporaryDirectory() as out:
            scores.append(ppo_jax.run(sweep, out, progress=False).runs["eval_return"].mean())

    train()
    return seconds(train), scores[-1]


def theirs(env: str) -> tuple[float, float, int]:
    """Seconds, the mean return and the steps. It has no schedule, so training just goes on."""
    made, params = environment(env, auto_reset=True)
    half = TUNED[env]["total_timesteps"] // 2
    options = {**TUNED[env], "total_timesteps": half, "eval_freq": half}
    options["agent_kwargs"] = dict(options["agent_kwargs"])
    ppo = rejax.PPO.create(env=made, env_params=params, skip_initial_evaluation=True, **options)
    ppo = ppo.replace(eval_callback=lambda *_: jnp.zeros(()))
    state = jax.jit(jax.vmap(ppo.init_state))(jax.random.split(jax.random.PRNGKey(0), SEEDS))

    def mean_return(state):
        given = ppo.make_act(state), state.rng, ppo.env, ppo.env_params
        return evaluate(*given, 64, params.max_steps_in_episode)[1].mean()

    go_on = jax.jit(jax.vmap(lambda state: ppo.train(train_state=state)[0]))
    score_of, state = jax.jit(jax.vmap(mean_return)), jax.tree.map(np.asarray, state)
    go_on, took = go_on.lower(state).compile(), 0.0
    steps, score = 0, -np.inf
    while score < TARGETS[env] and steps < MOST_BUDGETS * 2 * half:
        start = time.perf_counter()
        state = jax.tree.map(np.asarray, go_on(state))
        took, steps = took + time.perf_counter() - start, steps + half
        score = float(score_of(state).mean())
    return took, score, steps


if __name__ == "__main__":
    print(header(["Task", "Target", "Our return", "Seconds", "Rejax's", "Its steps", "Seconds"]))
    for task in sys.argv[1:] or TARGETS:
        took, score = ours(task)
        cells = [task, str(TARGETS[task]), f"{score:.1f}", f"{took:.1f}"]
        if task in TUNED:
            took, score, steps = theirs(task)
            cells += [f"{score:.1f}", f"{steps:,}", f"{took:.1f}" * (score >= TARGETS[task])]
        print(row(cells), flush=True)
