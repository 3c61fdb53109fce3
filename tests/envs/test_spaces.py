"""The task that trains is the task that was written."""

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces as gym
from gymnax.environments import environment
from gymnax.wrappers.purerl import FlattenObservationWrapper, GymnaxWrapper, LogWrapper
from pytest import approx

import ppo_jax
from ppo_jax.envs.actions import actions_for
from tests import probes, spaces
from tests.helpers import fit, make, run, sweep, words

KEY = jax.random.key(0)
QUICK = {"learning_rate": 0.03, "total_steps": 64 * 60, "c_entropy": 0}


def episode_length(env, **settings):
    task = make(env, **settings).task
    state, step = task.reset(KEY), jax.jit(task.step)
    for length in range(1, 50):
        state, outcome = step(KEY, state, task.actions.blank_sample())
        if outcome.ended:
            return length


@pytest.mark.parametrize(("env", "best"), [(spaces.Shifted, 1), (spaces.Bits, 4)])
def test_the_best_return_is_reached(env, best):
    assert fit(make(env, **QUICK))[1].episode_return[-1] == approx(best, abs=0.1)


@pytest.mark.parametrize(
    ("space", "sample", "action"),
    [
        (gym.Discrete(3, start=-1), 0, -1),
        (gym.MultiDiscrete([2, 3], start=[5, -2]), [1, 0], [6, -2]),
        (gym.MultiBinary([2, 2]), [1, 0, 0, 1], [[1, 0], [0, 1]]),
        (gym.MultiBinary(1), 1, [1]),
        (gym.Tuple([gym.Discrete(2, start=7), gym.MultiBinary(2)]), [1, 0, 1], (8, [0, 1])),
        (gym.Dict(b=gym.Box(0, 10, ()), a=gym.Box(-4, 0, (1,))), [1.0, 0.0], {"a": [0], "b": 5}),
        (gym.Box(5, np.inf, (2,)), [-1.0, 2.0], [5, 7]),
        (gym.Box(-3.4e38, 3.4e38, (1,)), [2.0], [2]),
        (gym.Box(3, 3, (1,)), [2.0], [3]),
    ],
)
def test_a_space_keeps_its_meaning(space, sample, action):
    given = actions_for(space).for_env(jnp.array(sample))
    assert jax.tree.map(lambda x: x.tolist(), given) == action


@pytest.mark.parametrize(
    "space", [gym.Text(3), gym.OneOf([gym.Discrete(2)] * 2), gym.Sequence(gym.Discrete(2))]
)
def test_any_other_space_is_refused_by_name(space):
    with pytest.raises(ppo_jax.InputError, match=f"{type(space).__name__} is not supported"):
        actions_for(space)


def test_an_observation_with_a_start_is_one_hot_from_there():
    class Signed(spaces.OneStep):
        def see(self):
            return jnp.int32(-1)

        def observation_space(self, params):
            return gym.Discrete(3, start=-1)

    task = make(Signed).task
    assert task.observations.features(task.reset(KEY).observation).tolist() == [1, 0, 0]


@pytest.mark.slow
def test_a_continuous_task_learns_alike_wherever_its_bounds_lie(tmp_path):
    points = [{"env.low": x, "env.high": y} for x, y in [(-1, 1), (5, 35), (-1e4, 0), (0, 1e-3)]]
    base = sweep(seeds=1, env=spaces.Dial, **QUICK, entropy="target", **{"env.best": 0.7})
    results = run(ppo_jax.Sweep(**vars(base) | {"points": points}), tmp_path)
    returns = results.curves().groupby("run")["episode_return"].apply(np.array)
    for other in returns[1:]:
        assert other == approx(returns[0], abs=0.01)
    assert (results.runs["greedy_return"] > -0.2).all()
    widths = results.runs["env.high"] - results.runs["env.low"]
    assert np.ptp(results.runs["entropy_nats"] - np.log(widths)) < 0.01


@pytest.mark.parametrize("container", [spaces.Seen, spaces.SeenAsDataclass, lambda **x: {"a": x}])
def test_a_mask_holds_in_any_container(container):
    for wrapper in ("none", "frame_stack"):
        ppo = make(spaces.masked(container), wrapper=wrapper)
        obs = jax.vmap(ppo.task.env.reset)(jax.random.split(KEY, 50))[0]
        assert not ppo_jax.select_action(ppo, ppo_jax.init(ppo, KEY), obs, KEY)[0].any()


@pytest.mark.parametrize("wrap", [lambda env: env, LogWrapper, spaces.FiveValueWrapper])
@pytest.mark.parametrize("env", [spaces.OldStyle, spaces.WithIsTerminal, spaces.WithoutClock])
def test_classes_for_gymnax_0_end_their_own_episodes(env, wrap):
    assert episode_length(wrap(env())) == 10


def test_a_time_limit_that_is_meant_still_holds():
    class OnlyTheClock(spaces.OldStyle):
        default_params = environment.EnvParams(max_steps_in_episode=1)

        def step_env(self, key, state, action, params):
            return self.see(), state.replace(time=state.time + 1), 1.0, False, {}

    assert episode_length(OnlyTheClock) == 1
    assert episode_length(spaces.OldStyle, **{"env.max_steps_in_episode": 4}) == 4


def test_a_wrapper_keeps_what_is_known_of_the_environment_inside():
    def wrapped(name):
        return FlattenObservationWrapper(LogWrapper(gymnax.make(name)[0]))

    class Logged(LogWrapper):
        def __init__(self):
            super().__init__(gymnax.make("CartPole-v1")[0])

    plain = ppo_jax.PPO.for_env("CartPole-v1")
    for env in (wrapped("CartPole-v1"), Logged):
        ppo = ppo_jax.PPO.for_env(env, **{"env.length": 2})
        assert ppo.task.params.polemass_length == approx(0.2)
        assert ppo.learning_rate == plain.learning_rate != 1e-3
    assert not make(wrapped("MetaMaze-misc")).bootstrap_timeouts


def test_a_wrapper_that_forgets_the_final_observation_is_not_bootstrapped_from():
    class Doubled(GymnaxWrapper):
        def step(self, *arguments):
            observation, *rest = self._env.step(*arguments)
            return 2 * observation, *rest

    with pytest.warns(UserWarning, match="final_observation"):
        assert not make(Doubled(gymnax.make("CartPole-v1")[0])).bootstrap_timeouts


def test_the_agent_sees_what_a_wrapper_returns_however_rarely_it_differs():
    class Late:
        def __init__(self):
            self.inner = probes.Clock()

        def __getattr__(self, name):
            return getattr(self.inner, name)

        def step(self, *arguments):
            observation, *rest = self.inner.step(*arguments)
            return jnp.where(observation == 2, -1, observation), *rest

    task = make(Late, **{"env.length": 9}).task
    second = task.step(KEY, task.step(KEY, task.reset(KEY), jnp.int32(0))[0], jnp.int32(0))[0]
    assert second.observation[0] == -1


def test_a_state_that_would_lose_its_fractions_is_refused():
    class Drifting(probes.Steady):
        def step_env(self, key, state, action, params):
            return self.see(state), state.replace(cue=state.cue + 0.5), 0.0, False, {}

    with pytest.raises(ppo_jax.InputError, match="cue is int32 after a reset but float32"):
        make(Drifting)


def test_arguments_that_a_constructor_passes_on_are_settings():
    class Easy(probes.Cued):
        def __init__(self, **more):
            super().__init__(**more)

    assert make(Easy, **{"env.actions": "multi"}).task.actions.counts == (2, 3)


@pytest.mark.slow
def test_an_episode_that_never_ends_is_reported_as_cut_off(cli):
    outcome = cli("run", "tests.spaces:Endless", *words(total_steps=64), "--out", "a")
    assert "1 with episodes cut off" in outcome.out and "never ended" in outcome.err
    assert "never ended" in ppo_jax.report("a").read_text()
    assert ppo_jax.load("a").runs["cut_episodes"].tolist() == [8]
