"""A state-dependent entropy coefficient: more bonus where the critic expects less.

ppo-jax run CartPole-v1 bonus=shannon,experiments/ideas/state_dependent_entropy.py:Hopeless
"""

import jax

import ppo_jax


class Hopeless(ppo_jax.Bonus):
    sharpness: float = 1.0

    def __call__(self, terms):
        value = terms.old_value
        shortfall = (value.mean() - value) / (value.std() + 1e-8)
        weight = 2 * jax.nn.sigmoid(self.sharpness * shortfall)
        return weight * terms.policy.entropy(), {"weight_spread": weight.std()}
