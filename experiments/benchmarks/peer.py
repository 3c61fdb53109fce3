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
from jax.flatten_util import ravel_pytree
from recurrent_peer import Recurrent, RecurrentPPO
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


def environment(name: str, auto_reset: bool) -> tuple:
    if name.startswith("jumanji/"):
        from rejax.compat import jumanji2gymnax

        # Its own takes today's tracers for containers, and never returns.
        jumanji2gymnax.flatten_obs = lambda obs: ravel_pytree(obs)[0].astype(jnp.float32)
    if name.startswith("craftax/"):
        from craftax.environment_base import spaces

        spaces.Discrete = gymnax.environments.spaces.Discrete  # the only one that Rejax knows
    if "/" in name:  # Rejax's own adapters, which it must make itself
        return name, {} if auto_reset else {"auto_reset": False}
    env, params = gymnax.make(name)
    return FiveValues(env), params


def make(workload: Workload, trainer: type[rejax.PPO] = rejax.PPO) -> rejax.PPO:
    settings = workload.settings
    env, params = environment(workload.env, auto_reset=trainer is rejax.PPO)
    hidden = tuple(map(int, settings["network.hidden"].split("x")))
    ppo = (RecurrentPPO if settings["network"] == "gru" else trainer).create(
        env=env,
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
    if settings["network"] == "gru":
        actor, critic = Recurrent(hidden, ppo.actor.action_dim), Recurrent(hidden, 1)
        ppo = ppo.replace(actor=actor, critic=critic)
    return ppo.replace(eval_callback=lambda *_: jnp.zeros(()))  # it does not even evaluate


def compile_training(
    workload: Workload, parts: int = 1, trainer: type[rejax.PPO] = rejax.PPO
) -> Callable[[], None]:
    """`jit(vmap(train))`, on all runs at once or on `parts` equal shares in as many threads."""
    ppo = make(workload, trainer)
    width = -(-workload.runs // parts)
    keys = np.resize(jax.random.split(jax.random.PRNGKey(0), workload.seeds), (parts, width, 2))
    coefficients = np.resize(np.repeat(workload.c_entropy, workload.seeds), (parts, width))
    coefficients = coefficients.astype(np.float32)

    def train(key, c_entropy):
        return jax.tree.leaves(ppo.replace(ent_coef=c_entropy).train(key))

    is_exact = workload.settings["precision"] == "float32"
    with jax.default_matmul_precision("float32" if is_exact else None):
        compiled = jax.jit(jax.vmap(train)).lower(keys[0], coefficients[0]).compile()

    def run() -> None:
        with ThreadPoolExecutor(parts) as pool:
            list(pool.map(lambda *x: jax.block_until_ready(compiled(*x)), keys, coefficients))

    return run


if __name__ == "__main__":
    compile_training(named(sys.argv[1]))()
