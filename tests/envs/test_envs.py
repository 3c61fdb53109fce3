import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import spaces
from gymnax.wrappers.compat import LegacyStepAPIWrapper
from pytest import approx

import ppo_jax
from ppo_jax.config.presets import presets
from ppo_jax.envs.actions import actions_for
from ppo_jax.envs.catalog import env_names
from ppo_jax.envs.rover import FORWARD, LEFT, REVERSE
from ppo_jax.envs.suites import SUITES
from ppo_jax.pure.training import step
from ppo_jax.statistics.anchors import anchors
from tests import probes
from tests.helpers import fit, make

TRUE_ENDS = {"DiscountingChain-bsuite", "MetaMaze-misc", "PointRobot-misc"}
TRUE_ENDS |= {"BernoulliBandit-misc", "GaussianBandit-misc"}


@pytest.mark.parametrize("env", [name for name in env_names() if "MNIST" not in name])
def test_every_environment_traces_with_its_defaults_and_keeps_its_types(env):
    ppo = ppo_jax.PPO.for_env(env)
    state = jax.eval_shape(ppo_jax.init, ppo, jax.random.key(0))
    assert jax.eval_shape(step, ppo, state)[0] == state
    assert ppo.bootstrap_timeouts == (env not in TRUE_ENDS)


def test_presets_and_anchors_name_real_environments():
    assert {name.partition("/")[0] for name in (*presets(), *anchors())} <= {*env_names(), *SUITES}


def test_observations_become_features():
    lake = make("FrozenLake-misc").task.observations
    assert (lake.features(lake.pack(jnp.array([3, 15]))) == np.eye(16)[[3, 15]]).all()
    task = make(probes.Cued).task
    features = task.observations.features(task.reset(jax.random.key(0)).observation)
    assert features["picture"].sum() == 1 and features["index"].tolist() == [0, 0, 1]


def test_the_first_noise_follows_the_action_range():
    for env, rescaled, std in [
        ("PointRobot-misc", False, 0.1),
        ("Pendulum-v1", False, 1),
        ("PointRobot-misc", True, 0.1),
        ("Pendulum-v1", True, 2),
    ]:
        actions = make(env, rescale_actions=rescaled).task.actions
        policy = ppo_jax.Gaussian()(jnp.zeros(2 * actions.dimensions), actions)
        assert (policy.stddev() * actions.scale)[-1] == approx(std)


def test_multi_discrete_spaces_keep_their_form():
    sample = jnp.array([1, 2])
    as_dict = spaces.Dict({"a": spaces.Discrete(2), "b": spaces.Discrete(3)})
    assert actions_for(as_dict).for_env(sample) == {"a": 1, "b": 2}
    assert actions_for(spaces.Box(-1, 1, (2,), jnp.int32)).for_env(sample).tolist() == [0, 1]
    with pytest.raises(ppo_jax.InputError, match="not supported"):
        actions_for(spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1, (1,))]))


def test_derived_fields_follow():
    params = make("CartPole-v1", **{"env.masscart": 2, "env.length": 1}).task.params
    assert (params.total_mass, params.polemass_length) == approx((2.1, 0.1))
    assert make("DeepSea-bsuite", **{"env.size": 12}).task.params.max_steps_in_episode == 12
    long_chain = make("UmbrellaChain-bsuite", **{"env.chain_length": 150})
    assert long_chain.task.params.max_steps_in_episode == 150
    assert make("Pendulum-v1", **{"env.max_torque": 3}).task.actions.high == 3


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("Acrobot-v1", {"env.link_length_2": 2}, "never reads"),
        ("Asterix-MinAtar", {"env.shot_cool_down": 2}, "never reads"),
        (probes.Steady, {"env.unread": 2}, "never reads"),
        ("CartPole-v1", {"env.total_mass": 2}, "follows from other fields"),
        ("CartPole-v1", {"env.gravit": 2}, "Did you mean env.gravity"),
        ("DeepSea-bsuite", {"env.size": 12, "env.max_steps_in_episode": 8}, "needs 12 steps"),
        ("Reacher-misc", {"env.num_joints": 3}, "fails with these settings"),
        ("FourRooms-misc", {"env.resample_init_pos": 0.5}, "true or false"),
        ("CartPole-v1", {"network": "cnn"}, "needs an image"),
        (probes.FiveValues, {"bootstrap_timeouts": True}, "does not tell a time limit"),
    ],
)
def test_what_would_go_wrong_silently_is_refused(env, settings, message):
    with pytest.raises(ppo_jax.InputError, match=message):
        make(env, **settings)


def test_five_value_environments_train():
    ppo = make(probes.FiveValues, learning_rate=0.02, total_steps=64 * 50)
    assert not ppo.bootstrap_timeouts
    assert fit(ppo)[1].episode_return[-1] > 2.9
    assert make(LegacyStepAPIWrapper(gymnax.make("CartPole-v1")[0])).bootstrap_timeouts


def test_a_users_environment_can_say_that_its_time_limit_is_its_end():
    class Finite(probes.Steady):
        bootstrap_timeouts = False

    assert make(probes.Steady).bootstrap_timeouts and not make(Finite).bootstrap_timeouts


def test_a_subclass_of_a_game_may_change_its_observations():
    class Dimmed(type(gymnax.make("Breakout-MinAtar")[0])):
        def get_obs(self, *arguments, **more):
            return super().get_obs(*arguments, **more) / 2

    task = make(Dimmed).task
    assert task.observations.features(task.reset(jax.random.key(0)).observation).max() == 0.5


@pytest.mark.parametrize(
    ("actions", "expected"),
    [
        ([FORWARD] * 80, 29),
        ([LEFT] + [FORWARD] * 79, 29),
        ([FORWARD] * 30 + [LEFT] + [FORWARD] * 49, 29),
        ([FORWARD] * 30 + [REVERSE, LEFT] + [FORWARD] * 32, 60),
    ],
)
def test_the_rover_passes_the_rock_only_by_backing_up(actions, expected):
    task, key = make("MarsRover-v0").task, jax.random.key(0)
    state, total = task.env.reset(key)[1], 0
    for action in actions:
        _, state, reward, terminated, truncated, _ = task.env.step(key, state, action)
        total += reward
    assert total == expected
    assert (terminated, truncated) == (expected == 60, expected != 60)
