"""Importance, sensitivity and the best of N trials, where each has a closed form."""

import itertools

import numpy as np
import pytest
from pytest import approx

import ppo_jax
from ppo_jax.results.plans import Config
from ppo_jax.statistics.estimates import bounds_of_the_mean
from ppo_jax.statistics.trials import expected_best
from tests import synthetic


def sampled(path, score, count=150):
    points = np.random.default_rng(0).random((count, 3)).tolist()
    names = "gamma", "gae_lambda", "c_entropy"
    configs = [Config("CartPole-v1", dict(zip(names, x, strict=True))) for x in points]
    return synthetic.write_configs(path, configs, score, seeds=1)


def test_importance_is_the_share_of_the_variance(tmp_path):
    results = sampled(tmp_path, lambda x, seed: 200 * x["gamma"] + 100 * x["gae_lambda"])
    table = ppo_jax.importance(results)
    assert table["setting"].tolist() == ["gamma", "gae_lambda", "c_entropy"]
    assert table["share"].tolist() == approx([0.8, 0.2, 0], abs=0.05)
    assert (table["low"] <= [0.8, 0.2, 0]).all() and (table["high"] >= [0.8, 0.2, 0]).all()
    assert table["explained"][0] > 0.9


def test_noise_and_equal_scores_explain_nothing(tmp_path):
    random = np.random.default_rng(1)
    noisy = sampled(tmp_path / "a", lambda *_: 100 * random.random(), 60)
    assert ppo_jax.importance(noisy)["explained"][0] < 0.2
    assert ppo_jax.importance(sampled(tmp_path / "b", lambda *_: 500.0, 10))["share"].isna().all()


def test_sensitivity_is_what_one_setting_for_all_environments_loses(tmp_path):
    def score(x, seed):
        suits = 0.9 if x["env"] == "CartPole-v1" or x["loss"] == "a2c" else 0.99
        return (100 if x["env"] == "CartPole-v1" else 7) * (x["gamma"] == suits)

    grid = {"loss": ["clipped", "a2c"], "gamma": [0.9, 0.99]}
    results = synthetic.write(tmp_path, grid, score, 2, ["CartPole-v1", "Acrobot-v1"])
    table = ppo_jax.sensitivity(results)
    assert table.values.tolist() == [["loss=clipped", 1, 0.5, 0.5], ["loss=a2c", 1, 1, 0]]
    assert ppo_jax.sensitivity(results, by="gamma")["method"].tolist() == [
        "gamma=0.9",
        "gamma=0.99",
    ]


def test_sensitivity_needs_several_environments(trained):
    with pytest.raises(ppo_jax.InputError, match="several environments"):
        ppo_jax.sensitivity(trained)


def test_the_best_of_n_is_the_mean_over_every_way_to_draw_them():
    chosen_by, scores = np.array([[3.0, 1, 2, 4]]), np.array([[5.0, 9, 1, 2]])
    for count in (1, 2, 3):
        draws = itertools.product(range(4), repeat=count)
        mean = np.mean([scores[0, max(x, key=chosen_by[0].__getitem__)] for x in draws])
        assert expected_best(chosen_by, scores)[0, count - 1] == approx(mean)


def test_each_kind_of_interval():
    values = np.array([[1.0, 5], [2, np.nan], [3, np.nan], [6, np.nan]])
    error = np.sqrt(14 / 3 / 4)
    assert bounds_of_the_mean(values, "se")[:, 0] == approx([3, 3 - error, 3 + error])
    assert bounds_of_the_mean(values, "t")[2, 0] == approx(3 + 3.18245 * error, rel=1e-5)
    assert bounds_of_the_mean(values, "bootstrap")[:, 0] == approx([3, 1.5, 5], abs=0.3)
    for interval in ("se", "t", "bootstrap"):
        np.testing.assert_array_equal(
            bounds_of_the_mean(values, interval)[:, 1], [5, np.nan, np.nan]
        )
