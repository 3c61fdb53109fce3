"""Upgoing advantages (Vinyals et al., 2019): follow the rollout while it beats the critic.

ppo-jax run CartPole-v1 advantage=gae,experiments/ideas/upgo.py:UPGO
"""

import jax.numpy as jnp

import ppo_jax


class UPGO(ppo_jax.Advantage):
    def __call__(self, experience):
        later = jnp.where(experience.terminated, 0.0, experience.next_value)
        surprise = experience.reward + experience.gamma * later - experience.value
        goes_on = ~(experience.terminated | experience.truncated)
        follows = goes_on & (jnp.roll(surprise, -1, axis=0) >= 0)
        advantage = ppo_jax.discounted_sum(surprise, experience.gamma * follows)
        target = ppo_jax.GAE()(experience)[1]  # the critic still learns the policy's own value
        return (advantage, target), {"followed_share": follows.mean()}
