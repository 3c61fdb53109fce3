"""Adding seeds, by hand or automatically, keeps the 5% error."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

import ppo_jax
from ppo_jax.execution.runner import Runner
from ppo_jax.results.plans import runs_of
from ppo_jax.statistics.analysis import Analysis
from ppo_jax.statistics.looks import Look
from tests import simulations, synthetic
from tests.helpers import assert_same_results, run, stop_after_chunks, sweep, words

NOISE = np.random.default_rng(0).normal(size=(11, 100))


def noisy(gaps, spread=10):
    def score(settings, seed):
        place = list(gaps).index(settings["c_entropy"])
        return 200 + gaps[settings["c_entropy"]] + spread * NOISE[place, seed]

    return score


def auto(values, most=60, **more):
    return replace(sweep({"c_entropy": values}, "auto"), max_seeds=most, **more)


def made_up(score):
    """As `ppo_jax.run`, with these scores in place of training."""

    class MadeUp(Runner):
        def train(self, folder, *plans):
            folder.add_plans(plans)
            return synthetic.fill(folder, score)

    return lambda sweep, out: MadeUp().run(sweep, out).results


def seeds_of(results):
    return results.runs.groupby("c_entropy").size().tolist()


def test_the_shares_of_all_looks_add_up_to_one():
    assert sum(Look.numbered(number).share for number in range(1, 10_000)) == approx(1, abs=1e-4)
    rounds = [Look.numbered(2).in_round([6, 10, 16], number) for number in range(3)]
    assert sum(look.share for look in rounds) == approx(Look.numbered(2).share)


@pytest.mark.parametrize("shape", simulations.SHAPES)
def test_equal_settings_stay_equal_over_all_looks(shape):
    assert max(simulations.false_over_looks(shape, 300)) <= 0.07  # 5%, and the simulation's error


@pytest.mark.parametrize("gap", simulations.GAPS)
def test_unequal_settings_do_not_become_equivalent_over_all_looks(gap):
    assert max(simulations.false_equivalence_over_looks(gap, 300)) <= 0.07


def test_a_folder_counts_the_looks_at_each_comparison(tmp_path, cli):
    score = noisy({0: 0, 0.1: 3, 1: 0})

    def looks(values, seeds):
        analysis = Analysis(synthetic.write(tmp_path / "a", {"c_entropy": values}, score, seeds))
        return [row.look.number for row in analysis.verdicts.values()]

    assert looks([0, 0.1], 2) == looks([0, 0.1], 5) == looks([0, 0.1], 4) == [1]
    assert looks([0], 10) == [1]  # no pair has grown
    assert looks([0.1], 10) == [2]
    assert looks([0, 0.1], 20) == [3]
    grown = ppo_jax.verdicts(ppo_jax.load(tmp_path / "a"))
    scores = {x: [score({"c_entropy": x}, seed) for seed in range(20)] for x in (0, 0.1)}
    assert grown["p_adjusted"][1] == approx(ppo_jax.compare(scores, look=3)["p_adjusted"][0.1])
    assert looks([1], 20) == [3, 2]
    assert "up to look 3" in cli("report", "a").err


def test_each_setting_stops_at_its_verdict_and_the_baseline_with_the_last(tmp_path):
    train = made_up(noisy({0: 0, 0.01: 100, 0.1: 0, 1: -100}, spread=4))
    results = train(auto([0, 0.01, 0.1, 1]), tmp_path)
    assert ppo_jax.verdicts(results)["verdict"].tolist() == [
        "baseline",
        "better",
        "equivalent",
        "worse",
    ]
    assert seeds_of(results) == [38, 7, 38, 7]
    assert len(train(auto([0, 0.01, 0.1, 1]), tmp_path).plans) == len(results.plans)


def test_a_hopeless_comparison_stops_and_a_higher_limit_goes_on(tmp_path):
    train = made_up(lambda settings, seed: 200 + 400 * (seed % 2 - 0.5) * settings["c_entropy"])
    results = train(auto([0, 1]), tmp_path)
    assert seeds_of(results)[0] < 60 and "unlikely" in ppo_jax.verdicts(results)["note"][1]
    more = train(auto([0, 1], 100, margin=100), tmp_path)
    assert ppo_jax.verdicts(more, margin=100)["verdict"][1] == "equivalent"


def test_rounds_follow_fixed_seeds_and_the_score_that_was_asked_for(tmp_path):
    train = made_up(noisy({0: 0, 1: 0}, spread=4))
    train(sweep({"c_entropy": [0, 1]}, 20), tmp_path)
    asked = auto([0, 1], column="greedy_return")
    results = train(asked, tmp_path)
    assert ppo_jax.verdicts(results, column="greedy_return")["verdict"][1] == "equivalent"
    assert results.has_finished(runs_of(results.plans))


def test_a_baseline_from_an_earlier_command_grows_with_the_rounds(tmp_path):
    train = made_up(noisy({0: 0, 1: 0}, spread=4))
    train(sweep({"c_entropy": [0]}, 5), tmp_path)
    results = train(auto([1]), tmp_path)
    assert ppo_jax.verdicts(results)["verdict"][1] == "equivalent"
    assert len({*seeds_of(results)}) == 1


def test_interrupted_rounds_resume_to_the_same_runs(tmp_path, monkeypatch):
    monkeypatch.setattr("ppo_jax.statistics.comparison.LEAST_CHANCE", 0)
    monkeypatch.setattr("ppo_jax.execution.layout.choose_width", lambda *_: 3)
    whole = run(auto([0, 0.01], 9), tmp_path / "a")
    assert seeds_of(whole) == [9, 9] and len(whole.plans) == 2
    stop_after_chunks(auto([0, 0.01], 9), tmp_path / "b", 1)
    assert_same_results(ppo_jax.resume(tmp_path / "b", progress=False), whole)


@pytest.mark.parametrize(
    ("more", "said"),
    [
        (["--seeds", "auto"], "needs something to compare"),
        (["c_entropy=0,1", "--seeds", 5, "--max-seeds", 9], "goes with --seeds auto"),
        (["c_entropy=0,1", "--seeds", "auto", "--max-seeds", 2], "at least 3"),
        (["c_entropy=0,1", "--seeds", "auto", "--baseline", "c_entropy=2"], "No run has"),
        (["c_entropy=0,1", "--seeds", "auto", "--column", "aera"], "Did you mean area"),
        (["c_entropy=0,1", "--seeds", "auto", "--column", "eval_area"], "eval_every"),
    ],
)
def test_what_cannot_be_settled_is_refused_before_training(more, said, cli, tmp_path):
    outcome = cli("run", "CartPole-v1", *words(), *more, "--out", "a", "--no-report")
    assert outcome.code == 2 and said in outcome.err and not (tmp_path / "a").exists()
