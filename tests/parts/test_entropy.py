import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pytest import approx

import ppo_jax
from ppo_jax.agent.policy import policy_at
from ppo_jax.algorithm.objective import objective
from ppo_jax.algorithm.update import update
from tests import probes
from tests.helpers import AT_THE_START, first_batch, fit, fit_all, flat, make, vmapped

BANDIT = {"num_envs": 1024, "rollout_length": 1, "num_epochs": 1, "num_minibatches": 1}
BANDIT |= {"total_steps": 1024 * 400, "learning_rate": 0.02, "network.hidden": "4"}


@pytest.mark.parametrize(("probs", "bits"), [([0.25] * 4, 2), ([0.5, 0.5], 1), ([1, 0, 0], 0)])
def test_entropy_in_bits_and_nats(probs, bits):
    assert ppo_jax.entropy_bits(probs) == approx(bits)
    assert ppo_jax.entropy_nats(probs) * 1.442695 == approx(bits)
    assert ppo_jax.entropy_bits(logits=jnp.log(jnp.array(probs, float)) + 3) == approx(bits)
    assert np.isfinite(jax.grad(ppo_jax.entropy_nats)(jnp.array(probs, float))).all()


def with_logits(ppo, logits):
    weights = ppo_jax.init(ppo, jax.random.key(0)).learner.weights
    head = jax.tree.map(jnp.zeros_like, weights.params["policy_head"])
    head["bias"] = jnp.array(logits, float)
    return weights._replace(params=weights.params | {"policy_head": head})


def test_entropy_is_that_of_the_distribution_and_masks_hold():
    ppo = make(probes.Cued, **{"env.actions": "masked"})
    one = ppo.task.env.reset(jax.random.key(0))[0]
    obs = jax.tree.map(lambda leaf: jnp.stack([leaf] * 500), one)
    key = jax.random.key(1)

    all_legal = obs | {"action_mask": jnp.ones((500, 3), bool)}
    weights = with_logits(ppo, np.log([0.5, 0.25, 0.25]))
    action, log_prob, entropy = ppo_jax.select_action(ppo, weights, all_legal, key)
    assert set(action.tolist()) == {0, 1, 2}
    np.testing.assert_allclose(entropy, 1.039721, rtol=1e-6)
    np.testing.assert_allclose(np.exp(log_prob), np.where(action == 0, 0.5, 0.25), rtol=1e-6)

    tempted = with_logits(ppo, [0, 0, 50])
    assert set(ppo_jax.select_action(ppo, tempted, obs, key)[0].tolist()) == {0, 1}
    assert 2 not in ppo_jax.select_action(ppo, tempted, obs, key, greedy=True)[0]


@pytest.mark.parametrize(("mask", "nats"), [([1, 1, 0], math.log(2)), ([0, 1, 0], 0)])
def test_masked_entropy_has_a_finite_gradient(mask, nats):
    ppo = make(probes.Cued, **{"env.actions": "masked"})
    one = ppo.task.env.reset(jax.random.key(0))[0] | {"action_mask": jnp.array(mask, bool)}

    def entropy(logits):
        return policy_at(ppo, logits, ppo.task.observations.pack(one)).entropy()

    assert entropy(jnp.zeros(3)) == approx(nats)
    gradient = jax.grad(entropy)(jnp.array([0.3, 0.0, 1.0]))
    assert np.isfinite(gradient).all() and gradient[2] == 0


def test_entropy_of_several_dimensions_is_their_sum():
    box = ppo_jax.Continuous(shapes=((3,),), low=-np.ones(3), high=np.ones(3))
    assert ppo_jax.Gaussian()(jnp.zeros(6), box).entropy() == approx(4.256816)
    choices = ppo_jax.Choices(counts=(2, 3))
    assert ppo_jax.Categorical()(jnp.zeros(5), choices).entropy() == approx(1.791759)


@pytest.mark.slow
def test_the_bonus_moves_the_actor_in_proportion():
    ppo = make(probes.Bandit, num_epochs=1, num_minibatches=1, optimizer="sgd", max_grad_norm="off")
    state = ppo_jax.init(ppo, jax.random.key(0))
    learner = state.learner.replace(weights=with_logits(ppo, [1.0, 0.0]))
    batch = first_batch(ppo, state)[0], jnp.zeros((16, 4)), jnp.zeros((16, 4))

    def actor_step(c_entropy):
        own = ppo.replace(c_entropy=c_entropy, learning_rate=1)
        after = update(own, learner, *batch, *AT_THE_START)[0]
        return after.weights.params["policy_head"]["bias"] - jnp.array([1.0, 0.0])

    none, single, double = jax.jit(jax.vmap(actor_step))(jnp.array([0, 0.01, 0.02]))
    towards_uniform = 0.01 * 0.7310586 * 0.2689414 * np.array([-1, 1])  # c p (1 - p) (gap of 1)
    assert not none.any()
    np.testing.assert_allclose([single, double / 2], [towards_uniform] * 2, rtol=1e-4)

    def loss(c_entropy):
        own = ppo.replace(c_value=0, c_entropy=c_entropy)
        return objective(own, learner, *batch, *AT_THE_START)[0]

    assert loss(0.0) - loss(0.1) == approx(0.1 * 0.582203, rel=1e-4)


def test_schedules_follow_total_steps_across_calls_and_reach_the_loss():
    settings = {"c_entropy": 0.1, "total_steps": 640, "learning_rate": 1e-3}
    ppo = make("CartPole-v1", entropy="linear", **settings)
    state, logs = ppo_jax.init(ppo, jax.random.key(0)), []
    for _ in range(12):
        before = state
        state, metrics = ppo_jax.train(ppo, state, 1)
        logs.append(metrics)
        if len(logs) == 6:  # a rule that stays at 0.05 must take the very same step
            steady = ppo.replace(c_entropy=0.05, entropy=ppo.entropy.replace(final=0.05))
            expected = ppo_jax.train(steady, before, 1)[0]
            np.testing.assert_allclose(flat(state.learner), flat(expected.learner), atol=1e-8)
    coefficients = flat([metrics.current_c_entropy for metrics in logs])
    assert coefficients[[0, 5, 9, 10, 11]] == approx([0.1, 0.05, 0.01, 0, 0], abs=1e-7)
    rates = flat([metrics.current_learning_rate for metrics in logs])
    assert rates == approx([1e-3 * max(1 - k / 10, 0) for k in range(12)], abs=1e-9)


@pytest.mark.parametrize(
    ("settings", "coefficients", "best"),
    [
        ({"normalize_advantages": False}, [1.0, 0.5], [0.7311, 0.8808]),
        ({"normalize_advantages": True}, [2.0, 1.0], [0.7647, 1.0]),
        ({"entropy_in": "reward"}, [1.0, 0.5], [0.7311, 0.8808]),
    ],
)
def test_a_bandit_converges_to_its_known_policy(settings, coefficients, best):
    ppos = vmapped(make(probes.Bandit, **BANDIT, **settings), c_entropy=coefficients)
    metrics = fit_all(ppos, 400)[1]
    assert metrics.action_probability[:, -1, 0] == approx(np.array(best), abs=0.012)
    assert metrics.episode_return[:, -20:].mean(1) == approx(np.array(best), abs=0.02)
    assert metrics.deterministic_share[:, -1].tolist() == [p > 0.99 for p in best]


@pytest.mark.parametrize(("entropy_in", "to_wide"), [("reward", 0.8), ("loss", 0.5)])
@pytest.mark.slow
def test_later_entropy_counts_once_in_the_reward_and_never_in_the_loss(entropy_in, to_wide):
    """The soft Q of the wide branch is c ln 4 more, so softmax(Q / c) takes it 4 times in 5."""
    settings = BANDIT | {"num_envs": 256, "rollout_length": 2, "total_steps": 512 * 400}
    ppo = make(
        probes.Fork,
        **settings,
        entropy_in=entropy_in,
        c_entropy=0.5,
        gamma=1,
        normalize_advantages=False,
    )
    state, metrics = fit(ppo)
    obs = ppo.task.env.reset(jax.random.key(0))[0]
    action, log_prob, _ = ppo_jax.select_action(ppo, state, obs, jax.random.key(0))
    assert abs(action - np.exp(log_prob)) == approx(to_wide, abs=0.015)
    assert metrics.episode_return[-1] == 0


@pytest.mark.parametrize(
    ("env", "targets", "settings"),
    [(probes.Bandit, [0.3, 0.8], {}), (probes.Cued, [0.0, 0.6], {"env.actions": "continuous"})],
)
@pytest.mark.slow
def test_the_target_rule_holds_its_target_within_bounds(env, targets, settings):
    settings = BANDIT | {"num_envs": 256, "learning_rate": 0.01, "num_epochs": 4} | settings
    ppo = make(env, **settings | {"total_steps": 256 * 600}, entropy="target")
    rules = [ppo.entropy.replace(target=target) for target in targets]
    rules.append(ppo.entropy.replace(target=0.99, max=0.02))
    metrics = fit_all(vmapped(ppo, entropy=rules), 500)[1]
    level = metrics.entropy_share if env is probes.Bandit else metrics.entropy_nats / 2
    assert level[:2, -200:].mean(1) == approx(np.array(targets), abs=0.05)
    assert metrics.current_c_entropy[2].max() == approx(0.02)
    assert metrics.current_c_entropy.min() >= np.float32(1e-4)
