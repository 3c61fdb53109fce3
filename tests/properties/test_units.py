"""Whatever is normalised does not depend on the units of observations or rewards."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct
from hypothesis import given
from hypothesis import strategies as st

import ppo_jax
from tests import probes
from tests.helpers import flat, make
from tests.properties.sizes import examples


@struct.dataclass
class Units(probes.Params):
    length: int = 5
    scale: float = 1.0
    offset: float = 0.0
    constant: float = 0.0
    base: float = 0.0


class Measured(probes.Steady):
    """Shows two random numbers and a constant, in any units. Action 1 pays 1 more than `base`."""

    default_params = Units()

    def reset_env(self, key, params):
        return self.measure(key, params), probes.State(0, 0)

    def step_env(self, key, state, action, params):
        state, reward = probes.State(state.time + 1, 0), params.reward * (params.base + action)
        return self.measure(key, params), state, reward, state.time >= params.length, {}

    def measure(self, key, params):
        varying = params.scale * (jax.random.normal(key, (2,)) + params.offset)
        return jnp.append(varying, params.constant)


@pytest.fixture(scope="module")
def trained_in():
    normalized = {"normalize_observations": True, "normalize_rewards": True}
    ppo = make(Measured, extension="rnd", optimizer="sgd", learning_rate=0.05, **normalized)

    @jax.jit
    def train(units):
        own = ppo.replace(task=ppo.task.replace(params=ppo.task.params.replace(**units)))
        state, metrics = ppo_jax.train(own, ppo_jax.init(own, jax.random.key(0)), 3)
        return state.learner.weights.params, metrics.value_loss, metrics.custom["rnd_reward"]

    return train


powers = st.integers(-10, 10).map(lambda exponent: 1.3 * 10.0**exponent)


@examples(20)
@given(powers, st.floats(-100, 100), st.floats(-1e6, 1e6), powers, st.sampled_from([0.0, 100.0]))
def test_training_is_the_same_in_any_units(trained_in, scale, offset, constant, reward, base):
    plain = {"scale": 1.0, "offset": 0.0, "constant": 0.0, "reward": 1.0, "base": base}
    other = {"scale": scale, "offset": offset, "constant": constant, "reward": reward, "base": base}
    np.testing.assert_allclose(flat(trained_in(other)), flat(trained_in(plain)), 2e-3, 2e-4)
