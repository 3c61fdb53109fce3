"""Runs the actor and the critic on observations."""

from collections import defaultdict
from functools import cache
from typing import Any, NamedTuple

import flax
import jax
import jax.numpy as jnp
from jax import Array

from ppo_jax.algorithm import dropout, normalize
from ppo_jax.algorithm.actor_critic import ActorCritic, Head
from ppo_jax.algorithm.records import Inputs, Memory, Weights
from ppo_jax.config.ppo import PPO
from ppo_jax.envs.observations import Observations, Packed
from ppo_jax.errors import InputError
from ppo_jax.parts.networks import BUILT_IN_NETWORKS
from ppo_jax.settings.contract import Caller, with_usable_keys
from ppo_jax.speed.keys import any_key

ACTOR, CRITIC, BOTH = ("actor",), ("critic",), ("actor", "critic")
KNOWN_COLLECTIONS = {"params", "metrics", "intermediates"}


class Run(NamedTuple):
    heads: dict[str, Head]
    metrics: dict[str, Array]  # [] the mean of what layers sowed under each name
    layers: Any  # [L, S, ...] each layer's output, if that was asked for


def initial_weights(ppo: PPO, key: Array) -> Weights:
    networks = _networks(ppo)
    with dropout.switched(False):
        example = _example(networks, ppo.task.observations)
        variables = with_usable_keys(networks.init, key, *example, BOTH)
    for collection in variables.keys() - KNOWN_COLLECTIONS:
        layer = next(iter(flax.traverse_util.flatten_dict(variables[collection])))[-2]
        raise InputError(
            f"{type(ppo.network).__name__} has a layer, {layer}, that keeps {collection}. A "
            "sample's policy must depend on that sample and the parameters alone, or the "
            "probability ratio is wrong. In place of BatchNorm, use LayerNorm."
        )
    return Weights(variables["params"], normalize.initial_observation_moments(ppo))


def no_memory(ppo: PPO, *batch: int) -> Memory:
    return Memory(*[jnp.zeros((*batch, ppo.network.memory_size), jnp.float32)] * 2)


def one_step(observation: Packed, starts: Array, memory: Memory, keys: Any = None) -> Inputs:
    """Arrays [S, ...] as sequences of one step."""
    return jax.tree.map(lambda leaf: leaf[None], Inputs(observation, starts, memory, keys))


def network_keys(ppo: PPO, key: Array, shape: tuple[int, ...]) -> Array | None:
    """For `Inputs.keys`: None unless the network draws random numbers."""
    return jax.random.split(key, shape) if _draws_random_numbers(ppo) else None


def compact(ppo: PPO, observation: Packed) -> Any:
    """Observations [L, S, ...] in the form that this network reads fastest."""
    network = ppo.network
    is_vouched = all(network.vouches("reads_sparse", x) for x in ("features", "unroll"))
    if network.reads_sparse and is_vouched and not ppo.normalize_observations:
        return ppo.task.observations.compact(observation)
    return observation


def run_networks(
    ppo: PPO,
    weights: Weights,
    inputs: Inputs,
    heads: tuple[str, ...],
    features: Any = None,
    with_dropout: bool = False,
    with_layers: bool = False,
) -> Run:
    """Run the networks that `heads` names.

    Args:
        features: What to read in place of the features of `inputs.observation`.
        with_dropout: Whether dropout is on, as it is for the policy that is being trained.
        with_layers: Whether to keep the output of every layer.
    """
    features = ppo.task.observations.features(inputs.observation) if features is None else features
    features = normalize.standardize(ppo, features, weights.observation_moments)
    memory, starts = jax.tree.map(lambda leaf: leaf[0], inputs.memory), inputs.starts

    def run(features: Any, memory: Memory, starts: Array, key: Array | None = None) -> Any:
        return _networks(ppo).apply(
            {"params": weights.params},
            *(features, memory, starts, heads),
            rngs=key,
            mutable=["metrics"],
            capture_intermediates=with_layers and (lambda layer, method: method == "__call__"),
        )

    with dropout.switched(with_dropout):
        if _draws_random_numbers(ppo):
            keys = jnp.broadcast_to(any_key(), starts.shape) if inputs.keys is None else inputs.keys
            found, sown = with_usable_keys(
                dropout.sample_by_sample, run, features, memory, starts, keys
            )
            sown_axes = 2
        else:
            (found, sown), sown_axes = run(features, memory, starts), 0
    layers = _layers(sown.get("intermediates", {}), starts.shape, sown_axes)
    return Run(found, _metrics(sown.get("metrics", {}), sown_axes), layers)


def _networks(ppo: PPO) -> ActorCritic:
    distribution, actions = ppo.distribution, ppo.task.actions
    return ActorCritic(
        ppo.network, distribution.num_outputs(actions), distribution.num_constants(actions)
    )


def _example(networks: ActorCritic, observations: Observations) -> tuple[Any, Memory, Array]:
    memory = jnp.zeros((1, networks.network.memory_size), jnp.float32)
    features = observations.features(observations.blank(1, 1))
    return features, Memory(memory, memory), jnp.ones((1, 1), bool)


def _draws_random_numbers(ppo: PPO) -> bool:
    if type(ppo.network) in BUILT_IN_NETWORKS.values():
        return False
    return _asks_for_a_key(jax.tree.structure(ppo.network), ppo.task.observations)


@cache
def _asks_for_a_key(structure: Any, observations: Observations) -> bool:
    def run_without_one(*floats: Array) -> None:
        networks = ActorCritic(structure.unflatten(floats), 1, 0)
        example = *_example(networks, observations), ACTOR
        with dropout.switched(True):
            networks.apply(networks.init(jax.random.key(0), *example), *example, mutable=True)

    try:
        jax.eval_shape(run_without_one, *[0.0] * structure.num_leaves)
    except flax.errors.InvalidRngError:
        return True
    return False


def _metrics(sown: Any, leading_axes: int) -> dict[str, Array]:
    by_name = defaultdict(list)
    for path, values in flax.traverse_util.flatten_dict(sown).items():
        for value in values if isinstance(values, tuple) else [values]:
            call, mean = Caller(), jnp.mean(jnp.asarray(value, float), tuple(range(leading_axes)))
            call.add(f"The layer {'/'.join(path[:-1])}", {path[-1]: mean})
            by_name[path[-1]].append(call.metrics[path[-1]])
    return {name: jnp.stack(values).mean() for name, values in by_name.items()}


def _layers(captured: Any, batch: tuple[int, ...], leading_axes: int) -> Any:
    """The first output of each innermost layer that has a row for each sample."""
    outputs = {
        path[:-1]: calls[0]
        for path, calls in flax.traverse_util.flatten_dict(captured).items()
        if path[-1] == "__call__" and isinstance(calls[0], jax.Array)
    }
    rows = 1 if leading_axes else batch[0] * batch[1]
    kept = {
        path: output.reshape(*batch, *output.shape[leading_axes + 1 :])
        for path, output in outputs.items()
        if output.shape[leading_axes : leading_axes + 1] == (rows,)
        and not any(other[: len(path)] == path and other != path for other in outputs)
    }
    return flax.traverse_util.unflatten_dict(kept)
