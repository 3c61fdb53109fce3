"""Population-based training (Jaderberg et al., 2017) of c_entropy, on the pure functions.

    python experiments/ideas/population.py

After each round, the worst quarter copies the best and perturbs its coefficient.
"""

import jax
import jax.numpy as jnp

import ppo_jax


def evolve(ppo, key, members=8, rounds=10):
    """The coefficients and the returns of each round, both [rounds, members]."""
    init_key, rounds_key = jax.random.split(key)
    updates, replaced = ppo.total_updates // rounds, members // 4

    def train(c_entropy, state, key):
        own = ppo.replace(c_entropy=c_entropy)
        state, _ = ppo_jax.train(own, state, updates)
        return state, ppo_jax.evaluate(own, state, key).eval_return

    def one_round(population, key):
        coefficients, states = population
        score_key, perturb_key = jax.random.split(key)
        states, returns = jax.vmap(train, (0, 0, None))(coefficients, states, score_key)
        order = jnp.argsort(returns)
        worst, best = order[:replaced], order[-replaced:]
        # A member keeps its own key and environments, so that a copy goes its own way.
        learners = jax.tree.map(lambda leaf: leaf.at[worst].set(leaf[best]), states.learner)
        factors = jax.random.choice(perturb_key, jnp.array([0.5, 2.0]), (replaced,))
        perturbed = coefficients.at[worst].set(factors * coefficients[best])
        return (perturbed, states.replace(learner=learners)), (coefficients, returns)

    states = jax.vmap(ppo_jax.init, (None, 0))(ppo, jax.random.split(init_key, members))
    start = jnp.geomspace(1e-3, 3.0, members), states
    return jax.lax.scan(one_round, start, jax.random.split(rounds_key, rounds))[1]


if __name__ == "__main__":
    history = evolve(ppo_jax.PPO.for_env("MarsRover-v0"), jax.random.key(0))
    for coefficients, returns in zip(*history, strict=True):
        print(f"median c_entropy {jnp.median(coefficients):.3f}   mean return {returns.mean():.1f}")
