"""A verdict is true, also where runs fail or diverge, and is about what was swept."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import ppo_jax
from ppo_jax.results.axes import axes_of, configs_of
from ppo_jax.results.folder import Folder
from ppo_jax.results.plans import Config
from ppo_jax.statistics.analysis import Analysis
from ppo_jax.sweeps.planning import make_plan
from tests import simulations, synthetic
from tests.helpers import run, sweep


def verdicts(results, **options):
    return ppo_jax.verdicts(results, **options)["verdict"].tolist()


@pytest.mark.parametrize("seeds", [3, 10, 16, 29, 40, 80])
@pytest.mark.parametrize("gap", simulations.GAPS)
def test_a_gap_of_two_margins_is_called_equivalent_at_most_one_time_in_twenty(gap, seeds):
    assert simulations.false_equivalence(gap, seeds, 600) <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / 600)


@pytest.mark.parametrize("seeds", [5, 10, 20, 50])
def test_intervals_cover(seeds):
    assert simulations.coverage("normal", seeds, 2000) >= 0.94


def test_seeds_that_all_score_alike_do_not_rule_out_a_rare_failure(tmp_path):
    grid = {"c_entropy": [0.0, 0.1]}
    results = synthetic.write(tmp_path, grid, lambda *_: 60.0, 24, ["MarsRover-v0"])
    row = ppo_jax.verdicts(results).iloc[1]
    assert row[["low", "high", "difference_low", "difference_high"]].tolist() == [60, 60, 0, 0]
    assert "a rare failure is not ruled out" in row["note"]
    assert (row["verdict"], row["seeds_needed"]) == ("unresolved", 29)


def test_diverging_never_wins_and_the_figure_shows_it(tmp_path, cli):
    def score(settings, seed):
        return "diverged" if settings["learning_rate"] > 1 else 9.0  # worse than random

    results = synthetic.write(tmp_path / "a", {"learning_rate": [1.0, 1e30]}, score, 32)
    table = ppo_jax.verdicts(results)
    assert table["mean"].tolist() == [9, 9] and table["verdict"][1] == "unresolved"
    assert table["note"][1] == "every run diverged"
    assert [x.label for x in Analysis(results).best["CartPole-v1"]] == ["learning_rate=1"]
    assert "did not diverge" in cli("confirm", "a").err
    panel = ppo_jax.plots.scores(results).axes[0]
    assert [text.get_text() for text in panel.texts] == ["32 diverged"]
    assert {x.get_marker(): len(x.get_xdata()) for x in panel.lines} == {".": 32, "x": 32, "o": 1}


def test_a_bar_is_drawn_whole(tmp_path):
    results = synthetic.write(tmp_path, {"c_entropy": [0.0]}, lambda _, seed: 100.0 + 50 * seed, 2)
    (bar,) = ppo_jax.plots.scores(results).axes[0].collections[0].get_segments()
    assert bar[:, 1] == approx(ppo_jax.verdicts(results).loc[0, ["low", "high"]].tolist())


@pytest.mark.slow
def test_rounding_the_budget_makes_no_axis(tmp_path, cli):
    settings = {"total_steps": 1344, "num_minibatches": 1}
    results = run(sweep({"rollout_length": [16, 40]}, 2, **settings), tmp_path / "a")
    assert (
        results.axes == ["rollout_length"]
        and verdicts(results)[0] == "baseline" != verdicts(results)[1]
    )
    assert "trained for 1,280 to 1,344 steps" in cli("report", "a").err

    plan = make_plan(ppo_jax.Sweep("CartPole-v1,Catch-bsuite", {"rollout_length": [32, 64]}))
    assert axes_of(configs_of([plan]).values()) == ["rollout_length"]


def test_each_environment_gets_verdicts_on_its_own_axis(tmp_path):
    configs = [Config("CartPole-v1", {"gamma": x, "c_value": 1.0}) for x in (0.9, 0.8)]
    configs += [Config("Acrobot-v1", {"gamma": 0.5, "c_value": x}) for x in (1.0, 2.0)]
    results = synthetic.write_configs(tmp_path, configs, lambda _, seed: 1.0 * seed)
    assert [x == "baseline" for x in verdicts(results)] == [False, True, True, False]


def test_a_setting_is_never_compared_with_a_baseline_of_other_code(tmp_path):
    def config(c_entropy, version):
        settings = {"c_entropy": c_entropy, "loss": "a.py:A"}
        return Config("CartPole-v1", settings, {"a.py:A": version})

    configs = [config(0.0, "old"), config(0.1, "old"), config(0.1, "new")]
    results = synthetic.write_configs(tmp_path / "a", configs, lambda _, seed: 1.0 * seed)
    assert verdicts(results) == ["baseline", "unresolved", ""]
    edited = synthetic.write_configs(tmp_path / "b", configs[1:], lambda _, seed: 1.0 * seed)
    assert verdicts(edited) == ["baseline", "unresolved"]


def test_confirm_answers_the_question_that_was_asked(trained, tmp_path, cli):
    folder = shutil.copytree(trained.path, tmp_path / "a")
    options = "--seeds", 3, "--no-report"
    first = cli("confirm", folder, *options).out
    other = cli("confirm", folder, *options, "--baseline", "c_entropy=0.01").out
    assert cli("confirm", folder, *options).out == first != other


def test_the_user_says_which_way_is_better(tmp_path, cli):
    def score(settings, seed):
        return -500.0 + 400 * (settings["c_entropy"] > 0) + seed

    results = synthetic.write(tmp_path / "a", {"c_entropy": [0.0, 0.1]}, score, envs=["Acrobot-v1"])
    assert verdicts(results, column="eval_length")[1] == "lower"
    assert verdicts(results, column="eval_length", lower_is_better=True)[1] == "better"
    assert verdicts(results, column="eval_length", lower_is_better=False)[1] == "worse"
    assert (
        "lowest mean is 95.5"
        in cli("report", "a", "--column", "eval_length", "--lower-is-better").out
    )
    assert "Say which way" in cli("confirm", "a", "--column", "eval_length").err


def test_settings_without_common_seeds_get_welchs_test():
    random = np.random.default_rng(0)
    a, b = random.normal(0, 1, 192), random.normal(0.5, 2, 193)
    expected = stats.ttest_ind(b, a, equal_var=False)
    for scores in ({"a": a, "b": b}, {"a": pd.Series(a), "b": pd.Series(b, range(500, 693))}):
        row = ppo_jax.compare(scores).loc["b"]
        assert (row["p_adjusted"], row["note"]) == (approx(expected.pvalue), "unpaired")
        assert (row["low"], row["high"]) == approx(tuple(expected.confidence_interval()))


def test_a_folder_whose_settings_share_no_seed_shows_their_difference(tmp_path):
    run(sweep(seeds=6, c_entropy=0), tmp_path)
    table = ppo_jax.verdicts(run(replace(sweep(seeds=6), first_seed=10), Folder(tmp_path).path))
    assert table["difference"][1] == approx(table["mean"][1] - table["mean"][0])
    assert "unpaired" in table["note"][1]


def test_series_are_paired_by_their_index():
    a = pd.Series([10.0, 20, 30, 45], [0, 1, 2, 3])
    row = ppo_jax.compare({"a": a, "b": (a + 1)[::-1]}).loc["b"]
    assert (row["verdict"], row["difference"]) == ("better", 1)


def test_the_baseline_is_the_first_value_that_was_given(tmp_path):
    results = synthetic.write(tmp_path, {"learning_rate": [0.003, 0.0003]}, lambda _, x: 1.0 * x)
    assert (
        ppo_jax.verdicts(results).query("verdict == 'baseline'")["setting"].item()
        == "learning_rate=0.003"
    )
