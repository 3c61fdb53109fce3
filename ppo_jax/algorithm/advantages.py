"""Turns a rollout into a batch to learn from: values, the training reward, and advantages."""

import chex
import jax
import jax.numpy as jnp
from jax import Array

from ppo_jax.algorithm import normalize
from ppo_jax.algorithm.networks import CRITIC, compact, one_step, run_networks
from ppo_jax.algorithm.policy import policy_at
from ppo_jax.algorithm.records import Actors, Batch, Learner, Memory, Rollout, Stage, Weights
from ppo_jax.algorithm.views import experience_of, terms_of, with_own_key
from ppo_jax.config.ppo import PPO
from ppo_jax.envs.observations import Packed
from ppo_jax.parts.records import Experience
from ppo_jax.settings.contract import Caller
from ppo_jax.speed.rare import where_needed


def with_advantages(
    ppo: PPO, learner: Learner, actors: Actors, rollout: Rollout, stage: Stage, call: Caller
) -> tuple[Batch, Experience, Array]:
    """Run the critic over a rollout that left the environments as `actors`.

    Returns:
        The batch [T, B], the same as parts see it, and the critic's next memory [B, M].
    """
    weights, inputs, outcome = learner.weights, rollout.inputs, rollout.outcome
    observation = compact(ppo, inputs.observation)
    features = ppo.task.observations.features(observation)
    critic = run_networks(ppo, weights, inputs, CRITIC, features).heads["critic"]
    batch = Batch(
        inputs=inputs,
        compact_observation=observation,
        next_observation=outcome.final_observation,
        outputs=rollout.outputs,
        sample=rollout.sample,
        log_prob=policy_at(ppo, rollout.outputs, inputs.observation).log_prob(rollout.sample),
        reward=normalize.scale_rewards(ppo, learner, outcome.reward),
        terminated=outcome.terminated if ppo.bootstrap_timeouts else outcome.ended,
        value=critic.result,
        advantage=None,  # type: ignore[arg-type]
        target=None,  # type: ignore[arg-type]
    )
    if ppo.entropy_in == "reward":
        batch = batch._replace(reward=batch.reward + _bonus(ppo, weights, batch, stage, call))

    next_value = _next_values(ppo, weights, actors, rollout, batch.value, critic.memories)
    experience = experience_of(ppo, weights, batch, next_value, outcome.truncated, stage)
    for index, (extension, own) in enumerate(zip(ppo.extension, learner.extensions, strict=True)):
        given = own.params, own.state, with_own_key(experience, 2 + index)
        experience = experience._replace(reward=call(extension, "reward", *given, like=batch.value))
    like = batch.value, batch.value
    advantage, target = call(ppo.advantage, "__call__", with_own_key(experience, 1), like=like)

    batch = batch._replace(reward=experience.reward, advantage=advantage, target=target)
    chex.assert_shape([batch.log_prob, batch.reward], (ppo.rollout_length, ppo.num_envs))
    return batch, experience, critic.memories[-1]


def _bonus(ppo: PPO, weights: Weights, batch: Batch, stage: Stage, call: Caller) -> Array:
    """[T, B]"""
    log_prob = batch.log_prob.ravel()
    terms = with_own_key(terms_of(ppo, weights, batch, stage, Caller()), 0)
    terms = terms._replace(
        ratio=jnp.ones_like(log_prob), log_prob=log_prob, policy=terms.old_policy
    )
    method = "as_reward" if ppo.bonus.vouches("as_reward", "__call__") else "__call__"
    return stage.c_entropy * call(ppo.bonus, method, terms, like=log_prob).reshape(
        batch.value.shape
    )


def _next_values(
    ppo: PPO, weights: Weights, actors: Actors, rollout: Rollout, value: Array, memories: Array
) -> Array:
    """[T, B] The value of where each step led, unless it terminated."""

    def value_of(observation_and_memory: tuple[Packed, Array]) -> Array:
        observation, memory = observation_and_memory
        inputs = one_step(observation, jnp.zeros(ppo.num_envs, bool), Memory(memory, memory))
        return run_networks(ppo, weights, inputs, CRITIC).heads["critic"].result[0]

    last = value_of((actors.situation.observation, memories[-1]))
    following = jax.lax.concatenate([value[1:], last[None]], 0)
    if not ppo.bootstrap_timeouts:
        return following
    cut_off = rollout.outcome.final_observation, memories
    return where_needed(rollout.outcome.truncated, value_of, cut_off, following)
