"""The intrinsic curiosity module (Pathak et al., 2017), for one discrete action.

ppo-jax run MountainCar-v0 extension=none,experiments/ideas/icm.py:ICM
"""

import flax.linen as nn
import jax.numpy as jnp
import optax

import ppo_jax


class Models(nn.Module):
    @nn.compact
    def __call__(self, steps, options):
        """The forward model's error on each step, and the inverse model's."""
        embed = nn.Sequential([nn.Dense(32), nn.tanh])
        both = steps.observation, steps.next_observation
        before, after = (embed(x.reshape(*steps.action.shape, -1)) for x in both)
        logits = nn.Dense(options)(nn.relu(nn.Dense(32)(jnp.concatenate([before, after], -1))))
        cause = jnp.concatenate([before, nn.one_hot(steps.action, options)], -1)
        forward = optax.l2_loss(nn.Dense(32)(nn.relu(nn.Dense(32)(cause))), after).mean(-1)
        return forward, optax.softmax_cross_entropy_with_integer_labels(logits, steps.action)


class ICM(ppo_jax.Extension):
    weight: float = 1.0

    def init_params(self, example):
        return Models().init(example.key, example, example.actions.options)

    def reward(self, params, state, experience):
        curiosity = Models().apply(params, experience, experience.actions.options)[0]
        return experience.reward + self.weight * curiosity, {"curiosity": curiosity.mean()}

    def loss(self, params, state, terms):
        forward, inverse = Models().apply(params, terms, terms.actions.options)
        return 0.2 * forward + 0.8 * inverse, {"inverse_loss": inverse.mean()}
