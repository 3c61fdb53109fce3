"""A loss, an entropy rule and a network of your own. sweep.toml trains them.

Each annotated field is a setting, such as `loss.floor`. Floats are swept in one compilation.
"""

import flax.linen as nn
import jax.numpy as jnp

import ppo_jax


class DualClip(ppo_jax.Loss):
    """PPO's clip, and a bound on what one sample with a negative advantage can cost."""

    floor: float = 3.0

    def __call__(self, terms):
        clipped = jnp.clip(terms.ratio, 1 - terms.clip_eps, 1 + terms.clip_eps)
        gain = jnp.minimum(terms.ratio * terms.advantage, clipped * terms.advantage)
        bounded = jnp.maximum(gain, self.floor * terms.advantage)
        return -jnp.where(terms.advantage < 0, bounded, gain)


class Decay(ppo_jax.EntropyRule):
    """Halves the coefficient `halvings` times over training."""

    halvings: float = 4.0

    def coefficient(self, c_entropy, progress, state):
        return c_entropy * 0.5 ** (self.halvings * progress)


class Residual(ppo_jax.Network):
    """One residual block on a vector observation."""

    width: int = 32
    scale: float = 1.0

    def features(self, observation):
        features = nn.tanh(nn.Dense(self.width)(observation))
        return features + self.scale * nn.tanh(nn.Dense(self.width)(features))
