"""A learning rate of its own for the critic.

ppo-jax run CartPole-v1 optimizer=experiments/ideas/two_learning_rates.py:TwoRates \
    optimizer.critic_factor=1,3,10
"""

import optax

import ppo_jax


class TwoRates(ppo_jax.Optimizer):
    critic_factor: float = 3.0

    def transform(self, learning_rate):
        rates = {False: learning_rate, True: self.critic_factor * learning_rate}
        return optax.multi_transform(
            {is_critic: ppo_jax.Adam().transform(rate) for is_critic, rate in rates.items()},
            lambda params: {name: name in ("critic", "value_head") for name in params},
        )
