"""Every record of the algorithm, with its shapes.

T is `rollout_length` and B is `num_envs`. P is the size of a policy's parameters: its logits, or
its means and log standard deviations. M is the size of the memory, 0 unless the network recurs.
"""

from typing import Any, NamedTuple

from flax import struct
from jax import Array

from ppo_jax.envs.observations import Packed


class Moments(NamedTuple):
    """A running mean and variance."""

    samples: Array  # []
    mean: Array  # [...]
    variance: Array  # [...]


class Weights(NamedTuple):
    """All that is needed to act."""

    params: Any  # of the ActorCritic
    observation_moments: tuple[Moments, ...]  # one for each array of an observation, if normalised


class Learner(struct.PyTreeNode):
    weights: Weights
    optimizer: Any  # Adam's state, for all parameters as one vector
    entropy_rule: Any  # the rule's own state
    return_moments: Moments  # [] of the discounted return, to normalise rewards


class Memory(NamedTuple):
    actor: Array  # [B, M]
    critic: Array  # [B, M]


class Actors(struct.PyTreeNode):
    """The environments, between two rollouts."""

    env_state: Any  # [B, ...]
    observation: Packed  # [B, ...]
    starts: Array  # [B] whether the observation begins an episode
    memory: Memory
    episode_return: Array  # [B] so far
    episode_length: Array  # [B] so far
    discounted_return: Array  # [B] so far, to normalise rewards


class TrainState(struct.PyTreeNode):
    """Everything that changes in a run."""

    learner: Learner
    actors: Actors
    key: Array  # fixed; each update folds its number in
    updates: Array  # [] done so far
    diverged: Array  # [] whether a gradient or weight has ever been NaN or infinite


class Rollout(NamedTuple):
    observation: Packed  # [T, B, ...]
    starts: Array  # [T, B]
    memory: Memory  # before the first step
    policy: Array  # [T, B, P]
    sample: Array  # [T, B, ...] the policy's draw, before any clipping
    reward: Array  # [T, B] the environment's own
    terminated: Array  # [T, B]
    truncated: Array  # [T, B] never together with `terminated`
    final_observation: Packed  # [T, B, ...] where each step led, before any reset
    episode_return: Array  # [T, B] up to and including each step
    episode_length: Array  # [T, B] likewise
    discounted_return: Array  # [T, B] likewise

    @property
    def ended(self) -> Array:
        return self.terminated | self.truncated


class Batch(NamedTuple):
    """What the update learns from: S sequences of L steps."""

    observation: Packed  # [L, S, ...]
    starts: Array  # [L, S]
    policy: Array  # [L, S, P] that acted
    sample: Array  # [L, S, ...]
    log_prob: Array  # [L, S]
    value: Array  # [L, S]
    advantage: Array  # [L, S]
    target: Array  # [L, S] for the value


class PolicyTerms(NamedTuple):
    """What a Loss can use, for the samples of one minibatch."""

    ratio: Array  # [L, S] new probability over old
    log_prob: Array  # [L, S] under the new policy
    advantage: Array  # [L, S] normalised if `normalize_advantages`
    policy: Any  # the new distrax distribution
    old_policy: Any  # the one that acted
    clip_eps: Array | float


class Losses(NamedTuple):
    """Of one gradient step, or the mean over an update's. All []."""

    policy_loss: Array
    value_loss: Array
    approx_kl: Array
    clip_fraction: Array
    grad_norm: Array


class Metrics(struct.PyTreeNode):
    """Of one update. All [] unless noted; docs/metrics.md defines each."""

    episodes: Array
    episode_return: Array  # NaN if no episode ended
    episode_length: Array  # likewise
    entropy_nats: Array
    entropy_bits: Array
    current_c_entropy: Array
    current_learning_rate: Array
    policy_loss: Array
    value_loss: Array
    approx_kl: Array
    clip_fraction: Array
    grad_norm: Array
    gradient_steps: Array
    explained_variance: Array
    advantage_std: Array
    diverged: Array
    entropy_share: Array | None = None  # discrete actions
    deterministic_share: Array | None = None  # discrete actions
    action_probability: Array | None = None  # [P] discrete actions
    action_std: Array | None = None  # continuous actions


class Evaluation(NamedTuple):
    """Means over `eval_episodes` whole episodes. All []."""

    eval_return: Array
    eval_length: Array
    greedy_return: Array
