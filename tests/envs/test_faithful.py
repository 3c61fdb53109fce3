"""The agent gets what the environment gives, and parts get what the manual says."""

from collections import OrderedDict
from types import SimpleNamespace

import gymnasium
import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct
from gymnax.environments import spaces
from gymnax.environments.classic_control import CartPole
from pytest import approx

import ppo_jax
from ppo_jax import InputError
from ppo_jax.execution.job import make_job
from ppo_jax.execution.programs import leaves_of
from ppo_jax.speed import resets
from ppo_jax.sweeps.shards import Shard
from tests import probes
from tests.helpers import fit, job_for, make, run, sweep, words

KEY = jax.random.key(0)


def masked(mask, container=spaces.Dict):
    class Masked(probes.Steady):
        def see(self, state):
            return {"x": jnp.ones(1), "action_mask": mask}

        def action_space(self, params):
            kind = spaces if container is spaces.Dict else gymnasium.spaces
            return container({"turn": kind.Discrete(3), "jump": kind.Discrete(2)})

    return Masked


TURN, JUMP = np.array([0, 0, 1], bool), np.array([1, 0], bool)


@pytest.mark.parametrize(
    ("mask", "container"),
    [
        (np.append(TURN, JUMP), spaces.Dict),
        (OrderedDict(turn=TURN, jump=JUMP), spaces.Dict),
        ((TURN, JUMP), spaces.Dict),
        ({"turn": TURN, "jump": JUMP}, gymnasium.spaces.Dict),
    ],
)
def test_a_mask_lands_on_the_actions_that_it_was_written_for(mask, container):
    task = make(masked(mask, container)).task
    legal = task.observations.mask(task.reset(KEY).observation)
    sample = task.actions.by_choice(legal, False).argmax(-1)
    assert task.actions.for_env(sample) == {"turn": 2, "jump": 0}


def test_a_wrapper_that_garbles_the_mask_leaves_it_in_force():
    class Doubled(ppo_jax.Wrapper):
        def observation(self, observation, state, key):
            return jax.tree.map(lambda leaf: jnp.tile(leaf, 2), observation), state

    task = make(masked(np.append(TURN, JUMP)), wrapper=Doubled).task
    assert task.observations.mask(task.reset(KEY).observation).tolist() == [*JUMP, *TURN]


def test_a_mask_of_unclear_order_is_refused():
    with pytest.raises(InputError, match="ambiguous"):
        make(masked(np.append(TURN, JUMP), gymnasium.spaces.Dict))
    with pytest.raises(InputError, match="by that name"):
        make(masked({"steer": TURN, "jump": JUMP}))


@pytest.mark.parametrize(
    ("first", "later"),
    [(bool, float), (np.uint8, float), (np.uint8, np.int32), (bool, np.uint8), ("index", float)],
)
def test_an_observation_that_would_be_cut_to_its_first_type_is_refused(first, later):
    class Shifting(probes.Steady):
        def reset_env(self, key, params):
            return jnp.zeros((), int if first == "index" else first), probes.State(0, 0)

        def see(self, state):
            return jnp.ones((), later)

        def observation_space(self, params):
            return spaces.Discrete(3) if first == "index" else spaces.Box(0, 9, ())

    with pytest.raises(InputError, match=r"observation is \w+ after a reset but"):
        make(Shifting)


class Arrivals(probes.Steady):
    def step_env(self, key, state, action, params):
        return self.see(state), state, jax.random.poisson(key, 3.0), True, {}


class RawKeys(probes.Steady):
    def step_env(self, key, state, action, params):
        return self.see(state), state, 3.0 + 0 * key[0], True, {}


class PoissonNoise(ppo_jax.Wrapper):
    def observation(self, observation, state, key):
        return observation + jax.random.poisson(key, 1.0), state


class PoissonLoss(ppo_jax.Clipped):
    def __call__(self, terms):
        return super().__call__(terms) * jax.random.poisson(terms.key, 1.0)


@pytest.mark.parametrize("env", [Arrivals, RawKeys])
def test_whatever_gymnax_can_draw_runs_here(env):
    ppo = make(env, wrapper=PoissonNoise, loss=PoissonLoss, eval_episodes=2000)
    shapes = jax.eval_shape(lambda: fit(ppo, 1)[0].learner.weights)
    weights = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
    assert ppo_jax.evaluate(ppo, weights, KEY).eval_return == approx(3, abs=0.15)


class Generous(probes.Steady):
    def pay(self, state, action):
        return 100.0 + action


def test_normalised_rewards_keep_their_order():
    ppo = make(Generous, normalize_rewards=True, learning_rate=0.02, total_steps=6400)
    assert fit(ppo)[1].episode_return[-1] > 100.9


@pytest.mark.parametrize("constant", [1234.567, 1e-9, -3e7])
def test_a_constant_feature_is_standardised_to_zero(constant):
    values, moments = jnp.full((37, 5, 1), constant), ppo_jax.Moments.none((1,))
    assert not moments.add(values).add(values).standardize(values).any()


class Broken(probes.Steady):
    def see(self, state):
        return jnp.where(state.time >= 4, jnp.array([jnp.nan, 1e38]), 1.0)


class Inspect(ppo_jax.Extension):
    """Reads every next observation, differentiates forwards, and measures the update's KL."""

    def loss(self, params, state, terms):
        def value(params):
            return terms.networks(params=params).value

        slope = jax.jvp(value, (terms.networks.params,), (terms.networks.params,))[1]
        return 1e-3 * slope + 0 * terms.next_observation[:, 0]

    def after_update(self, update, experience):
        before = experience.networks().policy
        after = experience.networks(params=update.network_params).policy
        error = jnp.abs(before.log_prob(experience.action) - experience.log_prob).max()
        return update, {"error": error, "kl": before.kl_divergence(after).mean()}


@pytest.mark.slow
def test_parts_get_the_networks_that_acted_and_nothing_broken():
    ppo = make(Broken, extension=["rnd", Inspect], learning_rate=0.03, **{"env.length": 4})
    metrics = fit(ppo, 3)[1]
    assert not metrics.diverged.any() and metrics.episode_return.tolist() == [4] * 3
    assert metrics.custom["error"].max() < 1e-6 < metrics.custom["kl"].min()


@pytest.mark.parametrize("settings", [{"precision": "bfloat16"}, {"network": "gru"}])
def test_any_built_in_network_can_be_differentiated_forwards(settings):
    ppo = make("CartPole-v1", extension=Inspect, **settings)
    assert "kl" in jax.eval_shape(lambda: fit(ppo, 1))[1].custom


class AtTheStart(ppo_jax.Wrapper):
    def reward(self, transition):
        return transition.reward, {"at_the_start": transition.observation[0] == 0}


class OwnRepeat(ppo_jax.Wrapper):
    """It forgets the scores, and loops from the state that it was given."""

    def step(self, inner, key, inner_state, action, state):
        def again(inner_state, key):
            return (step := inner(key, inner_state, action)).state, step

        steps = jax.lax.scan(again, inner_state, jax.random.split(key, 2))[1]
        return jax.tree.map(lambda x: x[-1], steps), state


@pytest.mark.parametrize(("repeat", "most"), [(ppo_jax.ActionRepeat(repeats=3), 3), (OwnRepeat, 2)])
@pytest.mark.slow
def test_scores_and_metrics_count_every_step_of_the_environment(repeat, most):
    ppo = make(probes.Clock, wrapper=[AtTheStart, repeat], rollout_length=12, **{"env.length": 8})
    metrics = fit(ppo, 1)[1]
    assert metrics.custom["at_the_start"] == 1 / 8 and metrics.episode_return == 8
    assert metrics.env_steps_a_step == most


@struct.dataclass
class WithTable(probes.Params):
    table: np.ndarray = None


class Tabled(probes.Steady):
    default_params = WithTable(table=np.arange(2**18, dtype=np.float32))

    def reset_env(self, key, params):
        cue = params.table[jax.random.randint(key, (), 7, 8)].astype(int)
        return jnp.ones(1), probes.State(0, cue)

    def pay(self, state, action):
        return state.cue


@pytest.mark.slow
def test_runs_share_one_copy_of_a_table_and_it_is_counted(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(resets, "DEAR_ON_A_CPU", 0)
    ppos = [make(Tabled, **{"env.reward": reward}) for reward in (1, 2)]
    assert sum(leaf.nbytes for leaf in leaves_of(ppos)[0]) < 1.1 * 2**20
    assert " 1.0 MiB" in cli("run", f"{__name__}:Tabled", *words(), "--dry-run").out
    runs = run(sweep({"env.reward": [1, 2]}, 2, Tabled), tmp_path / "a").runs
    assert runs["eval_return"].tolist() == [7, 7, 14, 14]


def test_a_subclass_or_an_object_keeps_the_preset():
    class Longer(CartPole):
        pass

    usual = ppo_jax.PPO.for_env("CartPole-v1")
    for env in (Longer, Longer(), gymnax.make("CartPole-v1")[0]):
        ours = ppo_jax.PPO.for_env(env, **{"env.length": 1})
        assert (ours.network, ours.total_steps) == (usual.network, usual.total_steps)
        assert ours.task.params.polemass_length == approx(0.1)


def test_bfloat16_is_refused_on_a_card_that_lacks_it(tmp_path, monkeypatch):
    job = job_for(sweep(precision="bfloat16"), tmp_path / "a")
    card = SimpleNamespace(platform="cpu", device_kind="Tesla T4", compute_capability="7.5")
    monkeypatch.setattr(jax, "local_devices", lambda backend: [card])
    with pytest.raises(InputError, match="Tesla T4"):
        make_job(job.folder, job.plans, "auto", Shard())
    assert not job.folder.path.exists()
