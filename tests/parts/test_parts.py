"""Every part keeps one contract, and a user's own can do what the built-in ones do."""

import dataclasses
import math
import runpy
import sys

import distrax
import flax
import flax.linen as nn
import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from gymnax.wrappers.purerl import LogWrapper
from pytest import approx
from scipy import integrate, stats

import ppo_jax
from ppo_jax.algorithm.divergence import QUANTITIES
from ppo_jax.parts.bounded import SquashedNormal, StretchedBeta
from ppo_jax.policies.trained import TrainedPolicy
from tests import probes, spaces
from tests.helpers import (
    ROOT,
    assert_same_results,
    fit,
    fit_all,
    flat,
    make,
    record,
    run,
    stop_after_chunks,
    sweep,
    vmapped,
    words,
)

KEY = jax.random.key(0)
IDEAS = ROOT / "experiments/ideas"
BUILT_IN = [
    (name, choice)
    for name, setting in ppo_jax.PPO.settings().items()
    for choice in (setting.choices if setting.is_part else ())
]
BOX = ppo_jax.Continuous(shapes=((1,),), low=-np.ones(1), high=np.ones(1))


@pytest.mark.parametrize(("name", "choice"), BUILT_IN)
def test_a_built_in_part_keeps_the_contract(name, choice):
    """It is public, keeps its state's types, traces its floats, and promotes no rank."""
    is_continuous = name == "distribution" and choice != "categorical"
    ppo = make(
        probes.Cued, **{name: choice, "env.actions": "continuous" if is_continuous else "masked"}
    )
    cls = ppo_jax.PPO.settings()[name].choices[choice]
    assert getattr(ppo_jax, cls.__name__) is cls
    with jax.numpy_rank_promotion("allow" if choice == "muon" else "raise"):
        state = jax.eval_shape(ppo_jax.init, ppo, KEY)
        after, metrics = jax.eval_shape(ppo_jax.step, ppo, state)
    assert after == state and all(x.shape == () for x in metrics.custom.values())


def bonus(part, policy):
    return part(record(ppo_jax.Terms, policy=policy))


@pytest.mark.parametrize(
    ("q", "tsallis", "renyi"),
    [
        (2, 0.625, -math.log(0.375)),
        (0.5, 2**0.5, 2 * math.log(1 + 0.5**0.5)),
        (1, 1.039721, 1.039721),
    ],
)
def test_the_bonuses_in_closed_form(q, tsallis, renyi):
    logits = jnp.log(jnp.array([0.5, 0.25, 0.25, 0]))
    for part, expected in [(ppo_jax.Tsallis(q=q), tsallis), (ppo_jax.Renyi(q=q), renyi)]:
        value, gradient = jax.value_and_grad(lambda x, p=part: bonus(p, distrax.Categorical(x)))(
            logits
        )
        assert value == approx(expected, rel=1e-5)
        assert np.isfinite(gradient).all() and gradient[3] == 0 and gradient[0] < 0


def test_the_bonuses_of_several_dimensions_are_those_of_the_whole_action():
    choices = ppo_jax.Categorical()(jnp.zeros(5), ppo_jax.Choices(counts=(2, 3)))
    assert bonus(ppo_jax.Tsallis(), choices) == approx(5 / 6)
    gaussian = distrax.Independent(distrax.Normal(jnp.zeros(2), jnp.array([0.5, 2.0])), 1)
    sums = [
        integrate.quad(lambda x, s=s: stats.norm.pdf(x, 0, s) ** 3, -20, 20)[0] for s in (0.5, 2)
    ]
    assert bonus(ppo_jax.Renyi(q=3.0), gaussian) == approx(-math.log(math.prod(sums)) / 2, rel=1e-5)
    with pytest.raises(ppo_jax.InputError, match="need a categorical or diagonal"):
        ppo_jax.run(sweep(env="Pendulum-v1", bonus="renyi", distribution="beta"), "/dev/null.d")


@pytest.mark.parametrize(
    ("cls", "first", "second"),
    [
        (SquashedNormal, 0, 0.87),
        (SquashedNormal, 1, 0.3),
        (SquashedNormal, -0.5, 1.3),
        (StretchedBeta, 2, 5),
    ],
)
def test_a_bounded_policys_entropy_is_that_of_its_actions(cls, first, second):
    policy = cls(jnp.array([first], float), jnp.array([second], float))
    edges = np.tanh(np.linspace(-7, 7, 20_001))
    log_density = np.array(policy.log_prob((edges[1:] + edges[:-1])[:, None] / 2), float)
    mass = np.exp(log_density) * np.diff(edges)
    assert mass.sum() == approx(1, abs=1e-3)
    assert policy.entropy() == approx(-(mass * log_density).sum(), abs=3e-3)
    samples = policy.sample(seed=KEY, sample_shape=20_000)
    assert -policy.log_prob(samples).mean() == approx(float(policy.entropy()), abs=0.02)
    assert policy.stddev() == approx(float(samples.std()), abs=0.01)


@pytest.mark.parametrize("part", [ppo_jax.Squashed(), ppo_jax.Beta()])
@pytest.mark.parametrize("outputs", [[0.0, 0], [50.0, -50], [-50.0, 50]])
def test_gradients_are_finite_at_the_bounds(part, outputs):
    def total(outputs):
        policy = part(outputs, BOX)
        return policy.log_prob(jnp.array([[-1.0], [1.0]])).sum() + policy.entropy()

    assert np.isfinite(flat(jax.value_and_grad(total)(jnp.array(outputs)))).all()


@pytest.mark.parametrize("distribution", ["squashed", "beta"])
@pytest.mark.slow
def test_bounded_policies_learn_and_never_report_more_than_is_possible(distribution):
    ppo = make(probes.Echo, distribution=distribution, learning_rate=0.02, total_steps=64 * 100)
    metrics = fit_all(vmapped(ppo, c_entropy=[0.0, 30.0]), 100)[1]
    assert metrics.episode_return[0, -1] > 1.8
    assert (
        math.log(4) - 0.03
        < metrics.entropy_nats[1, -1]
        <= metrics.entropy_nats.max()
        <= math.log(4)
    )
    assert not metrics.on_bound_share.any()


@pytest.mark.slow
def test_the_report_says_when_a_gaussian_sits_on_its_bounds(cli):
    settings = words(c_entropy=30, learning_rate=0.1, **{"distribution.state_dependent": True})
    assert "of the actions sit on a bound" in cli("run", "tests.probes:Echo", *settings).err


def test_an_optimiser_gets_the_real_tree_and_the_parameters():
    class Halving(ppo_jax.Adam):  # must not inherit the flat vector
        def transform(self, learning_rate):
            def halve_the_critic(gradients, params):
                return {
                    k: jax.tree.map(lambda x, k=k: -0.5 * x * (k == "critic"), v)
                    for k, v in params.items()
                }

            return optax.stateless(halve_the_critic)

    ppo = make("CartPole-v1", optimizer=Halving)
    before, after = (x.learner.weights.params for x in (ppo_jax.init(ppo, KEY), fit(ppo, 1)[0]))
    assert flat(after["critic"]) == approx(flat(before["critic"]) / 16)
    assert (flat(after["actor"]) == flat(before["actor"])).all()


def test_muon_orthogonalises_its_steps():
    ppo = make("CartPole-v1", optimizer="muon", num_epochs=1, num_minibatches=1)
    states = ppo_jax.init(ppo, KEY), fit(ppo, 1)[0]
    before, after = (x.learner.weights.params["critic"]["Dense_0"]["kernel"] for x in states)
    sizes = np.linalg.svd(after - before, compute_uv=False)
    assert sizes[1] > 0.5 * sizes[0]


@pytest.mark.parametrize(
    ("part", "factors"),
    [
        (ppo_jax.CosineDecay(), [1, 0.97553, 0.90451, 0.34549]),
        (ppo_jax.LinearDecay(warmup=0.2), [0, 0.5, 1, 0.5]),
        (ppo_jax.Steady(warmup=0.2), [0, 0.5, 1, 1]),
    ],
)
def test_schedules(part, factors):
    assert part(jnp.array([0, 0.1, 0.2, 0.6])) == approx(np.array(factors), abs=1e-5)


def play(ppo, samples):
    state, step, found = ppo.task.reset(KEY), jax.jit(ppo.task.step), []
    for index, sample in enumerate(samples):
        state, outcome = step(jax.random.key(index), state, jnp.array(sample))
        found.append((state, outcome))
    return found


def test_action_repeat_adds_up_and_stops_at_the_end():
    ppo = make(probes.Clock, wrapper="action_repeat", **{"env.length": 6})
    seen = [(x.observation[0].item(), y.score, y.ended) for x, y in play(ppo, [0] * 3)]
    assert seen == [(4, 4, False), (0, 2, True), (4, 4, False)]


def test_sticky_actions_repeat_but_never_across_episodes():
    for length, expected in [(100, [1, 1, 1]), (1, [1, 0, 0])]:
        ppo = make(
            probes.Bandit,
            wrapper="sticky_actions",
            **{"wrapper.probability": 1, "env.length": length},
        )
        assert [outcome.score for _, outcome in play(ppo, [0, 1, 1])] == expected


def test_frames_stack_in_training_and_in_a_stored_policy():
    settings = {"env.length": 3, "wrapper.frames": 3, "wrapper.repeats": 1}
    ppo = make(probes.Clock, wrapper="action_repeat+frame_stack", **settings)
    steps = play(ppo, [0] * 3)
    assert [x.observation[0].tolist() for x, _ in steps] == [[0, 0, 1], [0, 1, 2], [0, 0, 0]]
    assert steps[2][1].final_observation[0].tolist() == [1, 2, 3]

    weights, memory = ppo_jax.init(ppo, KEY).learner.weights, None
    for time in (5.0, 6.0):
        memory = ppo_jax.remember(ppo, weights, jnp.array([time]), memory)
    assert memory.tolist() == [1, 5, 6]


class Clip(ppo_jax.Wrapper):
    def reward(self, transition):
        return jnp.minimum(transition.reward, 1), {"width": transition.observation.size}


def test_wrappers_nest_in_their_order():
    def first_step(*wrappers):
        return play(make(probes.Clock, wrapper=wrappers, **{"env.length": 9}), [0])[0][1]

    assert (
        first_step(Clip, "action_repeat").reward == 4
        and first_step("action_repeat", Clip).reward == 1
    )
    assert first_step(Clip, "frame_stack").metrics["width"][0] == 1
    assert first_step("frame_stack", "action_repeat").final_observation[0].tolist() == [1, 2, 3, 4]


def test_an_end_that_a_wrapper_makes_resets_any_environment():
    class Short(ppo_jax.Wrapper):
        def step(self, inner, key, inner_state, action, state):
            return inner(key, inner_state, action)._replace(truncated=jnp.bool(True)), state

    ppo = make(LogWrapper(gymnax.make("CartPole-v1")[0]), wrapper=Short)
    assert all(abs(x.observation[0]).max() < 0.05 for x, _ in play(ppo, [0] * 3))


def test_a_wrapper_can_change_the_actions_but_not_behind_a_mask():
    class ThreeSpeeds(ppo_jax.Wrapper):
        def action_space(self, space):
            return gymnax.environments.spaces.Discrete(3)

        def action(self, action):
            return action[None] - 1.0

    assert [x.score for _, x in play(make(probes.Echo, wrapper=ThreeSpeeds), [0, 2])] == [-1, 1]
    with pytest.raises(ppo_jax.InputError, match="must give the action_mask"):
        make(spaces.masked(dict), wrapper=ThreeSpeeds)


@pytest.mark.parametrize("distribution", ["gaussian", "beta"])
@pytest.mark.slow
def test_a_continuous_policy_exports_with_its_wrappers(distribution, tmp_path):
    ppo = make("Pendulum-v1", wrapper="sticky_actions+frame_stack", distribution=distribution)
    policy = TrainedPolicy("a", ppo, ppo_jax.init(ppo, KEY).learner.weights)
    policy.export(tmp_path / "a.jax")
    exported = jax.export.deserialize(bytearray((tmp_path / "a.jax").read_bytes()))
    obs, memory = np.ones((2, 3), np.float32), np.zeros((2, 10), np.float32)
    assert flat(exported.call(obs, memory, np.uint32(0), True)) == approx(
        flat(policy.act(obs)), abs=1e-5
    )


class Counting(ppo_jax.Extension):
    """Learns the mean reward, and pays a little more in each update."""

    raise_by: float = 100.0

    def init_params(self, example):
        return {"guess": 0.0}

    def init_state(self, example):
        return 0

    def reward(self, params, state, experience):
        return experience.reward + self.raise_by * state, {"updates_seen": state}

    def loss(self, params, state, terms):
        return (params["guess"] - terms.reward) ** 2, {"guess": params["guess"]}

    def after_update(self, update, experience):
        return update._replace(state=update.state + 1)


class Sowing(nn.Module):
    @nn.compact
    def __call__(self, inputs):
        self.sow("metrics", "input_mean", inputs.mean())
        return nn.Dense(8)(inputs)


class Noisy(ppo_jax.Network):
    rate: float = 0.5

    def features(self, observation):
        return nn.Dropout(self.rate)(Sowing()(observation)), {"rate": self.rate}


class Informative(probes.Steady):
    def step_env(self, key, state, action, params):
        *step, _ = super().step_env(key, state, action, params)
        return *step, {"time": step[1].time, "inner": {"won": True}, "map": jnp.zeros(3)}


@pytest.mark.slow
def test_parts_are_swept_log_their_metrics_and_resume_bit_for_bit(tmp_path, cli):
    settings = {"extension": [Counting, "rnd"], "network": Noisy, "wrapper": "sticky_actions"}
    settings |= {"learning_rate": 0.05, "env.length": 3, "extension.weight": 0}
    own = sweep({"extension.raise_by": [0, 100]}, 1, Informative, **settings)
    del own.settings["network.hidden"]
    stop_after_chunks(own, tmp_path / "a", 1)
    results = ppo_jax.resume(tmp_path / "a", progress=False)
    assert_same_results(results, run(own, tmp_path / "b"))

    runs, curves = pd.read_csv(tmp_path / "a/runs.csv"), results.curves()
    assert runs["eval_return"].tolist() == runs["train_return"].tolist() == [3, 3]
    assert runs["guess"][0] == approx(1, abs=0.3) and runs["guess"][1] > 1.5
    assert runs.loc[0, ["updates_seen", "info.time", "info.inner.won"]].tolist() == [18.5, 3, 1]
    assert runs.loc[0, ["input_mean", "rate"]].tolist() == [1, 0.5] and "info.map" not in runs
    assert curves["updates_seen"][:20].tolist() == list(range(20))
    assert ppo_jax.plots.metric(results, "guess").axes[0].get_ylabel() == "guess"
    assert cli("export", "a", "--to", "tensorboard").code == 0
    assert all(b"info.time" in x.read_bytes() for x in tmp_path.glob("a/tensorboard/*/events*"))


class NoisyGRU(ppo_jax.GRU):
    def features(self, observation):
        return nn.Dropout(0.5, deterministic=False)(super().features(observation))


@pytest.mark.slow
def test_dropout_meets_the_same_masks_in_acting_and_learning_and_is_off_afterwards():
    ppo = make("CartPole-v1", network=NoisyGRU, learning_rate=0.02)
    learned = fit(ppo, 3)[0]
    frozen = ppo.replace(learning_rate=0.0, clip_eps=1e-5)
    assert not ppo_jax.train(frozen, learned, 3)[1].clip_fraction.any()
    entropies = ppo_jax.select_action(ppo, learned, jnp.ones((20, 4)), KEY)[2]
    assert np.ptp(entropies) < 1e-6
    without = fit(make("CartPole-v1", network="gru", learning_rate=0.02), 3)[0]
    assert flat(learned.learner.weights) != approx(flat(without.learner.weights), abs=1e-3)


def test_a_users_distribution_is_sampled_as_written_and_keeps_to_the_mask():
    class Tilted(ppo_jax.Categorical):
        def __call__(self, outputs, actions):
            return distrax.Categorical(logits=outputs + jnp.array([0, 20, 40]))

    ppo = make(probes.Cued, distribution=Tilted, **{"env.actions": "masked"})
    obs = jax.vmap(ppo.task.env.reset)(jax.random.split(KEY, 50))[0]
    for greedy in (False, True):
        assert (
            ppo_jax.select_action(ppo, ppo_jax.init(ppo, KEY), obs, KEY, greedy=greedy)[0] == 1
        ).all()


BROKEN = {
    "loss": [
        (
            "Loss",
            "def __call__(s, t): return t.ratio[:, None] * t.ratio",
            "X.__call__ must return shape (32,), but returned shape (32, 32)",
        ),
        ("Loss", "def __call__(s, t): return t.ratio.sum()", "but returned shape ()"),
        (
            "Loss",
            "def __call__(s, t): return t.ratio, {'a': t.ratio}",
            "metric a, which must be a scalar",
        ),
        ("Loss", "def __call__(s, t): return t.ratio, {'seed': 1}", "that name is taken"),
        ("Loss", "def __call__(s, t): return t.missing", "parts.py, line 3"),
        ("Loss", "pass", "must have a method __call__"),
        ("Bonus", "def __call__(s, t): return 0", "must subclass ppo_jax.Loss"),
    ],
    "bonus": [("Bonus", "def __call__(s, t): pass", "returned None")],
    "anneal_lr": [("Schedule", "def __call__(s, p): return jnp.ones(2)", "must return shape ()")],
    "advantage": [
        ("Advantage", "def __call__(s, e): return e.reward", "(shape (16, 4), shape (16, 4))")
    ],
    "distribution": [
        ("Distribution", "def __call__(s, o, a): return distrax.Normal(o, 1.0)", "event shapes")
    ],
    "optimizer": [
        (
            "Optimizer",
            "def transform(s, x): return optax.inject_hyperparams(optax.sgd)(x)",
            "inject_hyperparams",
        ),
        ("Optimizer", "def transform(s, x): return optax.sgd", "X.transform must return"),
    ],
    "extension": [
        ("Extension", "def rewards(s, p, x, e): return e.reward", "Did you mean reward?"),
        (
            "Extension",
            "def after_update(s, u, e): return u._replace(state=1.0)",
            "X.after_update must",
        ),
    ],
    "wrapper": [("Wrapper", "def observation(s, o, x, k): return o", "X.observation must return")],
    "network": [
        ("MLP", "def features(s, o): return nn.BatchNorm(False)(o)", "BatchNorm_0"),
        ("MLP", "def features(s, o): return o.sum()", "X.features must return"),
    ],
}


@pytest.mark.parametrize(
    ("name", "base", "body", "message"), [(k, *x) for k, xs in BROKEN.items() for x in xs]
)
def test_a_broken_part_gets_one_message_before_anything_is_written(
    name, base, body, message, cli, tmp_path
):
    imports = "import ppo_jax, distrax, optax, flax.linen as nn, jax.numpy as jnp"
    (tmp_path / "parts.py").write_text(f"{imports}\nclass X(ppo_jax.{base}):\n    {body}\n")
    outcome = cli("run", "CartPole-v1", f"{name}=parts.py:X", *words(), "--out", "a")
    assert outcome.code == 2 and message in outcome.err and len(outcome.err.splitlines()) == 1
    assert not (tmp_path / "a").exists()


class LateNaN(ppo_jax.Extension):
    where: float = 0.0

    def reward(self, params, state, experience):
        return jnp.where(
            (self.where == 0) & (experience.progress > 0.12), jnp.nan, experience.reward
        )

    def loss(self, params, state, terms):
        return jnp.sqrt(jnp.abs(terms.value * (self.where != 1))) + jnp.where(
            self.where == 2, jnp.inf, 0
        )


@pytest.mark.slow
def test_a_diverged_run_records_when_and_where(tmp_path, cli):
    results = run(sweep({"extension.where": [0, 1, 2]}, 1, extension=LateNaN), tmp_path / "a")
    assert results.details["diverged_at_update"].tolist() == [4, 1, 1]
    assert results.details["diverged_in"].tolist() == [
        "training_reward",
        "gradient",
        "extension_loss",
    ]
    assert "diverged at update 4. It began in the training_reward" in cli("report", "a").err
    metrics = fit(make(probes.Steady, learning_rate=1e30), 1)[1]
    assert QUANTITIES[metrics.diverged_in[0]] in ("policy_loss", "value_loss")


@pytest.mark.slow
def test_debug_shows_numbers_at_a_breakpoint_and_writes_nothing(cli, tmp_path, monkeypatch):
    (tmp_path / "parts.py").write_text(
        "import ppo_jax\nfrom tests.probes import Steady\n"
        "class L(ppo_jax.Loss):\n def __call__(s, t):\n  breakpoint(t.ratio[0])\n  return t.ratio\n"
        "class E(Steady):\n def pay(s, state, action):\n  breakpoint(action + 5)\n  return 1.0\n"
    )
    seen = []
    monkeypatch.setattr(sys, "breakpointhook", lambda value: seen.append(float(value)))
    small = words(num_envs=2, rollout_length=1, num_epochs=1, num_minibatches=1, total_steps=2)
    outcome = cli("run", "parts.py:E", "loss=parts.py:L", *small, "--debug", "--out", "a")
    assert outcome.code == 0 and "update 1 of 1" in outcome.err and not (tmp_path / "a").exists()
    assert {*seen[:2]} <= {5, 6} and seen[2:] == approx([1])


def test_every_idea_is_short_and_public():
    for path in IDEAS.glob("*.py"):
        text = path.read_text()
        assert "from ppo_jax" not in text and "import ppo_jax." not in text
        assert len(text.splitlines()) <= 40 or path.stem == "population"


@pytest.mark.slow
def test_the_ideas_train_together_and_each_matters(tmp_path):
    parts = {
        "bonus": "state_dependent_entropy.py:Hopeless",
        "optimizer": "two_learning_rates.py:TwoRates",
        "loss": "huber.py:Huber",
        "advantage": "upgo.py:UPGO",
        "wrapper": "shaping.py:Momentum",
        "extension": f"icm.py:ICM+{IDEAS}/redo.py:ReDo",
    }
    changes = ["bonus.sharpness", "optimizer.critic_factor", "loss.delta", "wrapper.weight"]
    changes += ["extension.weight", "extension.threshold"]
    settings = {name: f"{IDEAS}/{part}" for name, part in parts.items()}
    settings |= {"network.hidden": "16x16", "network.activation": "relu"}
    base = sweep(seeds=1, env="MountainCar-v0", **settings)
    points = [{}, *({name: 0.7} for name in changes)]
    results = run(ppo_jax.Sweep(**vars(base) | {"points": points}), tmp_path)
    assert len({flat(results.weights(row)).tobytes() for row in results.runs.index}) == 7
    logged = [
        "weight_spread",
        "curiosity",
        "inverse_loss",
        "dormant_share",
        "followed_share",
        "shaping",
    ]
    assert results.runs[logged].notna().all(axis=None)


@pytest.mark.slow
def test_population_based_training_drops_the_worst_coefficient():
    evolve = runpy.run_path(IDEAS / "population.py")["evolve"]
    ppo = make(probes.Bandit, learning_rate=0.03, eval_episodes=256, total_steps=64 * 60)
    coefficients, returns = evolve(ppo, KEY, members=4, rounds=3)
    assert coefficients[0].max() == approx(3) and coefficients[-1].max() < 1
    assert returns[-1].min() > returns[0].min()


@pytest.mark.parametrize("decorator", [dataclasses.dataclass, flax.struct.dataclass])
def test_a_part_that_is_made_a_dataclass_again_says_so(decorator):
    class Twice(ppo_jax.Wrapper):
        scale: float = 2.0

    with pytest.raises(ppo_jax.InputError, match="Twice is a dataclass already"):
        decorator(Twice)


def test_classes_with_the_same_fields_never_share_a_trace():
    def giving(number):
        return type("Own", (ppo_jax.Schedule,), {"__call__": lambda self, progress: number})()

    parts, call = [*map(giving, range(300))], jax.jit(lambda part: part(0.0))
    assert [int(call(part)) for part in parts] == [*range(300)]
    assert jax.tree.structure(parts[0]) != jax.tree.structure(parts[1])


def test_a_part_that_starts_another_run_logs_nothing_of_it():
    class Logging(ppo_jax.SGD):
        def transform(self, learning_rate):
            return super().transform(learning_rate), {"rate": learning_rate}

    class Restart(ppo_jax.Extension):
        def after_update(self, update, experience):
            fresh = ppo_jax.init(make("CartPole-v1", optimizer=Logging), experience.key)
            return update._replace(network_params=fresh.learner.weights.params)

    ppo = make("CartPole-v1", extension=Restart)
    state = jax.eval_shape(ppo_jax.init, ppo, KEY)
    assert "rate" not in jax.eval_shape(ppo_jax.step, ppo, state)[1].custom


def test_the_features_of_a_gru_can_log():
    class Logging(ppo_jax.GRU):
        def features(self, observation):
            return super().features(observation), {"seen": observation.mean()}

    ppo = make("CartPole-v1", network=Logging)
    state = jax.eval_shape(ppo_jax.init, ppo, KEY)
    assert [*jax.eval_shape(ppo_jax.step, ppo, state)[1].custom] == ["seen"]
