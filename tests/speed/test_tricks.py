"""Each trick computes what the plain form does. How fast is the benchmark's business."""

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import ppo_jax
from ppo_jax.algorithm.rollout import collect
from ppo_jax.envs.facts import FACTS, Facts
from ppo_jax.envs.observations import Categories, Observations
from ppo_jax.envs.task import Sizes
from ppo_jax.execution.programs import start_runs
from ppo_jax.parts import networks
from ppo_jax.parts.layers import flatten
from ppo_jax.parts.networks import GatedRecurrence
from ppo_jax.speed import loops, products
from ppo_jax.speed.keys import stream
from ppo_jax.speed.platforms import PLAIN, tracing_for
from ppo_jax.speed.precision import using_precision
from ppo_jax.speed.recurrence import recur
from ppo_jax.speed.resets import DEAR_ON_A_CPU
from ppo_jax.speed.shuffle import permutations
from ppo_jax.speed.sparse import OnesAt, find_ones, times
from tests import probes
from tests.helpers import flat, make, stack

random = np.random.default_rng(0)


def normal(*shape):
    return jnp.array(random.normal(size=shape), jnp.float32)


def assert_same_with_gradients(fast, plain, *inputs):
    def outputs(function):
        value, backward = jax.vjp(function, *inputs)
        return value, backward(jnp.cos(value))

    np.testing.assert_allclose(
        *(flat(jax.jit(outputs, static_argnums=0)(f)) for f in (fast, plain)), atol=2e-4
    )


@pytest.mark.parametrize("form", ["cpu", "gpu"])
@pytest.mark.parametrize("shape", [(20, 1), (20, 3), (20, 12), (20, 40), (3, 20), (8, 2), (2, 1)])
def test_dense_product(shape, form):
    given = normal(9, shape[0]), normal(*shape), normal(shape[1])
    with tracing_for(form):
        assert_same_with_gradients(products.affine, lambda x, w, b: x @ w + b, *given)


@pytest.mark.parametrize("shape", [(20, 3), (20, 40), (3, 20), (20, 32)])
def test_dense_product_of_many_rows(shape):
    rows = products.MANY_ROWS
    given = normal(rows, shape[0]), normal(*shape), normal(shape[1])
    scale = rows**-0.5  # so that sums over the rows stay small
    assert_same_with_gradients(
        lambda x, w, b: scale * products.affine(x, w, b),
        lambda x, w, b: scale * (x @ w + b),
        *given,
    )


def test_bfloat16_rounds_the_inputs_of_products_and_sums_in_float32():
    left, right = jnp.full((1, 512), 1 + 2**-7 + 2**-10), jnp.ones((512, 9))
    with using_precision("bfloat16"):
        result, backward = jax.vjp(jax.jit(products.product), left, right)
        for_right = backward(jnp.full((1, 9), 1 + 2**-10))[1]
    assert (result == 512 + 4).all() and (for_right == 1 + 2**-7).all()
    with using_precision("tf32"):
        assert (products.product(left, right) == 512 + 4.5).all()


@pytest.mark.parametrize(("length", "copies", "steps"), [(128, 4, 4), (75, 4, 3), (127, 16, 14)])
def test_a_gpus_loop_counts_its_leftover_steps_as_copies(length, copies, steps):
    def count(rows):
        return loops.scan(lambda total, x: (total + x, None), 0.0, rows, copies)

    with tracing_for("gpu"):
        equations = jax.make_jaxpr(count)(jnp.ones(length)).eqns
    assert [x.params["unroll"] for x in equations if x.primitive.name == "scan"] == [steps]


def test_a_gpus_loops_and_bytes_give_the_same():
    def body(total, x):
        return total + x, (total, x > 0, jnp.int32(2**31 - 1) - (x > 0), jnp.ones((5, 5)) * x)

    given, decay, every_byte = normal(11, 3), abs(normal(11, 3)) % 1, jnp.arange(256, dtype="uint8")
    with tracing_for("gpu"):
        ours = loops.scan(body, given[0], given[:, 0], 4, 3), ppo_jax.discounted_sum(given, decay)
        assert (products.as_floats(every_byte) == np.arange(256)).all()
    plain = jax.lax.scan(body, given[0], given[:, 0]), ppo_jax.discounted_sum(given, decay)
    chex.assert_trees_all_equal_shapes_and_dtypes(ours, plain)
    chex.assert_trees_all_equal(ours[0][1][1:], plain[0][1][1:])
    chex.assert_trees_all_close(ours[1], plain[1], atol=1e-6)


@pytest.mark.parametrize("stride", [1, 2, 3])
def test_convolution(stride):
    def plain(images, kernel):
        layouts = "NHWC", "HWIO", "NHWC"
        return jax.lax.conv_general_dilated(
            images, kernel, (stride,) * 2, "VALID", dimension_numbers=layouts
        )

    def fast(images, kernel):
        return products.convolution(images, kernel, jnp.zeros(5), stride)

    assert_same_with_gradients(fast, plain, normal(2, 9, 8, 3), normal(3, 2, 3, 5))


@pytest.mark.parametrize("size", [32, 70])
def test_sparse_product(size):
    rows = np.array(
        [random.permutation(size) < ones for ones in range(7)] + [np.arange(size) >= size - 6]
    )
    ones = find_ones(jnp.array(rows, jnp.uint8), most=6)
    assert_same_with_gradients(
        lambda kernel: products.affine(ones, kernel, jnp.zeros(5)),
        lambda kernel: rows @ kernel,
        normal(size, 5),
    )


def test_the_recurrence_is_flaxs_gru():
    inputs, memory, starts = normal(3, 5), normal(3, 4), jnp.zeros((1, 3), bool)
    params = GatedRecurrence().init(jax.random.key(0), inputs, memory, starts)["params"]
    params = jax.tree.map(lambda leaf: normal(*leaf.shape), params)
    gates = {"r": np.s_[..., :4], "z": np.s_[..., 4:8], "n": np.s_[..., 8:]}
    theirs = {
        f"i{gate}": {k: v[at] for k, v in params["Dense_0"].items()} for gate, at in gates.items()
    }
    theirs |= {f"h{gate}": {"kernel": params["kernel"][at]} for gate, at in gates.items()}
    theirs["hn"]["bias"] = params["bias"]
    ours = GatedRecurrence().apply({"params": params}, inputs, memory, starts)[0]
    np.testing.assert_allclose(
        ours, nn.GRUCell(4).apply({"params": theirs}, memory, inputs)[0], atol=1e-5
    )


def test_the_recurrences_gradient_is_that_of_a_plain_loop():
    starts = jnp.array(random.random((7, 3)) < 0.3)

    def plain(kernel, bias, inputs, memory):
        memories = []
        for from_input, start in zip(inputs, starts, strict=True):
            memory = memory * ~start[:, None]
            memory = networks._gated(from_input, memory @ kernel + bias[None], memory)
            memories.append(memory)
        return jnp.stack(memories)

    def fast(*arrays):
        return recur(networks._gated, *arrays, starts)

    arrays = normal(4, 12), normal(12), normal(7, 3, 12), normal(3, 4)
    assert_same_with_gradients(fast, plain, *arrays)


@pytest.mark.parametrize("form", ["cpu", "gpu"])
def test_our_keys_give_the_numbers_of_jaxs_philox(form):
    def draws(key):
        keys = jax.random.split(jax.random.fold_in(key, 2**31 + 5), (2, 3))
        shifted = jax.vmap(jax.random.fold_in, (None, 0))(keys[0, 0], jnp.arange(3))
        return (
            jax.vmap(lambda key: jax.random.normal(key, (5,)))(keys[1]),
            jax.random.key_data(shifted),
            jax.random.bits(key, (7,), jnp.uint8),
            jax.random.gamma(key, 2.0, (3,)),
        )

    ours = stream(jax.random.PRNGKey(3), 4)
    theirs = jax.random.wrap_key_data(jax.random.key_data(ours), impl="philox4x32")
    with tracing_for(form):
        chex.assert_trees_all_close(jax.jit(draws)(ours), jax.jit(draws)(theirs), atol=1e-6)


def test_streams_of_neighbouring_seeds_and_numbers_are_unrelated():
    def draws(seed, number):
        return jax.random.uniform(stream(jax.random.PRNGKey(seed), number), (2000,))

    grid = jax.vmap(jax.vmap(draws, (None, 0)), (0, None))(jnp.arange(8), jnp.arange(8))
    pairs = np.corrcoef(grid.reshape(64, -1))[np.triu_indices(64, 1)]
    assert stats.kstest(pairs * np.sqrt(2000), "norm").pvalue > 1e-3 and abs(pairs).max() < 0.12


@pytest.mark.parametrize("env", [name for name, facts in FACTS.items() if facts.most_ones])
def test_sparse_observations_are_binary_and_within_their_bound(env):
    task = make(env).task

    def play(key):
        def step(state, key):
            action = jax.random.randint(key, (), 0, task.actions.counts[0])
            observation, state, *_ = task.env.step(key, state, action, task.params)
            return state, (observation.sum(), (observation * (1 - observation)).any())

        return jax.lax.scan(step, task.reset(key).env_state, jax.random.split(key, 1000))[1]

    ones, is_fractional = jax.jit(jax.vmap(play))(jax.random.split(stream(jax.random.key(0), 0), 8))
    assert ones.max() <= task.observations.most_ones and not is_fractional.any()


@pytest.mark.parametrize("kind", ["sparse", "crowded", "codes"])
def test_compact_observations_give_the_product_of_their_features(kind):
    random = np.random.default_rng(0)
    seen = {name: random.random((9, 100)) < (0.5 if kind == "crowded" else 0.04) for name in "ab"}
    space = None
    if kind == "codes":
        seen, space = (
            random.integers(-1, 21, (9, 3, 4), np.int32),
            Categories(20),
        )  # some are out of range
    one = jax.tree.map(lambda x: x[0], seen)
    observations = Observations.describe(one, space, Facts())
    packed = observations.pack(seen)
    ones, rows = observations.compact(packed), flatten(observations.features(packed))
    assert isinstance(ones, OnesAt) and (ones.fits is None or ones.fits[0] == (kind == "sparse"))
    kernel = normal(rows.shape[1], 5)
    assert_same_with_gradients(lambda x: times(ones, x), lambda x: rows @ x, kernel)


@pytest.mark.parametrize("size", [1, 2, 3, 7, 100, 512, 8191])
def test_the_shuffle_is_a_permutation_that_mixes(size):
    count = max(400_000 // size, 400)
    orders = np.asarray(permutations(jax.random.key(size), count, size), np.int64)
    assert (np.sort(orders) == np.arange(size)).all()
    if size < 3:
        assert orders[:, 0].mean() == pytest.approx((size - 1) / 2, abs=0.01)
        return
    # Where an item lands, and how far from its neighbour, are both uniform.
    gaps = (orders[:, 1] - orders[:, 0]) % size - 1
    for values, options in [(orders[:, 0], size), (orders[:, -1], size), (gaps, size - 1)]:
        bins = min(options, 10)
        shares = np.bincount(np.arange(options) * bins // options) / options
        assert stats.chisquare(np.bincount(values * bins // options), count * shares).pvalue > 1e-4
    # Neighbouring samples share a half as often as chance has it, in every single permutation.
    if size > 500:
        halves = orders.argsort() < size // 2
        together = (halves[:, 1:] == halves[:, :-1]).mean(1)
        assert together.std() == pytest.approx(0.5 / np.sqrt(size), rel=0.2)


def test_initialisation_has_no_batched_qr_which_can_deadlock():
    ppos = stack([make("CartPole-v1")] * 7)
    text = jax.jit(jax.vmap(start_runs)).lower(ppos, np.arange(7)).as_text()
    calls = [line for line in text.splitlines() if "lapack" in line]
    assert calls and not any("tensor<7x" in line for line in calls)


def test_under_a_users_own_jit_the_form_follows_the_platform():
    ppo = make("Breakout-MinAtar")
    traced = jax.jit(ppo_jax.step).trace(ppo, ppo_jax.init.eval_shape(ppo, jax.random.key(0)))
    for_cpu, for_cuda = (traced.lower(lowering_platforms=(x,)).as_text() for x in ("cpu", "cuda"))
    assert "xla_cpu" in for_cpu and "[HIGH, HIGH]" not in for_cpu
    assert "xla_cpu" not in for_cuda and "[HIGH, HIGH]" in for_cuda


@pytest.mark.parametrize(
    ("env", "settings"),
    [("CartPole-v1", {"network": "gru", "env.max_steps_in_episode": 5}), ("Breakout-MinAtar", {})],
)
@pytest.mark.slow
def test_every_form_learns_the_same(env, settings):
    ppo, learned = make(env, **settings), {}
    state = ppo_jax.init(ppo, jax.random.key(0))
    for form in ("cpu", "gpu", PLAIN):
        with tracing_for(form):
            learned[form] = flat(ppo_jax.step(ppo, state)[0].learner)
    np.testing.assert_allclose(learned["cpu"], learned[PLAIN], atol=2e-5)
    np.testing.assert_allclose(learned["gpu"], learned[PLAIN], atol=2e-5)


@pytest.mark.parametrize("form", ["cpu", "gpu"])
@pytest.mark.slow
def test_resetting_only_where_an_episode_ended_gives_the_same_steps(form):
    ppo = make("CartPole-v1", rollout_length=48, **{"env.max_steps_in_episode": 17})
    states = jax.vmap(start_runs)(stack([ppo] * 3), np.arange(3))

    def rollouts(cost):
        ppos = stack([ppo.replace(task=ppo.task.replace(sizes=Sizes(reset_cost=cost)))] * 3)
        with tracing_for(form):
            given = (
                ppos,
                states.learner.weights,
                states.actors,
                jax.random.wrap_key_data(states.key),
            )
            return jax.jit(jax.vmap(collect))(*given)[1]

    everywhere, where_ended = rollouts(0), rollouts(10**9)  # a GPU does the first ahead of its loop
    assert 0 < everywhere.outcome.terminated.sum() < everywhere.outcome.ended.sum()
    np.testing.assert_allclose(flat(where_ended), flat(everywhere), atol=1e-5)


def test_a_reset_is_dear_by_what_it_computes_from_its_key():
    class Generated(probes.Steady):
        def reset_env(self, key, params):
            cue = jax.random.normal(key, (64, 64)).sum() > 0
            return self.see(None), probes.State(time=0, cue=cue.astype(int))

    cheap = [make(name).task.sizes.reset_cost for name in ("CartPole-v1", "Breakout-MinAtar")]
    assert max(cheap) < DEAR_ON_A_CPU < make(Generated).task.sizes.reset_cost
