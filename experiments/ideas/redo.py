"""Counts the dormant neurons of the actor's first layer, and recycles them (Sokar et al., 2023).

ppo-jax run CartPole-v1 network.activation=relu extension=experiments/ideas/redo.py:ReDo
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

import ppo_jax


class ReDo(ppo_jax.Extension):
    threshold: float = 0.1  # of a neuron's mean activity over its layer's
    every: int = 10  # updates

    def init_state(self, example):
        return 0

    def after_update(self, update, experience):
        layers = experience.networks(params=update.network_params).layers
        activity = nn.relu(layers["actor"]["Dense_0"]).mean((0, 1))
        dormant = activity <= self.threshold * activity.mean()
        recycled = dormant & ((update.state + 1) % self.every == 0)

        params = jax.tree.map(jnp.asarray, update.network_params)  # a copy, to write into
        layer, following = params["actor"]["Dense_0"], params["actor"]["Dense_1"]
        fresh = nn.initializers.orthogonal(2**0.5)(experience.key, layer["kernel"].shape)
        layer["kernel"] = jnp.where(recycled[None, :], fresh, layer["kernel"])
        layer["bias"] = jnp.where(recycled, 0.0, layer["bias"])
        following["kernel"] = jnp.where(recycled[:, None], 0.0, following["kernel"])
        after = update._replace(state=update.state + 1, network_params=params)
        return after, {"dormant_share": dormant.mean()}
