"""Rejax's PPO with memory, which it lacks: flax's GRUCell scanned over time, as PureJaxRL has it.

The network is that of network=gru. Rejax supplies the state, the optimiser and the advantages.
"""

import distrax
import flax.linen as nn
import jax
import jax.numpy as jnp
import rejax
from rejax.algos.algorithm import register_init
from rejax.algos.ppo import Trajectory

MEMORY = 64


class Recurrent(nn.Module):
    hidden: tuple[int, ...]
    outputs: int

    @nn.compact
    def unroll(self, memory, obs, starts):
        """[B, M], [T, B, ...], [T, B] -> the last memory and the outputs [T, B, outputs]"""
        features = obs.reshape(*starts.shape, -1)
        for width in self.hidden:
            features = nn.tanh(nn.Dense(width)(features))

        def step(cell, memory, now):
            return cell(jnp.where(now[1][:, None], 0.0, memory), now[0])

        over_time = nn.scan(step, variable_broadcast="params", split_rngs={"params": False})
        memory, features = over_time(nn.GRUCell(MEMORY), memory, (features, starts))
        return memory, nn.Dense(self.outputs)(features)

    def __call__(self, obs, *_):
        """For Rejax to initialise it."""
        return self.unroll(jnp.zeros((1, MEMORY)), obs[None], jnp.ones((1, 1), bool))


class RecurrentPPO(rejax.PPO):
    @register_init
    def initialize_memory(self, rng):
        return {"memory": (jnp.zeros((self.num_envs, MEMORY)),) * 2}

    def run(self, params, memory, obs, starts):
        actor, logits = self.actor.apply(params[0], memory[0], obs, starts, method="unroll")
        critic, value = self.critic.apply(params[1], memory[1], obs, starts, method="unroll")
        return (actor, critic), distrax.Categorical(logits), value[..., 0]

    def look(self, ts):
        params = ts.actor_ts.params, ts.critic_ts.params
        return self.run(params, ts.memory, ts.last_obs[None], ts.last_done[None])

    def act(self, ts, _):
        rng, action_key, env_key = jax.random.split(ts.rng, 3)
        memory, policy, value = self.look(ts)
        action, log_prob = policy.sample_and_log_prob(seed=action_key)
        keys = jax.random.split(env_key, self.num_envs)
        obs, state, reward, done, _ = self.vmap_step(keys, ts.env_state, action[0], self.env_params)
        row = Trajectory(ts.last_obs, action[0], log_prob[0], reward, value[0], done), ts.last_done
        steps = ts.global_step + self.num_envs
        changes = {"env_state": state, "last_obs": obs, "last_done": done, "global_step": steps}
        return ts.replace(rng=rng, memory=memory, **changes), row

    def loss(self, params, memory, steps, starts, advantage, target):
        memory = jax.tree.map(lambda x: x[0], memory)
        _, policy, value = self.run(params, memory, steps.obs, starts)
        ratio, eps = jnp.exp(policy.log_prob(steps.action) - steps.log_prob), self.clip_eps
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        gain = jnp.minimum(ratio * advantage, ratio.clip(1 - eps, 1 + eps) * advantage)
        near = steps.value + (value - steps.value).clip(-eps, eps)
        error = jnp.maximum((value - target) ** 2, (near - target) ** 2) / 2
        return (self.vf_coef * error - gain - self.ent_coef * policy.entropy()).mean()

    def train_iteration(self, ts):
        first_memory = jax.tree.map(lambda x: x[None], ts.memory)
        ts, (steps, starts) = jax.lax.scan(self.act, ts, length=self.num_steps)
        batch = first_memory, steps, starts, *self.calculate_gae(steps, self.look(ts)[2][0])

        def gradient_step(ts, envs):
            minibatch = jax.tree.map(lambda x: x[:, envs], batch)
            actor, critic = jax.grad(self.loss)(
                (ts.actor_ts.params, ts.critic_ts.params), *minibatch
            )
            return ts.replace(
                actor_ts=ts.actor_ts.apply_gradients(grads=actor),
                critic_ts=ts.critic_ts.apply_gradients(grads=critic),
            ), None

        rng, *keys = jax.random.split(ts.rng, 1 + self.num_epochs)
        order = jnp.stack([jax.random.permutation(key, self.num_envs) for key in keys])
        minibatches = order.reshape(self.num_epochs * self.num_minibatches, -1)
        return jax.lax.scan(gradient_step, ts.replace(rng=rng), minibatches)[0]
