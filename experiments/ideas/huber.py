"""PPO with a Huber loss for the value.

ppo-jax run CartPole-v1 loss=experiments/ideas/huber.py:Huber loss.delta=1,10
"""

import optax

import ppo_jax


class Huber(ppo_jax.Clipped):
    delta: float = ppo_jax.setting(1.0, "Errors beyond this count linearly.", above=0)

    def value_loss(self, terms):
        return optax.huber_loss(terms.value, terms.target, delta=self.delta)
