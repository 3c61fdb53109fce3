"""The answer is the answer to the question that was asked."""

import shlex
import shutil
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import ppo_jax
from ppo_jax import InputError
from ppo_jax.reporting.wording import headline, settings_table
from ppo_jax.results.blocks import CURVES, BlockRecord
from ppo_jax.results.crafter import with_crafter_scores
from ppo_jax.results.derived import write_derived_files
from ppo_jax.results.folder import Folder
from ppo_jax.results.questions import Question
from ppo_jax.statistics import estimates
from ppo_jax.statistics.analysis import Analysis
from ppo_jax.statistics.finalists import finalists
from ppo_jax.statistics.outside import read_outside
from ppo_jax.sweeps.planning import make_plan
from ppo_jax.sweeps.tuning import Search, finish_searches
from tests import synthetic
from tests.helpers import sweep, words

GRID = {"c_entropy": [0.0, 0.1]}


def apart(settings, seed):
    return 100 + 3000 * settings["c_entropy"] + seed


def ask(path, seeds=6, grid=GRID, **question):
    folder = Folder(path)
    folder.add_plans([make_plan(replace(sweep(grid, seeds), **question), folder)])
    return synthetic.fill(folder, apart)


def with_curves(results, columns, values):
    """`values` is [points, columns], for every run."""
    for path in results.path.glob("blocks/*"):
        record = BlockRecord.read(path, (CURVES,))
        curves = np.tile(np.float32(values), (len(record.outcomes), 1, 1))
        replace(record, columns=columns, arrays={CURVES: curves}).write(path)
    return ppo_jax.load(results.path)


def test_a_folder_keeps_its_question_until_another_is_given(tmp_path):
    def asked(results, **given):
        return vars(Analysis(results, Question(**given)).question)

    question = {"baseline": {"c_entropy": "0.1"}, "column": "area", "margin": 7}
    ask(tmp_path / "a")
    assert asked(ask(tmp_path / "a", **question)).items() >= question.items()
    grown = ask(tmp_path / "a", 8)
    assert asked(grown).items() >= question.items() and len(grown.plans) == 2
    assert asked(grown, column="greedy_return")["margin"] is None
    assert [x.settings["c_entropy"] for x in finalists(Analysis(grown))] == [0.1, 0]
    ask(tmp_path / "b", column="greedy_return")
    with pytest.raises(InputError, match="area and greedy_return"):
        asked(ppo_jax.load(tmp_path / "a", tmp_path / "b"))


def test_the_stored_command_asks_the_same_question(tmp_path, cli, monkeypatch):
    question = {
        "baseline": "c_entropy=0.1",
        "column": "area",
        "margin": 0,
        "lower_is_better": False,
    }
    (plan,) = ask(tmp_path / "a", **question).plans
    monkeypatch.setattr("ppo_jax.slurm.queue.call", lambda *_, **__: "77")
    assert cli("submit", *shlex.split(plan.command)[2:], "--out", "b").code == 0
    (again,) = ppo_jax.load("b").plans
    assert (again.id, vars(again.question)) == (plan.id, question)


def test_a_changed_task_is_a_task_of_its_own(tmp_path):
    def score(settings, seed):
        steps, is_fast = settings["env.max_steps_in_episode"], settings["learning_rate"] > 0.001
        return -steps * (5 + (is_fast == (steps == 20))) + seed / 10

    grid = {"env.max_steps_in_episode": [20, 200], "learning_rate": [0.001, 0.005]}
    results = synthetic.write(tmp_path, grid, score, envs=["Pendulum-v1"])
    analysis = Analysis(results)
    assert analysis.table["verdict"].tolist() == ["baseline", "worse", "baseline", "better"]
    assert [x[0].values["learning_rate"] for x in analysis.best.values()] == [0.001, 0.005]
    assert [*map(analysis.margin, analysis.by_task)] == approx([6, 60], rel=0.01)
    assert headline(analysis) == (
        "On Pendulum-v1 (env.max_steps_in_episode=200), learning_rate=0.005 beats "
        "learning_rate=0.001. On Pendulum-v1 (env.max_steps_in_episode=20), at least one setting "
        "is worse than learning_rate=0.001, and none is clearly better."
    )
    assert len(finalists(analysis)) == 4
    across = ppo_jax.verdicts(results, "env.max_steps_in_episode=20")
    assert across["verdict"].tolist() == ["baseline", "baseline", "worse", "worse"]


def test_each_column_has_one_kind_of_interval(tmp_path):
    random = np.random.default_rng(0)
    grid, envs = {"c_entropy": [0.0, 0.01, 0.1]}, ["CartPole-v1", "Acrobot-v1"]
    results = synthetic.write(
        tmp_path, grid, lambda x, _: random.normal(-80 - 130 * x["c_entropy"], 4), 8, envs
    )
    table, scores = ppo_jax.verdicts(results), results.runs["eval_return"].to_numpy().reshape(6, 8)
    for row, own in zip(table.itertuples(), scores, strict=True):
        assert (row.low, row.high) == approx(stats.ttest_1samp(own, 0).confidence_interval())
    for row, level in [(1, 0.035 / 2), (2, 0.035 / 4)]:
        interval = stats.ttest_rel(scores[row], scores[0]).confidence_interval(1 - level)
        assert (table["difference_low"][row], table["difference_high"][row]) == approx(interval)
    assert {"Return [95% t]", "Difference [corrected t]"} <= {*settings_table(Analysis(results))}


@pytest.mark.parametrize("seeds", [3, 8, 20])
@pytest.mark.parametrize("gap", [0, 1, 2.5])
def test_the_chance_of_beating_the_baseline_has_an_interval_that_covers(gap, seeds):
    trials = np.random.default_rng(0).normal(size=(400, 2, 2, seeds)) + np.array([[gap], [0]])
    found = np.array([estimates.probability_of_improvement(list(x)) for x in trials])
    truth = stats.norm.cdf(gap / 2**0.5)
    assert np.mean((found[:, 1] <= truth) & (truth <= found[:, 2])) >= 0.95


def test_the_seeds_for_equivalence_give_it_four_times_in_five():
    random = np.random.default_rng(0)
    gaps = stats.zscore(random.normal(size=10), ddof=1)
    needed = ppo_jax.compare({"a": 0 * gaps, "b": gaps}, margin=0.2)["seeds_needed"]["b"]
    low, high = stats.ttest_1samp(
        random.normal(size=(4000, needed)), 0, axis=1
    ).confidence_interval()
    assert np.mean((low >= -0.2) & (high <= 0.2)) == approx(0.8, abs=0.02)


def test_the_luckiest_episodes_do_not_stand_for_all(tmp_path):
    """In each 10,000 steps, one of 20 environments ends early, and the others at the limit."""
    results = synthetic.write(tmp_path, {"num_envs": [20]}, lambda *_: -500.0, 1, ["Acrobot-v1"])
    points = np.zeros((synthetic.POINTS, 3))
    points[[2, 12]], points[[9, 19]] = [1, -150, 150], [19, -500, 500]
    results = with_curves(results, ["episodes", "episode_return", "episode_length"], points)
    assert ppo_jax.verdicts(results, column="area")["mean"][0] == approx(-482.5, abs=7)
    assert ppo_jax.verdicts(results, column="steps_to_-300")["never"][0] == 1
    assert ppo_jax.plots.learning(results).axes[0].lines[0].get_ydata().max() < -460


def test_repeating_actions_is_a_larger_budget(tmp_path, cli):
    grid = {"wrapper": ["action_repeat"], "wrapper.repeats": [1, 3]}
    results = synthetic.write(tmp_path / "a", grid, lambda x, seed: 100.0 * x["wrapper.repeats"])
    assert "3x the baseline's steps" in ppo_jax.verdicts(results)["note"][1]
    assert "20,000 to 60,000 steps of the environment" in cli("report", "a").err
    assert ppo_jax.verdicts(results, column="steps_to_90")["verdict"][1] == "worse"


def test_a_metric_that_is_logged_now_and_then_shows_every_point(tmp_path):
    values = np.where(np.arange(synthetic.POINTS) % 4, np.nan, 1.0)[:, None]
    results = with_curves(synthetic.write(tmp_path, {}, apart, 2), ["episode_return"], values)
    results = with_curves(results, ["episode_return", "rare"], values.repeat(2, 1))
    (line,) = ppo_jax.plots.metric(results, "rare").axes[0].lines
    assert line.get_ydata().tolist() == [1] * 5


def test_crafters_score_is_of_the_success_rates():
    rates = pd.DataFrame([[100, 50, *[0] * 20]]).add_prefix("info.Achievements/")
    scored = with_crafter_scores(rates, pd.Series([1.5]))
    assert scored["info.score"][0] == approx((101 * 51) ** (1 / 22) - 1)
    full = with_crafter_scores(rates.assign(**{"info.Achievements/more": 0}), pd.Series([22.6]))
    assert full["info.percent_of_best"][0] == approx(10)


def outside(tmp_path, header, rows, column="eval_return"):
    lines = [f"env,{header}", *(f"CartPole-v1,{row}" for row in rows.split())]
    (tmp_path / "s.csv").write_text("\n".join(lines))
    return read_outside(tmp_path / "s.csv", column, ["CartPole-v1"])


@pytest.mark.parametrize(
    ("header", "rows", "said"),
    [
        ("method,score,_step", "X,1.5,100 X,2.5,200 X,1.1,100 X,2.1,200", "_step changes"),
        ("method,score,Schritte", "X,1.5,0.1 X,2.5,0.2 X,3.5,0.3", "Schritte changes"),
        ("method,score,frames", "X,1.5,10k X,2.5,20k", "frames changes"),
        ("method,name,score,clock", "X,a1,1.5,0.13 X,a1,2.5,0.9 X,b1,1.5,0.3", "name changes"),
        ("method,run,score", "X,1,1.5 X,2,4.5 X,Mean,3 X,Std,2.1", "no means"),
        ("method,,score", "X,0,1.5 X,1,4.5 X,Moyenne,3", "no means"),
        ("method,score", "X,1.5 X,4.5 X,9.1 Mean,5.03 Std,3.83", "no means"),
        ("method,run,score", "X,red,1.5 X,tan,4.5 X,blue,9.1 X,Mean,5.03 X,Std,3.83", "no means"),
        ("method,seed,score,notes", "X,1,0,92 X,2,0,87", "decimal comma"),
        ("method,mean_reward", "X,1", "no column for the score"),
    ],
)
def test_rows_that_are_no_runs_are_refused(header, rows, said, tmp_path):
    with pytest.raises(InputError, match=said):
        outside(tmp_path, header, rows)


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("method,score,seed", "X,1,0 X,2,1 X,3,2"),
        ("method,run,score,steps", "X,1,1,500000 X,2,2,500000 X,3,3,500000"),
        ("method,score,seconds,notes", "X,1,12.3, X,2,11.1, X,3,19.7,slow"),
        ("method,seed,score,card", "X,1,1,A100 X,2,2,A100 X,3,3,V100"),
    ],
)
def test_other_columns_are_ignored(header, rows, tmp_path):
    assert outside(tmp_path, header, rows)["score"].tolist() == [1, 2, 3]


def test_outside_names_mean_what_they_say(tmp_path):
    rows = " ".join(f"{unicodedata.normalize(form, 'Réseau')},1" for form in ("NFC", "NFD"))
    assert outside(tmp_path, "method,return", rows)["method"].nunique() == 1
    with pytest.raises(InputError, match="steps_to_100 or score"):
        outside(tmp_path, "method,return", rows, "steps_to_100")


def test_a_users_columns_are_kept_whatever_they_are_called(trained, tmp_path):
    folder = Folder(shutil.copytree(trained.path, tmp_path / "a"))
    mine = {"precision": 0.5, "Loss": 2.0, "entropy": 1.5, "Steps": 3.0, "job": "007"}
    pd.read_csv(path := folder.path / "runs.csv").assign(**mine).to_csv(path, index=False)
    write_derived_files(folder)
    assert ppo_jax.load(folder.path).runs[[*mine]].drop_duplicates().to_dict("records") == [mine]


def test_rows_that_could_be_either_run_are_never_matched_by_position(tmp_path):
    write_derived_files(Folder(synthetic.write(tmp_path, GRID, lambda *_: 1.0).path))
    table = pd.read_csv(tmp_path / "runs.csv").eval("mine = c_entropy").drop(columns="c_entropy")
    table[::-1].to_csv(tmp_path / "runs.csv", index=False)
    with pytest.raises(InputError, match="not exactly one run"):
        ppo_jax.verdicts(ppo_jax.load(tmp_path), column="mine")


@pytest.mark.parametrize("stop_at", [1, 4, 5])
def test_an_interrupted_search_goes_on_to_the_same_winner(stop_at, tmp_path):
    calls = []

    def train(folder, plan):
        folder.add_plans([plan])
        calls.append(plan)
        if len(calls) == stop_at:
            raise KeyboardInterrupt
        return synthetic.fill(folder, lambda x, seed: 100 * x["gamma"] + seed % 3)

    asked = sweep({"gamma": "uniform(0.5,1)", "network.hidden": [(16,), (8, 8)]}, 4)
    with pytest.raises(KeyboardInterrupt):
        Search(asked, tmp_path / "a", train).run(6, 3, 2)
    (resumed,) = finish_searches(Folder(tmp_path / "a"), train)
    assert resumed.summary == Search(asked, tmp_path / "b", train).run(6, 3, 2).summary
    assert not Folder(tmp_path / "a").searches()


def test_an_endless_search_is_refused(cli):
    limits = "--trials", 10**9, "--batch", 10**6
    outcome = cli("tune", "CartPole-v1", "gamma=uniform(0.5,1)", *words(), *limits, "--out", "a")
    assert outcome.code == 2 and "at most 10000" in outcome.err and not Path("a").exists()
