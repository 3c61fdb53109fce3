"""Potential-based reward shaping (Ng et al., 1999) for MountainCar: speed is worth having.

ppo-jax run MountainCar-v0 wrapper=experiments/ideas/shaping.py:Momentum wrapper.weight=0,100
"""

import jax.numpy as jnp

import ppo_jax


class Momentum(ppo_jax.Wrapper):
    weight: float = 100.0
    gamma: float = 0.99  # with the run's own gamma, the best policy stays the same

    def reward(self, transition):
        before = jnp.abs(transition.observation[1])
        after = jnp.where(transition.terminated, 0.0, jnp.abs(transition.next_observation[1]))
        shaping = self.weight * (self.gamma * after - before)
        return transition.reward + shaping, {"shaping": shaping}
