"""The other trainers of the suites' tasks: Navix's PPO, Brax's PPO, and optimistic resets."""

from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import rejax

RESETS_SHARED_BY = 16  # environments, as in Craftax's baselines


class Optimistic(rejax.PPO):
    """Makes a few fresh states a step, and hands them to the environments that ended.

    If more end than there are states, some begin in the same world.
    """

    @property
    def vmap_step(self):
        def step(keys, states, actions, params):
            play = jax.vmap(self.env.step, (0, 0, 0, None))
            obs, states, reward, done, info = play(keys, states, actions, params)
            reset_keys = jax.random.split(
                jax.random.fold_in(keys[0], 1), len(done) // RESETS_SHARED_BY
            )
            share = (done.cumsum() - 1) % len(reset_keys)

            def choose(fresh, old):
                return jax.vmap(jnp.where)(done, fresh[share], old)

            fresh = self.vmap_reset(reset_keys, params)
            return *jax.tree.map(choose, fresh, (obs, states)), reward, done, info

        return step


def navix_ppo(task: str, hparams: dict, seeds: range) -> Callable[[], np.ndarray]:
    """A compiled function that gives each seed's return over the last tenth of training."""
    import navix
    from navix.agents import PPO, ActorCritic, PPOHparams

    env = navix.make(task)
    view, space = env.observation_fn, env.observation_space
    env = env.replace(
        observation_fn=lambda state: view(state).ravel(),
        observation_space=space.replace(shape=(int(np.prod(space.shape)),)),
    )
    agent = PPO(hparams=PPOHparams(**hparams), network=ActorCritic(len(env.action_set)), env=env)

    def train(key):
        logs = agent.train(key)[1]
        returns, ended = (
            next(x for name, x in logs.items() if name.endswith(wanted))
            for wanted in ("returns", "done_mask")
        )
        late = slice(-max(len(ended) // 10, 1), None)
        return returns[late].mean(where=ended[late])

    keys = jax.vmap(jax.random.PRNGKey)(np.array(seeds))
    compiled = jax.jit(jax.vmap(train)).lower(keys).compile()
    return lambda: np.asarray(compiled(keys))


def brax_ppo(task: str, seed: int, **options) -> dict:
    from brax import envs
    from brax.training.agents.ppo import train

    # Brax's trainer calls this, and JAX no longer has it.
    vars(jax).setdefault(
        "device_put_replicated",
        lambda tree, devices: jax.tree.map(lambda x: jnp.asarray(x)[None], tree),
    )
    jax.clear_caches()  # it compiles anew each time, and old programs use up the memory maps
    env = envs.get_environment(task)
    return train.train(env, episode_length=1000, num_eval_envs=16, seed=seed, **options)[2]


def brax_return(task: str, options: dict, seed: int) -> float:
    """The final return with sampled actions, with Brax's own networks."""
    return float(brax_ppo(task, seed, **options)["eval/episode_reward"])


def brax_seconds(task: str, options: dict, hidden: tuple[int, ...], seed: int) -> float:
    """The time to train our network. Brax compiles in the first of four equal epochs."""
    from brax.training.agents.ppo import networks

    sizes = {"policy_hidden_layer_sizes": hidden, "value_hidden_layer_sizes": hidden}
    same_network = partial(networks.make_ppo_networks, **sizes, activation=nn.tanh)
    trained = []

    def note(step, metrics):
        trained.append(metrics.get("training/walltime", 0.0))

    brax_ppo(task, seed, num_evals=5, network_factory=same_network, progress_fn=note, **options)
    return 4 * np.median(np.diff(trained[-4:]))
