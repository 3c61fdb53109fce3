"""Acts on the environment's own observations, outside training."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from ppo_jax.algorithm.networks import ACTOR, network_keys, one_step, run_networks
from ppo_jax.algorithm.policy import choose, draw_noise, log_volume, policy_at
from ppo_jax.algorithm.records import Memory, TrainState, Weights
from ppo_jax.config.ppo import PPO
from ppo_jax.envs.observations import Packed
from ppo_jax.envs.wrappers import Wrapper
from ppo_jax.errors import InputError
from ppo_jax.speed.keys import any_key


@partial(jax.jit, static_argnames="greedy")
def select_action(
    ppo: PPO,
    state: TrainState | Weights,
    obs: Any,
    key: Array,
    memory: Array | None = None,
    greedy: bool = False,
) -> tuple[Any, Array, Array]:
    """An action for one observation or a batch, its log-probability, and the policy's entropy.

    The action is ready for the environment, and the other two are in its units. For a Gaussian
    they are those of the draw before it was clipped to the bounds.

    Without `memory` (see `remember`), `obs` begins an episode.
    """
    batch, observation, outputs, _ = _read(ppo, state, obs, memory, key)
    sample = choose(ppo, outputs, observation, draw_noise(ppo, key, outputs.shape[:1]), greedy)
    policy, volume = policy_at(ppo, outputs, observation), log_volume(ppo)
    action = jax.vmap(ppo.task.translate)(ppo.task.actions.for_env(sample))
    results = action, policy.log_prob(sample) - volume, policy.entropy() + volume
    return jax.tree.map(lambda x: x.reshape(batch + x.shape[1:]), results)


@jax.jit
def remember(ppo: PPO, state: TrainState | Weights, obs: Any, memory: Array | None = None) -> Array:
    """The memory [..., size] to pass with the observation that follows `obs`.

    It holds the state of a recurrent network, and that of wrappers such as `frame_stack`.
    """
    batch, _, _, after = _read(ppo, state, obs, memory, any_key())
    return after.reshape(batch + after.shape[1:])


def memory_size(ppo: PPO) -> int:
    """Of what `remember` returns."""
    if not ppo.task.changes_observations:
        return ppo.network.memory_size
    states = jax.eval_shape(ppo.task.reset, any_key()).wrapper_states
    size = sum(leaf.size for leaf in jax.tree.leaves(states))
    return ppo.network.memory_size + (size and size + 1)


def weights_of(state: TrainState | Weights) -> Weights:
    return state if isinstance(state, Weights) else state.learner.weights


def _read(
    ppo: PPO, state: TrainState | Weights, obs: Any, memory: Array | None, key: Array
) -> tuple[tuple[int, ...], Packed, Array, Array]:
    """The leading axes of `obs`; then, in rows, what the agent sees, its outputs and its memory."""
    packed = ppo.task.env_observations.pack(obs)
    batch, size = packed[0].shape[:-1], memory_size(ppo)
    memory = jnp.zeros((*batch, size), jnp.float32) if memory is None else memory
    starts = jnp.zeros(batch, bool).ravel()
    packed, memory = jax.tree.map(lambda x: x.reshape(starts.size, x.shape[-1]), (packed, memory))
    own, of_wrappers = jnp.split(memory, [ppo.network.memory_size], axis=1)
    seeing_key, network_key = jax.random.split(jax.random.fold_in(key, 2**31))
    if ppo.task.changes_observations:
        keys = jax.random.split(seeing_key, starts.shape)
        packed, of_wrappers = jax.vmap(partial(_through_wrappers, ppo))(packed, of_wrappers, keys)
    inputs = one_step(
        packed, starts, Memory(own, own), network_keys(ppo, network_key, starts.shape)
    )
    actor = run_networks(ppo, weights_of(state), inputs, ACTOR).heads["actor"]
    return batch, packed, actor.result[0], jnp.concatenate([actor.memories[0], of_wrappers], 1)


def _through_wrappers(ppo: PPO, packed: Packed, row: Array, key: Array) -> tuple[Packed, Array]:
    """`row` is 1 and then the wrappers' states, or zeros where an episode begins."""
    for wrapper in ppo.task.wrappers:
        if all(wrapper.definer(name) is not Wrapper for name in ("init", "step", "observation")):
            raise InputError(
                f"{type(wrapper).__name__} may change its state in `step`, which a policy cannot "
                "follow outside training."
            )
    first = ppo.task.observe_packed(packed, None, key)
    if not row.size:
        return first[0], row
    flat, unravel = ravel_pytree(first[1])
    later = ppo.task.observe_packed(packed, unravel(row[1:].astype(flat.dtype)), key)
    seen, states = jax.tree.map(partial(jnp.where, row[0] == 1), later, first)
    return seen, jnp.append(jnp.float32(1), ravel_pytree(states)[0].astype(jnp.float32))
