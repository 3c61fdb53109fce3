import distrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pytest import approx

import ppo_jax
from ppo_jax import A2C, Clipped, KLPenalty, Moments, Terms
from ppo_jax.agent.forward import BOTH, run_networks
from ppo_jax.algorithm.objective import objective, standardized
from ppo_jax.parts.distributions import LOG_STD_ABOVE
from tests import probes
from tests.helpers import AT_THE_START, first_batch, fit, fit_all, flat, make, record, vmapped


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("CartPole-v1", {"network": "gru", "env.max_steps_in_episode": 13}),
        ("Pendulum-v1", {"network": "gru", "network.shared": True, "network.layer_norm": True}),
        ("Breakout-MinAtar", {"normalize_observations": False}),
    ],
)
@pytest.mark.slow
def test_without_learning_every_ratio_is_one(env, settings):
    ppo = make(env, **{"learning_rate": 0.02, "normalize_observations": True} | settings)
    learned = fit(ppo, 3)[0]
    # With a clip this tight, the clip fraction counts the ratios that are off by 1e-5.
    after, metrics = ppo_jax.train(ppo.replace(learning_rate=0.0, clip_eps=1e-5), learned, 3)
    assert not metrics.clip_fraction.any()
    assert (metrics.approx_kl < 1e-10).all()
    assert (flat(after.learner.weights.params) == flat(learned.learner.weights.params)).all()


def test_one_step_of_ppo_has_the_gradient_of_a2c():
    ppo = make("CartPole-v1")

    @jax.jit
    def gradients():
        state = ppo_jax.init(ppo, jax.random.key(0))
        batch = first_batch(ppo, state)

        def loss(weights, part):
            learner = state.learner.replace(weights=weights)
            return objective(ppo.replace(loss=part), learner, *batch, *AT_THE_START)[0]

        parts = Clipped(), A2C(), KLPenalty()
        return [jax.grad(loss)(state.learner.weights, part) for part in parts]

    clipped, a2c, penalised = map(flat, gradients())
    assert np.abs(a2c).max() > 0.01
    np.testing.assert_allclose([clipped, penalised], [a2c, a2c], atol=1e-5)


def test_the_losses_on_known_ratios():
    terms = record(
        Terms,
        ratio=jnp.array([1.5, 1.5, 0.5, 0.5]),
        log_prob=jnp.full(4, -2.0),
        advantage=jnp.array([1.0, -1, 1, -1]),
        policy=distrax.Categorical(jnp.log(jnp.array([0.75, 0.25]))),
        old_policy=distrax.Categorical(jnp.zeros(2)),
        clip_eps=0.2,
    )
    assert Clipped()(terms) == approx(np.array([-1.2, 1.5, -0.5, 0.8]))
    assert A2C()(terms) == approx(np.array([2, -2, 2, -2]))
    expected = np.array([-1.5, 1.5, -0.5, 0.5]) + 2 * 0.143841
    assert KLPenalty(c_kl=2.0)(terms) == approx(expected, abs=1e-5)


def test_the_value_loss_is_half_the_squared_error():
    terms = record(Terms, value=1.0, old_value=0.0, target=3.0, clip_eps=0.2)
    assert Clipped().value_loss(terms) == 2
    assert Clipped().value_loss(terms._replace(clip_value=True)) == approx(2.8**2 / 2)


def test_updating_after_every_step_learns_and_never_clips():
    single = dict.fromkeys(["num_envs", "rollout_length", "num_epochs", "num_minibatches"], 1)
    metrics = fit(make(probes.Bandit, **single, total_steps=600, learning_rate=0.01))[1]
    assert not metrics.clip_fraction.any() and not metrics.diverged.any()
    assert metrics.action_probability[-1, 0] > 0.9


def test_degenerate_advantages():
    assert standardized(jnp.array([[3.0]])) == 3
    assert np.isfinite(standardized(jnp.full((1, 8), 3.0))).all()
    assert standardized(jnp.array([[1.0, 3.0]])) == approx(np.array([[-1, 1]]))


@pytest.mark.parametrize("end", ["env.length", "env.max_steps_in_episode"])
def test_memory_is_cleared_when_an_episode_ends(end):
    ppo = make(probes.Clock, network="gru", **{"env.length": 100, end: 5})

    @jax.jit
    def play():
        state = ppo_jax.init(ppo, jax.random.key(0))
        batch = first_batch(ppo, state)[0]
        again = run_networks(ppo, state.learner.weights, batch.inputs, BOTH).heads
        return batch.outputs, batch.value, again["actor"].result, again["critic"].result

    for outputs in play():
        np.testing.assert_allclose(outputs[5:15], outputs[:10], atol=1e-7)
        assert (outputs[1] != outputs[0]).all()


def test_continuous_actions_are_clipped_for_the_environment_alone():
    task = make(probes.Echo, rescale_actions=False).task
    state, outputs = task.reset(jax.random.key(0)), jnp.zeros(2)
    for draw, given in [(3.0, 2), (1.0, 1)]:
        sample = ppo_jax.Gaussian().sample(outputs, jnp.array([draw]), task.actions, None)
        assert task.step(jax.random.key(0), state, sample)[1].score == given
    assert ppo_jax.Gaussian()(outputs, task.actions).log_prob(jnp.array([3.0])) == approx(-5.418939)


def test_log_std_stays_within_its_bounds():
    settings = {"c_entropy": 1, "learning_rate": 0.1, "anneal_lr": False, "env.reward": 0}
    ppo = make(probes.Echo, normalize_advantages=False, **settings)
    metrics = fit(ppo, 2500)[1]
    assert metrics.gradient_steps.sum() == 10_000
    assert 0.99 * LOG_STD_ABOVE < np.log(metrics.action_std.max() / 2) <= LOG_STD_ABOVE + 1e-5


@pytest.mark.slow
def test_target_kl_stops_an_update_and_nan_harms_no_neighbour():
    ppos = vmapped(
        make("CartPole-v1"),
        target_kl=[1e-12, np.inf, 1e9, np.inf],
        learning_rate=[1e-3, 1e-3, 1e-3, jnp.float32(np.nan)],
    )
    states, metrics = fit_all(ppos, 1)
    stopped, unlimited, never_reached, _ = (
        jax.tree.map(lambda leaf, run=run: leaf[run], states.learner) for run in range(4)
    )
    assert metrics.gradient_steps[:3, 0].tolist() == [1, 4, 4]
    assert (flat(unlimited) == flat(never_reached)).all()
    assert states.diverged.tolist() == [False, False, False, True]

    # Adam's first step moves no weight by more than the learning rate.
    start = ppo_jax.init(make("CartPole-v1"), jax.random.key(0)).learner
    adam = stopped.optimizer[0]
    moved = flat(stopped.weights) - flat(start.weights)
    gradient = 10 * flat(adam.mu)
    assert adam.count == 1
    assert moved == approx(-1e-3 * gradient / (np.abs(gradient) + 1e-5), abs=2e-7)


@pytest.mark.slow
def test_the_gradient_is_clipped_by_its_global_norm():
    ppo = make("CartPole-v1", optimizer="sgd", learning_rate=1, num_epochs=1, num_minibatches=1)
    start = flat(ppo_jax.init(ppo, jax.random.key(0)).learner.weights)
    states = fit_all(vmapped(ppo, max_grad_norm=[np.inf, 0.1]), 1)[0]
    whole, clipped = (
        flat(jax.tree.map(lambda x, i=i: x[i], states.learner.weights)) - start for i in (0, 1)
    )
    assert np.linalg.norm(whole) > 1
    assert clipped == approx(0.1 * whole / np.linalg.norm(whole), abs=1e-6)


def test_an_epoch_uses_each_sample_once_and_logs_the_mean_of_its_minibatches():
    class Numbered(ppo_jax.Advantage):
        def __call__(self, experience):
            return experience.reward, jnp.arange(64.0).reshape(16, 4)

    class Spy(ppo_jax.Clipped):
        def __call__(self, terms):
            seen = terms.target
            sums = {"sum": seen.sum(), "squares": (seen**2).sum(), "has_first": (seen == 0).any()}
            return super().__call__(terms), sums

    ppo = make("CartPole-v1", num_epochs=1, num_minibatches=4, advantage=Numbered, loss=Spy)
    logged = fit(ppo, 1)[1].custom
    assert logged["has_first"] == 0.25
    assert 4 * logged["sum"] == sum(range(64))
    assert 4 * logged["squares"] == sum(n * n for n in range(64))


def test_running_moments_equal_those_of_all_the_data():
    data = np.random.default_rng(0).normal(100, 2, (3, 8, 4, 2)).astype(np.float32)
    moments = Moments.none((2,))
    for rollout in data:
        moments = moments.add(rollout)
    assert moments.mean == approx(data.mean((0, 1, 2)), rel=1e-5)
    assert moments.variance == approx(data.var((0, 1, 2)), rel=1e-3)


@pytest.mark.slow
def test_normalised_rewards_make_learning_blind_to_scale_but_not_the_logs():
    ppo = make(probes.Bandit, normalize_rewards=True, **{"env.length": 4})
    tasks = [ppo.task.replace(params=ppo.task.params.replace(reward=r)) for r in (1.0, 1000.0)]
    metrics = fit_all(vmapped(ppo, task=tasks), 5)[1]
    assert metrics.value_loss[1] == approx(flat(metrics.value_loss[0]), rel=1e-3)
    assert metrics.episode_return[1] == approx(1000 * flat(metrics.episode_return[0]))
