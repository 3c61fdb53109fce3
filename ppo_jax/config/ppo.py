"""Every setting of a run, in one immutable pytree."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax

from ppo_jax.config.resolver import Resolver
from ppo_jax.envs.task import Task
from ppo_jax.errors import InputError
from ppo_jax.parts.entropy import ENTROPY_RULES, EntropyRule
from ppo_jax.parts.losses import LOSSES, Loss
from ppo_jax.parts.networks import NETWORKS, Network
from ppo_jax.settings.declare import Setting, setting
from ppo_jax.settings.part import Part, traced

MAX_UPDATES = 2**31 - 1
MAX_ROLLOUT_STEPS = 2**28

# PPO holds it as `total_updates`, which fits in 32 bits and can be traced.
TOTAL_STEPS = Setting(
    "total_steps", int, 500_000, "Environment steps a run, rounded down to whole rollouts.", 1
)


class PPO(Part):
    """Floats are traced, so a vmap over them compiles once. Make one with `PPO.for_env`."""

    task: Task
    total_updates: int = traced()

    c_entropy: float = setting(0.01, "Weight of the entropy bonus.", at_least=0)
    entropy: EntropyRule = setting(
        "constant", "How the coefficient moves during training.", choices=ENTROPY_RULES
    )
    entropy_in: str = setting(
        "loss",
        "The bonus as a term of the loss, or as a reward so that later entropy counts too.",
        choices=dict.fromkeys(["loss", "reward"]),
    )

    loss: Loss = setting("clipped", "The policy's loss.", choices=LOSSES)
    clip_eps: float = setting(0.2, "How far the probability ratio may move.", above=0, off=True)
    c_value: float = setting(0.5, "Weight of half the squared value error.", at_least=0)
    clip_value: bool = setting(False, "Clip the change of the value by clip_eps too.")
    target_kl: float = setting(
        math.inf, "End an update once the approximate KL passes this.", above=0, off=True
    )

    num_envs: int = setting(16, "Environments that a run steps together.", at_least=1)
    rollout_length: int = setting(64, "Steps in each between two updates.", at_least=1)
    num_epochs: int = setting(4, "Passes over each rollout.", at_least=1, at_most=10_000)
    num_minibatches: int = setting(4, "Gradient steps in each pass.", at_least=1)
    learning_rate: float = setting(1e-3, "Adam's step size.", at_least=0)
    anneal_lr: bool = setting(True, "Lower the learning rate linearly to 0 at total_steps.")
    max_grad_norm: float = setting(0.5, "Limit on the gradient's global norm.", above=0, off=True)

    gamma: float = setting(0.99, "The discount.", at_least=0, at_most=1)
    gae_lambda: float = setting(0.95, "Bias against variance in GAE.", at_least=0, at_most=1)
    bootstrap_timeouts: bool = setting(
        True, "Count the value of a state cut off by a time limit. False where that ends the task."
    )
    normalize_advantages: bool = setting(True, "Standardise advantages in each minibatch.")
    normalize_observations: bool = setting(False, "Standardise by running statistics.")
    normalize_rewards: bool = setting(False, "Divide by the spread of the discounted return.")

    network: Network = setting("mlp", "What turns observations into features.", choices=NETWORKS)
    eval_episodes: int = setting(
        64, "Whole episodes that score the final policy.", at_least=1, at_most=1_000_000
    )

    @classmethod
    def for_env(cls, env: Any, /, *, preset: str | None = "auto", **settings: Any) -> "PPO":
        """PPO for an environment's name, class or object, with its preset unless `preset="none"`.

        Dotted settings go in a dictionary: `**{"network.hidden": "32x32"}`. Under jit or vmap,
        floats may be traced, and their ranges are then not checked.
        """
        tracers = {name: x for name, x in settings.items() if isinstance(x, jax.core.Tracer)}
        resolver = resolver_for(preset)
        ppo = resolver.resolve(env, {k: v for k, v in settings.items() if k not in tracers}).built
        resolver.check_all_used()
        for name, value in tracers.items():
            ppo = ppo.with_float(name, value)
        return ppo

    @classmethod
    def assemble(cls, total_steps: int, **fields: Any) -> "PPO":
        """Build from settings that are each in range, and check that they fit together."""
        ppo = cls(
            total_updates=total_steps // (fields["num_envs"] * fields["rollout_length"]), **fields
        )
        ppo._check_sizes(total_steps)
        ppo.network.check(ppo.task.observations)
        ppo.entropy.check(ppo.task.actions)
        return ppo

    @property
    def rollout_steps(self) -> int:
        return self.num_envs * self.rollout_length

    @property
    def total_steps(self) -> int:
        return int(self.total_updates) * self.rollout_steps

    @property
    def idle_settings(self) -> set[str]:
        """Settings that have no effect on training, given the others."""
        return set() if self.loss.uses_clip_eps or self.clip_value else {"clip_eps"}

    def _check_sizes(self, total_steps: int) -> None:
        rollout = (
            f"one rollout of {self.rollout_steps} steps "
            f"(num_envs={self.num_envs} x rollout_length={self.rollout_length})"
        )
        if self.rollout_steps > MAX_ROLLOUT_STEPS:
            raise InputError(f"The limit is {MAX_ROLLOUT_STEPS} steps, but this is {rollout}.")
        if self.total_updates < 1:
            raise InputError(f"total_steps={total_steps} is less than {rollout}.")
        if self.total_updates > MAX_UPDATES:
            raise InputError(f"total_steps={total_steps} is over {MAX_UPDATES} times {rollout}.")
        if self.network.memory_size and self.num_envs % self.num_minibatches:
            raise InputError(
                f"num_minibatches={self.num_minibatches} must divide num_envs={self.num_envs}, "
                "because a recurrent network learns from each environment's steps in order."
            )
        if self.rollout_steps % self.num_minibatches:
            raise InputError(f"num_minibatches={self.num_minibatches} does not divide {rollout}.")


def resolver_for(
    preset: str | None = "auto",
    roots: Sequence[str] = (),
    stored_defaults: Mapping[str, Mapping[str, Any]] | None = None,
) -> Resolver[PPO]:
    return Resolver(PPO, TOTAL_STEPS, preset, roots, stored_defaults or {})
