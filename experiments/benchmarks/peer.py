"""Rejax on a workload. As a script, it is the whole process that a Rejax user would run."""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import flax.linen as nn
import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import rejax
from gymnax.wrappers.compat import LegacyStepAPIWrapper
from rejax.networks import MLP, DiscretePolicy, VNetwork
from workloads import Workload, named


class FiveValues(LegacyStepAPIWrapper):
    """Rejax expects gymnax 0.x, and deep-copies its environment."""

    def __deepcopy__(self, memo):
        return self


class Convolved(nn.Module):
    """The torso of network=cnn at its defaults, which Rejax lacks."""

    hidden: tuple[int, ...]
    activation: Callable

    @nn.compact
    def __call__(self, image):
        image = self.activation(nn.Conv(16, (3, 3), padding="VALID")(image))
        return MLP(self.hidden, self.activation)(image)


class ConvolvedPolicy(DiscretePolicy):
    def setup(self):
        self.features = Convolved(self.hidden_layer_sizes, self.activation)
        self.action_logits = nn.Dense(self.action_dim)


class ConvolvedValue(VNetwork):
    @nn.compact
    def __call__(self, image):
        return nn.Dense(1)(Convolved(self.hidden_layer_sizes, self.activation)(image)).squeeze(1)


def make(workload: Workload) -> rejax.PPO:
    settings = workload.settings
    env, params = gymnax.make(workload.env)
    hidden = tuple(map(int, settings["network.hidden"].split("x")))
    if settings["network"] == "gru":  # Rejax has none: a dense layer of the same arithmetic
        hidden = (*hidden, 6 * 64)
    ppo = rejax.PPO.create(
        env=FiveValues(env),
        env_params=params,
        agent_kwargs={"hidden_layer_sizes": hidden, "activation": settings["network.activation"]},
        num_envs=settings["num_envs"],
        num_steps=settings["rollout_length"],
        num_epochs=settings["num_epochs"],
        num_minibatches=settings["num_minibatches"],
        learning_rate=settings["learning_rate"],
        max_grad_norm=0.5,
        total_timesteps=settings["total_steps"],
        eval_freq=settings["total_steps"],
        skip_initial_evaluation=True,
    )
    if settings["network"] == "cnn":
        ppo = ppo.replace(
            actor=ConvolvedPolicy(ppo.actor.action_dim, hidden, ppo.actor.activation),
            critic=ConvolvedValue(hidden, ppo.actor.activation),
        )
    return ppo.replace(eval_callback=lambda *_: jnp.zeros(()))  # it does not even evaluate


def compile_training(workload: Workload, parts: int = 1) -> Callable[[], None]:
    """`jit(vmap(train))`, on all runs at once or on `parts` equal shares in as many threads."""
    ppo = make(workload)
    width = -(-workload.runs // parts)
    keys = np.resize(jax.random.split(jax.random.PRNGKey(0), workload.seeds), (parts, width, 2))
    coefficients = np.resize(np.repeat(workload.c_entropy, workload.seeds), (parts, width))
    coefficients = coefficients.astype(np.float32)

    def train(key, c_entropy):
        return jax.tree.leaves(ppo.replace(ent_coef=c_entropy).train(key))

    with jax.default_matmul_precision("float32"):
        compiled = jax.jit(jax.vmap(train)).lower(keys[0], coefficients[0]).compile()

    def run() -> None:
        with ThreadPoolExecutor(parts) as pool:
            list(pool.map(lambda *x: jax.block_until_ready(compiled(*x)), keys, coefficients))

    return run


if __name__ == "__main__":
    compile_training(named(sys.argv[1]))()
