import numpy as np
import pytest
from pytest import approx
from scipy import stats

import ppo_jax
from ppo_jax.statistics import estimates
from ppo_jax.statistics.comparison import holm
from tests import simulations


@pytest.mark.parametrize("seeds", [2, 5, 20])
@pytest.mark.parametrize("shape", simulations.SHAPES)
def test_equal_settings_get_a_winner_or_loser_at_most_one_time_in_twenty(shape, seeds):
    assert simulations.false_difference(shape, seeds, 1000) <= 0.05 + 2 * np.sqrt(
        0.05 * 0.95 / 1000
    )


@pytest.mark.parametrize("shape", ["normal", "skewed", "two-peaked", "capped"])
def test_one_standard_deviation_is_found_with_thirty_seeds(shape):
    assert simulations.power(shape, 30, 500) >= 0.9


def test_compare_is_the_paired_t_test():
    a, b = np.random.default_rng(0).normal(size=(2, 12))
    row = ppo_jax.compare({"0": a, "0.01": a + b + 1}, baseline="0").loc["0.01"]
    expected = stats.ttest_rel(a + b + 1, a)
    assert row["p_adjusted"] == approx(expected.pvalue)
    assert (row["low"], row["high"]) == approx(tuple(expected.confidence_interval()))


def test_holm():
    adjusted, levels = holm(np.array([0.04, 0.001, 0.03]))
    assert adjusted == approx([0.06, 0.003, 0.06])
    assert levels == approx([0.05 / 2, 0.05 / 3, 0.05 / 2])


def test_the_four_verdicts():
    random = np.random.default_rng(1)
    base = random.normal(100, 10, 200)
    noise = random.normal(size=200)
    noise -= noise.mean()
    scores = {"base": base, "up": base + 9 + noise, "down": base - 9 + noise}
    scores |= {"same": base + noise, "noisy": base + 90 * noise}
    table = ppo_jax.compare(scores, "base", margin=2)
    assert table["verdict"].tolist() == ["better", "worse", "equivalent", "unresolved"]


def test_the_seeds_it_asks_for_do_resolve():
    random = np.random.default_rng(2)
    gaps = stats.zscore(random.normal(size=10), ddof=1) + 0.4
    needed = ppo_jax.compare({"a": np.zeros(10), "b": gaps})["seeds_needed"]["b"]
    found = stats.ttest_1samp(random.normal(0.4, 1, (4000, needed)), 0, axis=1).pvalue < 0.05
    assert found.mean() == approx(0.8, abs=0.03)


def test_an_unfinished_seed_leaves_as_a_pair():
    row = ppo_jax.compare({"a": [1, 2, 1000, 4], "b": [2, 3.5, np.nan, 4.5]}).loc["b"]
    assert (row["seeds"], row["difference"]) == (3, 1)


@pytest.mark.parametrize(
    ("a", "b", "verdict", "note"),
    [
        ([1], [2], "unresolved", "one seed"),
        ([500] * 5, [500] * 5, "unresolved", "a rare failure is not ruled out"),
        ([500] * 29, [500] * 29, "equivalent", "the same on every seed"),
        ([0] * 5, [0] * 5, "unresolved", "the same on every seed"),
        ([0] * 29, [0] * 29, "equivalent", "the same on every seed"),
        ([29] * 5, [60] * 5, "better", "the same difference"),
        ([29] * 2, [60] * 2, "unresolved", "the same difference"),
        ([1, np.nan], [np.nan, np.nan], "unresolved", "no seed"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_degenerate_scores_get_a_plain_statement(a, b, verdict, note):
    row = ppo_jax.compare({"a": a, "b": b}).loc["b"]
    assert row["verdict"] == verdict and note in row["note"] and not row.isna().any()


@pytest.mark.parametrize(
    ("scores", "baseline"),
    [
        ({"a": [1, 2], "b": [[1]]}, "a"),
        ({"a": [1], "b": [np.inf]}, "a"),
        ({"a": [1, 2], "b": [1e300, -1e300]}, "a"),
        ({"a": [1]}, "c"),
        ({}, None),
    ],
)
def test_bad_scores_are_refused(scores, baseline):
    with pytest.raises(ppo_jax.InputError):
        ppo_jax.compare(scores, baseline)


def test_interquartile_means_and_the_probability_of_improvement():
    scores = np.random.default_rng(0).lognormal(size=16)
    assert estimates.interquartile_mean(scores[:11]) == approx(stats.trim_mean(scores[:11], 0.25))
    pooled = estimates.pooled_interquartile_mean([scores[:8], scores[8:]])
    assert pooled.value == approx(stats.trim_mean(scores, 0.25))
    assert estimates.pooled_interquartile_mean([np.zeros(30), np.ones(2)]).value == approx(0.5)
    pairs = [np.array([[1, 3], [1, 2]]), np.array([[5, 6], [0, 0]])]
    assert estimates.probability_of_improvement(pairs).value == approx((2.5 / 4 + 1) / 2)


def test_intervals_cover_with_five_seeds():
    trials = np.random.default_rng(0).normal(size=(300, 3, 5))
    means = [estimates.mean_interval(scores) for scores in trials.reshape(-1, 5)]
    pooled = [estimates.pooled_interquartile_mean(list(scores)) for scores in trials]
    for intervals in (means, pooled):
        assert np.mean([low <= 0 <= high for _, low, high in intervals]) >= 0.935
