"""Each side is tuned alike, and the luck of a search is part of the error."""

import math
import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import ppo_jax
from ppo_jax.results.folder import Folder
from ppo_jax.results.questions import Question
from ppo_jax.statistics.comparison import judge
from ppo_jax.statistics.groups import SEARCH, Group
from ppo_jax.statistics.looks import Look
from ppo_jax.sweeps.planning import plan_sweep
from ppo_jax.sweeps.rounds import next_rounds
from tests import synthetic
from tests.helpers import assert_same_results, stop_after_chunks, sweep, words

RATES = "log(1e-4,1e-1)"
SIDES = {"c_entropy": [0, 0.1], "learning_rate": RATES}


def tuned(grid=SIDES, env="CartPole-v1", **fields):
    return replace(sweep(grid, 1, env), **{"for_each": "c_entropy"} | fields)


def made_up(asked, path, score):
    """The whole comparison, with `score(settings, seed)` in place of training."""
    folder, plan = plan_sweep(asked, path)
    folder.add_plans([plan])
    folder.add_plans(next_rounds(synthetic.fill(folder, score), [plan]))
    return synthetic.fill(folder, score)


def peaked(settings, seed, gain=0):
    """A bonus moves the best learning rate from 0.001 to 0.01."""
    best = -2 if settings["c_entropy"] else -3
    height = 400 + gain * bool(settings["c_entropy"])
    return height * math.exp(-((math.log10(settings["learning_rate"]) - best) ** 2)) + seed % 3


@pytest.mark.parametrize(("gain", "verdict"), [(0, "unresolved"), (80, "better"), (-80, "worse")])
def test_each_side_is_judged_at_its_own_best(gain, verdict, tmp_path):
    results = made_up(tuned(), tmp_path, lambda *run: peaked(*run, gain))
    table = ppo_jax.verdicts(results)
    assert table["verdict"].tolist() == ["baseline", verdict]
    assert table["mean"].tolist() == approx([400, 400 + gain], rel=0.02)
    assert table["learning_rate"].tolist() == approx([0.001, 0.01], rel=0.25)
    assert table["done"].tolist() == [32, 32] and len(ppo_jax.winners(results)) == 16


def test_the_sides_get_the_same_trials_and_no_seed_serves_twice():
    plan = plan_sweep(tuned(env=["CartPole-v1", "Acrobot-v1"], seeds=2), None)[1]
    rates = {config.id: config.settings["learning_rate"] for config in plan.configs}
    asked = [
        [([rates[x] for x in trials.configs], trials.seeds, trials.fresh_seeds) for trials in side]
        for side in plan.for_each.sides
    ]
    assert len(asked) == 4 and all(side == asked[0] for side in asked)
    seeds = [seed for _, own, fresh in asked[0] for seed in own + fresh]
    assert len(seeds) == len({*seeds}) == 8 * 2 + 32
    assert len({frozenset(own) for own, _, _ in asked[0]}) == 8


def test_a_lucky_trial_does_not_count_and_a_lucky_search_counts_once(tmp_path):
    def score(settings, seed):
        if seed < 2**31:
            return 1000 * settings["learning_rate"] + 300 * bool(settings["c_entropy"])
        return 100 + 40 * (settings["c_entropy"] > 0 and (seed - 2**31) % 8 < 2)

    row = ppo_jax.verdicts(made_up(tuned(fresh_seeds=160), tmp_path, score)).iloc[1]
    assert (row["mean"], row["difference"], row["verdict"]) == (110, 10, "unresolved")


def test_equal_sides_are_called_different_at_most_one_time_in_twenty():
    random, searches = np.random.default_rng(7), np.arange(32) % 8

    def side(best_at):
        points = (np.arange(16) + random.random((8, 16))) / 16
        true = np.exp(-(((points - best_at) / 0.15) ** 2))
        won = np.take_along_axis(
            true, (true + random.normal(0, 0.05, true.shape)).argmax(1)[:, None], 1
        )
        runs = pd.DataFrame({"x": won[searches, 0] + random.normal(0, 0.01, 32), SEARCH: searches})
        return Group(None, "env", {}, runs).scores("x")

    def is_called_different():
        row = judge({0: side(0.3), 1: side(0.62)}, 0, {1: Look.numbered(1)}, Question())[1]
        return row.verdict in ("better", "worse")

    assert np.mean([is_called_different() for _ in range(600)]) <= 0.05


def test_a_diverged_trial_never_wins_and_a_cost_is_minimised(tmp_path):
    def score(settings, seed):
        return (
            "diverged"
            if settings["learning_rate"] > 0.01
            else 500 - 1e4 * settings["learning_rate"]
        )

    results = made_up(tuned(lower_is_better=True, searches=3), tmp_path, score)
    assert ppo_jax.winners(results)["learning_rate"].between(0.004, 0.01).all()


def test_winners_at_the_edge_are_named(tmp_path, cli):
    def score(settings, seed):
        return 1000 * settings["learning_rate"] if settings["c_entropy"] else peaked(settings, seed)

    made_up(tuned(searches=3), tmp_path / "a", score)
    outcome = cli("report", "a")
    assert "c_entropy=0.1: the winners lie at the edge" in outcome.err
    assert "c_entropy=0:" not in outcome.err and "The winners' settings" in outcome.out
    page = (tmp_path / "a/report.html").read_text()
    assert "3 searches of 16 trials" in page and "What matters" in page and "confirm" not in page


def test_more_searches_are_another_look_and_the_latest_command_is_answered(tmp_path):
    def gained(settings, seed):
        return peaked(settings, seed, 80)

    first = ppo_jax.verdicts(made_up(tuned(searches=4), tmp_path, gained))
    assert ppo_jax.verdicts(made_up(tuned(searches=6), tmp_path, gained))["done"][0] == 24
    again = ppo_jax.verdicts(made_up(tuned(searches=4), tmp_path, gained))
    assert again["mean"].tolist() == first["mean"].tolist()
    assert again["p_adjusted"][1] == approx(first["p_adjusted"][1] * 0.7 / 0.15)


def test_parts_and_variants_can_be_the_sides(tmp_path):
    grid = {"loss": ["clipped", "kl_penalty"], "loss.c_kl": "log(0.1,10)", "gamma": [0.9, 0.99]}
    results = made_up(
        tuned(grid, for_each="loss", searches=3, trials=4),
        tmp_path / "a",
        lambda settings, seed: 100 * settings["gamma"] + settings.get("loss.c_kl", 0) / 10,
    )
    table = ppo_jax.verdicts(results)
    assert table["setting"].tolist() == ["loss=clipped", "loss=kl_penalty"]
    assert table["gamma"].tolist() == [0.99, 0.99] and table["loss.c_kl"].isna().tolist() == [1, 0]

    variants = {"old": {}, "new": {"gamma": 0.9}}
    asked = tuned({}, for_each="variant", variants=variants, searches=3, trials=2)
    results = made_up(asked, tmp_path / "b", lambda settings, seed: 100 * settings["gamma"])
    assert ppo_jax.verdicts(results)[["setting", "mean"]].values.tolist() == [
        ["old", 99],
        ["new", 90],
    ]


def test_the_default_space_leaves_out_what_is_given_or_unused():
    asked = tuned({"c_entropy": [0, 0.1], "gae_lambda": [0.9], "loss": ["a2c"]}, searches=3)
    assert [*plan_sweep(asked, None)[1].searched] == ["learning_rate"]


def test_a_list_alone_does_not_replace_the_default_ranges():
    asked = tuned({"c_entropy": [0, 0.1], "gamma": [0.9, 0.99]}, searches=3, trials=2)
    assert [*plan_sweep(asked, None)[1].searched][:2] == ["gamma", "learning_rate"]


@pytest.mark.parametrize("grid", [{}, {"learning_rate": RATES}])
def test_a_setting_that_only_some_runs_fix_is_neither_overridden_nor_left_untuned(grid):
    variants = {"old": {}, "new": {"learning_rate": 0.01}}
    with pytest.raises(ppo_jax.InputError, match="some runs are given a value"):
        plan_sweep(tuned(grid, for_each="variant", variants=variants), None)


def test_a_range_of_widths_is_one_of_numbers(tmp_path, cli):
    asked = tuned({"c_entropy": [0, 0.1], "network.hidden": "int(8,200)"}, searches=4, trials=4)
    results = made_up(asked, tmp_path / "a", lambda x, seed: int(x["network.hidden"]))
    assert ppo_jax.winners(results)["network.hidden"].min() > 150
    assert cli("report", "a").code == 0


def test_only_the_latest_comparison_is_analysed_and_resumed(tmp_path, cli):
    envs = ["CartPole-v1", "Acrobot-v1"]
    made_up(tuned({"c_entropy": [0, 0.1]}, envs, searches=3, trials=2), tmp_path / "a", peaked)
    results = made_up(tuned(SIDES, envs, searches=3, trials=3), tmp_path / "a", peaked)
    assert ppo_jax.sensitivity(results)["method"].tolist() == ["c_entropy=0", "c_entropy=0.1"]
    assert {*ppo_jax.importance(results)["setting"]} == {*SIDES}
    (legend,) = ppo_jax.plots.against_settings(results).legends
    assert len(legend.texts) == 2
    assert not ppo_jax.plots.against_settings(results, where={"c_entropy": 0}).legends

    folder, abandoned = plan_sweep(tuned(SIDES, envs, searches=3, trials=5), tmp_path / "a")
    folder.add_plans([abandoned])
    folder.add_plans([plan_sweep(tuned(SIDES, envs, searches=3, trials=3), tmp_path / "a")[1]])
    assert "100% of the planned" in cli("status", "a").out
    assert "Training 0 of" in cli("resume", "a", "--no-report").err


def test_trials_that_do_not_fit_are_drawn_again():
    grid = {"c_entropy": [0, 0.1], "rollout_length": "int(16,64)", "num_minibatches": [16]}
    plan = plan_sweep(tuned(grid, searches=3, trials=3), None)[1]
    assert all(config.settings["rollout_length"] % 4 == 0 for config in plan.configs)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("c_entropy=0,0.1 --for-each c_entrpy", "Did you mean c_entropy?"),
        ("c_entropy=0.1 --for-each c_entropy", "is not swept"),
        ("c_entropy=0,0.0 --for-each c_entropy", "two or more different"),
        ("c_entropy=log(0.01,0.1) --for-each c_entropy", "is a range"),
        ("c_entropy=0,0.1 env.length=0.5,1 --for-each c_entropy", "easiest task"),
        ("c_entropy=0,0.1 --for-each c_entropy --seeds auto", "a number of seeds"),
        ("c_entropy=0,0.1 --for-each c_entropy --searches 1", "searches"),
        ("c_entropy=0,0.1 --for-each c_entropy --baseline c_entropy=1", "No run has"),
        ("c_entropy=0,0.1 --for-each c_entropy --trials 10000", "limit"),
        ("c_entropy=0,0.1 --for-each c_entropy --column approx_kl", "which way"),
        ("c_entropy=0,0.1 total_steps=20k,40k --for-each c_entropy", "longest budget"),
        ("loss=clipped,kl_penalty loss.c_kl=log(1,9) --for-each loss", "would not be tuned"),
        ("gamma=0.9,0.99 --searches 4", "goes with --for-each"),
    ],
)
def test_what_cannot_be_compared_is_refused_before_anything_is_written(
    given, message, cli, tmp_path
):
    outcome = cli("tune", "CartPole-v1", *given.split(), "--out", "a")
    assert outcome.code == 2 and message in outcome.err and not (tmp_path / "a").exists()


def test_tuned_and_plain_runs_are_never_mixed(trained, tmp_path, cli):
    folder, plan = plan_sweep(tuned(searches=3, trials=2), tmp_path / "a")
    folder.add_plans([plan])
    assert "have not ended" in cli("report", "a").err
    synthetic.fill(folder, peaked)
    assert "33% of the planned steps" in cli("status", "a").out
    made_up(tuned(searches=3, trials=2), tmp_path / "a", peaked)
    assert "either plain sweeps or" in cli("run", "CartPole-v1", "--out", "a").err
    assert "not tuned alike" in cli("report", "a", trained.path).err
    assert "nothing to confirm" in cli("confirm", "a", "--no-report").err


def test_a_plain_ablation_on_a_preset_gives_the_fair_command(tmp_path, cli):
    asked = ppo_jax.Sweep("CartPole-v1", {"c_entropy": [0, 0.1]}, 3, settings={"gamma": 0.9})
    folder, plan = plan_sweep(asked, tmp_path / "a")
    folder.add_plans([plan])
    synthetic.fill(folder, lambda settings, seed: 100 + seed)
    (line,) = (x for x in cli("report", "a").err.splitlines() if "tuned at c_entropy=0.01" in x)
    command = shlex.split(line.partition("ppo-jax ")[2])
    assert command[1:] == ["CartPole-v1", "gamma=0.9", "c_entropy=0,0.1", "--for-each", "c_entropy"]
    assert "256 runs, 1 compilation" in cli(*command, "--dry-run").out


@pytest.mark.slow
def test_it_trains_and_resumes_alike_from_the_shell_a_file_and_python(cli, tmp_path):
    asked = tuned(SIDES | {"c_entropy": [0, 10]}, "tests.probes:Bandit", searches=4, trials=4)
    ours = ppo_jax.tune(replace(asked, for_each=None), "a", for_each="c_entropy", progress=False)
    assert ppo_jax.verdicts(ours)["verdict"].tolist() == ["baseline", "worse"]

    stop_after_chunks(asked, tmp_path / "b", 1)
    assert cli("resume", "b", "--no-report").code == 0
    assert_same_results(ours, ppo_jax.load("b"))

    (tmp_path / "c.toml").write_text(
        'env = "tests.probes:Bandit"\nfor_each = "c_entropy"\nsearches = 4\ntrials = 4\n'
        f'[grid]\nc_entropy = [0, 10]\nlearning_rate = "{RATES}"\n'
    )
    repeated = shlex.split(Folder(tmp_path / "a").plans()[0].command)[1:]
    for command in (repeated, ["tune", "c.toml", *words()], ["run", "c.toml", *words()]):
        outcome = cli(*command, "--out", "a", "--no-report")
        assert "Training 0 of 32 runs" in outcome.err and "worse" in outcome.out
