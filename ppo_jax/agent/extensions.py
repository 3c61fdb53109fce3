"""All of a run's extensions as one. Each takes its turn on what the one before it left."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from ppo_jax.agent.agent import Agent
from ppo_jax.agent.descent import initial_optimizer_state
from ppo_jax.agent.forward import no_memory
from ppo_jax.algorithm.records import ExtensionState, Inputs, Learner, Weights
from ppo_jax.config.ppo import PPO
from ppo_jax.parts.checked import FIRST_EXPERIENCE_KEY, FIRST_TERMS_KEY
from ppo_jax.parts.records import Experience, Terms, Update
from ppo_jax.settings.contract import checked_call, strongly_typed, with_own_key, with_usable_keys


@dataclass(frozen=True)
class Extensions:
    ppo: PPO

    def init(self, weights: Weights, key: Array) -> tuple[ExtensionState, ...]:
        states = []
        for place, extension in enumerate(self.ppo.extension):
            example = self._example(weights, jax.random.fold_in(key, place))
            params = with_usable_keys(extension.init_params, with_own_key(example, 0))
            state = with_usable_keys(extension.init_state, with_own_key(example, 1))
            params, state = strongly_typed((params, state))
            optimizer = initial_optimizer_state(self.ppo, params, type(extension).__name__)
            states.append(ExtensionState(params, optimizer, state))
        return tuple(states)

    def reward(self, learner: Learner, experience: Experience) -> Array:
        """[T, B] The reward to learn from."""
        for place, extension in enumerate(self.ppo.extension):
            own = learner.extensions[place]
            given = own.params, own.state, with_own_key(experience, FIRST_EXPERIENCE_KEY + place)
            reward = checked_call(extension, "reward", *given, like=experience.value)
            experience = experience._replace(reward=reward)
        return experience.reward

    def loss(self, learner: Learner, terms: Terms) -> Array | float:
        """[] The sum of their mean losses."""
        total = 0.0
        for place, extension in enumerate(self.ppo.extension):
            own = learner.extensions[place]
            given = own.params, own.state, with_own_key(terms, FIRST_TERMS_KEY + place)
            loss = checked_call(extension, "loss", *given, like=terms.ratio, or_scalar=True)
            total += loss.mean()
        return total

    def after_update(self, learner: Learner, experience: Experience) -> Learner:
        params, optimizer, states = learner.weights.params, learner.optimizer, []
        first_key = FIRST_EXPERIENCE_KEY + len(self.ppo.extension)  # after those of `reward`
        for place, extension in enumerate(self.ppo.extension):
            own = learner.extensions[place]
            before = Update(own.params, own.state, params, optimizer)
            seen = with_own_key(experience, first_key + place)
            after = checked_call(extension, "after_update", before, seen, like=before)
            params, optimizer = after.network_params, after.optimizer_state
            states.append(own._replace(params=after.params, state=after.state))
        weights = learner.weights._replace(params=params)
        return learner.replace(weights=weights, optimizer=optimizer, extensions=tuple(states))

    def _example(self, weights: Weights, key: Array) -> Experience:
        """A rollout of zeros."""
        ppo, task = self.ppo, self.ppo.task
        shape, action = (ppo.rollout_length, ppo.num_envs), task.actions.blank_sample()
        zeros, observation = jnp.zeros(shape, jnp.float32), task.observations.blank(*shape)
        inputs = Inputs(observation, zeros > 0, no_memory(ppo, 1, ppo.num_envs))
        return Experience(
            observation=task.observations.features(observation),
            next_observation=task.observations.features(observation),
            action=jnp.broadcast_to(action, shape + action.shape),
            log_prob=zeros,
            reward=zeros,
            value=zeros,
            next_value=zeros,
            terminated=zeros > 0,
            truncated=zeros > 0,
            gamma=ppo.gamma,
            gae_lambda=ppo.gae_lambda,
            progress=jnp.float32(0),
            key=key,
            networks=Agent(ppo, weights).networks(inputs, shape),
            actions=task.actions,
        )
