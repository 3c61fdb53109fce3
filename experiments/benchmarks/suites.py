"""The suites' tasks beside the trainers that their users would take. Needs the `suites` extra.

    python experiments/benchmarks/suites.py speed [ROW ...] [--rounds 3]
    python experiments/benchmarks/suites.py learning [TASK ...]

Speed is on the same work, and leaves compilation out. Learning is at equal steps, with our preset
on both sides, and for Navix also with its PPO's own defaults.
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable

import jax
import numpy as np
import peer
import suite_peers
from throughput import train_ours
from timing import header, ratios, row, seconds, with_spread
from workloads import OF_SUITES, Workload

import ppo_jax

SEEDS = range(1000, 1005)
# Whole updates, so that every trainer gets the same number of steps.
STEPS = {
    "brax/inverted_pendulum": 2 * 163_840,
    "brax/hopper": 6 * 163_840,
    "navix/Navix-DoorKey-8x8-v0": 2**20,
}


def as_brax_has_it(ppo: ppo_jax.PPO) -> dict:
    return {
        "num_timesteps": ppo.total_steps,
        "num_envs": ppo.num_envs,
        "batch_size": ppo.num_envs // ppo.num_minibatches,
        "unroll_length": ppo.rollout_length,
        "num_minibatches": ppo.num_minibatches,
        "num_updates_per_batch": ppo.num_epochs,
        "learning_rate": ppo.learning_rate,
        "entropy_cost": ppo.c_entropy,
        "discounting": ppo.gamma,
        "normalize_observations": ppo.normalize_observations,
    }


def as_navix_has_it(ppo: ppo_jax.PPO) -> dict:
    return {
        "budget": ppo.total_steps,
        "num_envs": ppo.num_envs,
        "num_steps": ppo.rollout_length,
        "num_minibatches": ppo.num_minibatches,
        "num_epochs": ppo.num_epochs,
        "lr": ppo.learning_rate,
        "ent_coef": ppo.c_entropy,
    }


def peers_for(workload: Workload) -> dict[str, Callable[[], float]]:
    """Each gives the seconds that the whole workload takes."""
    suite, _, task = workload.env.partition("/")
    ppo = ppo_jax.PPO.for_env(workload.env, preset="none", **workload.settings)
    if suite == "brax":
        given = task, as_brax_has_it(ppo), ppo.network.hidden
        return {
            "Brax's PPO": lambda: sum(
                suite_peers.brax_seconds(*given, x) for x in range(workload.runs)
            )
        }
    compiled = {
        "Rejax": peer.compile_training(workload),
        "Rejax split by hand": peer.compile_training(workload, 2),
    }
    if suite == "navix":
        compiled["Navix's PPO"] = suite_peers.navix_ppo(
            task, as_navix_has_it(ppo), range(workload.runs)
        )
    if suite == "craftax":
        compiled["optimistic resets"] = peer.compile_training(
            workload, trainer=suite_peers.Optimistic
        )
        compiled["those, split by hand"] = peer.compile_training(
            workload, 2, suite_peers.Optimistic
        )
    return {name: lambda run=run: seconds(run) for name, run in compiled.items()}


def speed(names: list[str], rounds: int) -> None:
    print(header(["Workload", "Runs", "Our steps/s", "Peer", "We are faster by"]))
    for name in names or OF_SUITES:
        workload = OF_SUITES[name]
        train_ours(workload)
        timers = {"ours": lambda w=workload: seconds(lambda: train_ours(w)), **peers_for(workload)}
        by_round = [[timer() for timer in timers.values()] for _ in range(rounds)]
        ours, *others = zip(*by_round, strict=True)
        rate = f"{workload.steps / statistics.median(ours) / 1000:,.0f}k"
        peers = zip([*timers][1:], others, strict=True)
        for peer_name, theirs in sorted(peers, key=lambda pair: statistics.median(pair[1])):
            over = with_spread(ratios(theirs, ours))  # the fastest peer comes first
            print(row([name, str(workload.runs), rate, peer_name, over]), flush=True)


def learning(envs: list[str]) -> None:
    print(header(["Task", "Steps", "Trainer", "Mean return", "Each seed"]))
    for env in envs or STEPS:
        budget = {"total_steps": STEPS[env]}
        ppo, task = ppo_jax.PPO.for_env(env, **budget), env.partition("/")[2]
        with tempfile.TemporaryDirectory() as out:
            sweep = ppo_jax.Sweep(env, settings=budget, seeds=len(SEEDS), first_seed=SEEDS[0])
            runs = ppo_jax.run(sweep, out, progress=False).runs
        if env.startswith("brax"):
            theirs = [suite_peers.brax_return(task, as_brax_has_it(ppo), x) for x in SEEDS]
            scores = {"our settings": theirs, "ppo_jax": runs["eval_return"]}
        else:
            ways = {
                "its defaults": {"budget": ppo.total_steps},
                "our settings": as_navix_has_it(ppo),
            }
            scores = {name: suite_peers.navix_ppo(task, x, SEEDS)() for name, x in ways.items()}
            scores["ppo_jax"] = runs["train_return"]
        for name, values in scores.items():
            trainer = name if name == "ppo_jax" else f"the suite's PPO, {name}"
            each = ", ".join(f"{value:.4g}" for value in values)
            print(
                row([env, f"{ppo.total_steps:,}", trainer, f"{np.mean(values):.4g}", each]),
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "learning"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print(f"jax {jax.__version__}\n")
    if arguments.what == "speed":
        speed(arguments.names, arguments.rounds)
    else:
        learning(arguments.names)
