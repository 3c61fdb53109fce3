"""Turns the loop's records into those that parts are given.

What no part reads is never computed: JAX drops it from the program.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ppo_jax.algorithm.networks import BOTH, run_networks
from ppo_jax.algorithm.policy import policy_at
from ppo_jax.algorithm.records import Batch, Inputs, Stage, Weights
from ppo_jax.config.ppo import PPO
from ppo_jax.parts.records import Experience, Networks, Outputs, Terms
from ppo_jax.settings.contract import Caller
from ppo_jax.speed.forms import PLAIN, using_form


def experience_of(
    ppo: PPO, weights: Weights, batch: Batch, next_value: Array, truncated: Array, stage: Stage
) -> Experience:
    """`batch` is a whole rollout, whose advantages and targets are not read."""
    features = ppo.task.observations.features
    return Experience(
        observation=features(batch.inputs.observation),
        next_observation=features(batch.next_observation),
        action=batch.sample,
        log_prob=batch.log_prob,
        reward=batch.reward,
        value=batch.value,
        next_value=next_value,
        terminated=batch.terminated,
        truncated=truncated,
        gamma=ppo.gamma,
        gae_lambda=ppo.gae_lambda,
        progress=stage.progress,
        key=stage.key,
        networks=networks_on(ppo, weights, batch.inputs, batch.value.shape),
        actions=ppo.task.actions,
    )


def terms_of(ppo: PPO, weights: Weights, batch: Batch, stage: Stage, call: Caller) -> Terms:
    """Run the networks on a minibatch. What layers and the distribution log goes to `call`."""
    features = ppo.task.observations.features
    compact = features(batch.compact_observation)
    run = run_networks(ppo, weights, batch.inputs, BOTH, compact, with_dropout=True)
    call.add("A layer", run.metrics)
    heads, observation, old = _in_rows(
        (run.heads, batch.inputs.observation, batch._replace(inputs=None))  # type: ignore[arg-type]
    )
    policy = policy_at(ppo, heads["actor"].result, observation, call)
    log_prob = policy.log_prob(old.sample)
    return Terms(
        ratio=jnp.exp(log_prob - old.log_prob),
        log_prob=log_prob,
        old_log_prob=old.log_prob,
        advantage=old.advantage,
        policy=policy,
        old_policy=policy_at(ppo, old.outputs, observation),
        value=heads["critic"].result,
        old_value=old.value,
        target=old.target,
        features=heads["actor"].features,
        critic_features=heads["critic"].features,
        observation=features(observation),
        next_observation=features(old.next_observation),
        action=old.sample,
        reward=old.reward,
        terminated=old.terminated,
        clip_eps=ppo.clip_eps,
        clip_value=ppo.clip_value,
        progress=stage.progress,
        key=stage.key,
        networks=networks_on(ppo, weights, batch.inputs, log_prob.shape),
        actions=ppo.task.actions,
    )


def networks_on(ppo: PPO, weights: Weights, inputs: Inputs, shape: tuple[int, ...]) -> Networks:
    """For a part that sees the steps of `inputs` with the leading axes `shape`."""

    def reshaped(tree: Any, old: tuple[int, ...], new: tuple[int, ...]) -> Any:
        return jax.tree.map(lambda leaf: leaf.reshape(new + leaf.shape[len(old) :]), tree)

    def run(observation: Any, params: Any) -> Outputs:
        steps, own = inputs.starts.shape, weights._replace(params=params)
        features = reshaped(observation, shape, steps)
        with using_form(PLAIN):  # the faster forms have a gradient, but no `jax.jvp`
            found = run_networks(
                ppo, own, inputs, BOTH, features, with_dropout=True, with_layers=True
            )
        heads, layers, seen = reshaped(
            (found.heads, found.layers, inputs.observation), steps, shape
        )
        actor, critic = heads["actor"], heads["critic"]
        policy = policy_at(ppo, actor.result, seen)
        return Outputs(policy, critic.result, actor.features, critic.features, layers)

    return Networks(weights.params, run)


def with_own_key(view: Any, number: int) -> Any:
    """So that two parts never draw the same numbers."""
    return view._replace(key=jax.random.fold_in(view.key, number))


def _in_rows(tree: Any) -> Any:
    """[L, S, ...] -> [L * S, ...]"""
    return jax.tree.map(
        lambda leaf: leaf.reshape(leaf.shape[0] * leaf.shape[1], *leaf.shape[2:]), tree
    )
