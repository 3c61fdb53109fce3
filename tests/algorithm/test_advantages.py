import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pytest import approx

import ppo_jax
from ppo_jax.agent.agent import Agent
from ppo_jax.agent.forward import no_memory
from ppo_jax.algorithm.records import Inputs
from tests import probes
from tests.helpers import first_batch, fit, make, record


@pytest.mark.parametrize(
    ("terminated", "truncated", "last_reward", "expected"),
    [
        ([0, 0, 0], [0, 0, 0], 1, [3.85344, 2.852, 1.6]),
        ([0, 1, 0], [0, 0, 0], 1, [1.08, -1, 1.6]),
        ([0, 0, 1], [0, 0, 0], 1, [1.9872, 0.26, -2]),
        ([0, 0, 0], [0, 1, 0], 1, [7.56, 8, 1.6]),
        ([0, 0, 0], [0, 1, 0], 1000, [7.56, 8, 1000.6]),
        ([0, 1, 0], [0, 1, 0], 1, [1.08, -1, 1.6]),
    ],
)
def test_gae(terminated, truncated, last_reward, expected):
    reward, value = jnp.array([1.0, 1, last_reward]), jnp.array([1.0, 2, 3])
    next_value = jnp.array([2.0, 10 if truncated[1] else 3, 4])
    flags = jnp.array(terminated, bool), jnp.array(truncated, bool)
    given = {"reward": reward, "value": value, "next_value": next_value, "gamma": 0.9}
    given |= {"terminated": flags[0], "truncated": flags[1], "gae_lambda": 0.8}
    advantage, target = ppo_jax.GAE()(record(ppo_jax.Experience, **given))
    assert advantage == approx(np.array(expected), rel=1e-5)
    assert target == approx(np.add(expected, value.tolist()), rel=1e-5)


def value_of(ppo, weights, observations):
    """Of the last of a history."""
    packed = ppo.task.observations.pack(jnp.array(observations, float)[:, None, None])
    starts = jnp.zeros((len(observations), 1), bool)
    inputs = Inputs(packed, starts, no_memory(ppo, 1, 1))
    return Agent(ppo, weights).values(inputs)[0][-1, 0]


@pytest.mark.parametrize("network", ["mlp", "gru"])
def test_each_time_limit_bootstraps_from_the_state_that_was_cut_off(network):
    limits = {"env.max_steps_in_episode": 3, "env.length": 100}
    ppo = make(probes.Clock, gamma=0.9, gae_lambda=0, network=network, **limits)

    @jax.jit
    def targets(ppo):
        state = ppo_jax.init(ppo, jax.random.key(0))
        weights = state.learner.weights
        _, _, target = first_batch(ppo, state)
        return target[:, 0], [value_of(ppo, weights, range(n)) for n in (2, 3, 4)]

    target, next_values = targets(ppo)
    assert target == approx(1 + 0.9 * np.resize(next_values, 16), abs=1e-5)
    both_flags = ppo.replace(task=ppo.task.replace(params=ppo.task.params.replace(length=3)))
    assert targets(both_flags)[0][2::3] == approx(np.ones(5), abs=1e-5)


def test_a_time_limit_is_no_end_unless_we_say_so():
    settings = {"env.max_steps_in_episode": 5, "env.length": 100, "gamma": 0.9}
    settings |= {"learning_rate": 0.03, "total_steps": 64 * 400}
    learned = []
    for bootstrap in (True, False):
        ppo = make(probes.Steady, bootstrap_timeouts=bootstrap, **settings)
        learned.append(value_of(ppo, fit(ppo)[0].learner.weights, [1]))
    assert learned[0] == approx(10, abs=0.05)
    assert learned[1] < 3
