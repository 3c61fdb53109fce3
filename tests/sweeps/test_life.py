"""Evaluations and policies on the way, runs that start from others, and scoring them again."""

import shutil
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest

import ppo_jax
from ppo_jax import InputError
from ppo_jax.execution import layout
from ppo_jax.results.folder import Folder
from ppo_jax.sweeps.planning import make_plan
from tests.helpers import ROOT, assert_same_results, flat, run, stop_after_chunks, sweep, words

GRID = {"c_entropy": [0, 0.01]}
WATCHED = sweep(GRID, eval_every=300, keep_every=640)


@pytest.fixture(autouse=True)
def one_width(monkeypatch):
    monkeypatch.setattr(layout, "choose_width", lambda *_: 3)


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layout, "choose_width", lambda *_: 3)
        return run(WATCHED, tmp_path_factory.mktemp("watched"))


def evaluated(*arguments):
    return ppo_jax.evaluate_folder(*arguments, progress=False)


def test_watching_changes_no_bit_and_survives_a_resume(watched, tmp_path):
    plain, curves = run(sweep(GRID), tmp_path / "plain"), watched.curves()
    pd.testing.assert_frame_equal(watched.runs, plain.runs, check_exact=True)
    trained = curves.drop(columns=["eval_return", "greedy_return"])
    pd.testing.assert_frame_equal(trained, plain.curves(), check_exact=True)
    points = curves[curves["run"] == 4].dropna(subset="eval_return")
    assert points["step"].tolist() == [320, 640, 960, 1216, 1280]
    assert points["greedy_return"].iloc[-1] == watched.runs["greedy_return"][4]
    assert watched.kept_steps(4) == [640]

    for _ in range(3):
        stop_after_chunks(WATCHED, tmp_path / "b", 3)
    assert_same_results(resumed := run(WATCHED, tmp_path / "b"), watched)
    np.testing.assert_array_equal(flat(resumed.weights(4, 640)), flat(watched.weights(4, 640)))


def test_a_kept_policy_is_the_one_that_the_curve_scored(watched, tmp_path):
    again = evaluated(watched, {"at_step": [640, "final"]}, tmp_path)
    curves = watched.curves()
    half_way = curves[curves["step"] == 640]["eval_return"].tolist()
    assert again.runs[again.runs["at_step"] == 640]["eval_return"].tolist() == half_way
    final = again.runs[again.runs["at_step"] == "final"]
    assert final["eval_return"].tolist() == watched.runs["eval_return"].tolist()
    policy = ppo_jax.load_policy(watched, run=4, at_step=640)
    assert (
        ppo_jax.evaluate(policy.ppo, policy.weights, jax.random.key(1)).eval_return == half_way[4]
    )
    with pytest.raises(InputError, match="every 640 steps"):
        watched.weights(4, 500)


def test_each_seed_starts_from_its_own_policy_and_keeps_a_copy(watched, tmp_path):
    source = shutil.copytree(watched.path, tmp_path / "source")
    frozen = sweep(GRID, init_from=source, learning_rate=0, **{"env.length": 1})
    del frozen.settings["network.hidden"]  # it comes with the policies
    stop_after_chunks(frozen, tmp_path / "a", 1)
    planned = make_plan(frozen).id
    moved = source.rename(tmp_path / "moved")
    assert make_plan(replace(frozen, settings=frozen.settings | {"init_from": moved})).id == planned
    results = ppo_jax.resume(tmp_path / "a", progress=False)
    assert results.axes == ["c_entropy"]
    for row in results.runs.index:
        np.testing.assert_array_equal(flat(results.weights(row)), flat(watched.weights(row)))


@pytest.mark.slow
def test_debugging_starts_from_the_same_policy(watched):
    tiny = {"rollout_length": 2, "num_epochs": 1, "total_steps": 8, "learning_rate": 0}
    state = ppo_jax.debug(sweep(init_from=watched.path, **tiny))
    np.testing.assert_array_equal(flat(state.learner.weights), flat(watched.weights(3)))


def test_what_a_run_started_from_is_part_of_it(watched, tmp_path):
    starts = ["none", f"{watched.path}[c_entropy=0]", f"{watched.path}[c_entropy=0,at_step=640]"]
    Folder(tmp_path).add_plans([make_plan(sweep({"init_from": starts}))])
    results = ppo_jax.load(tmp_path)
    assert results.axes == ["init_from"] and len(results.runs) == 9
    assert ppo_jax.verdicts(results)["verdict"][0] == "baseline"


@pytest.mark.parametrize(
    ("env", "more", "said"),
    [
        ("CartPole-v1", ["c_entropy=0.5"], "[c_entropy=0]"),
        ("CartPole-v1", ["--seeds", 4], "has no seed 3"),
        ("CartPole-v1", ["network.activation=relu"], "would act differently"),
        ("CartPole-v1", ["normalize_observations=true"], "would act differently"),
        ("Acrobot-v1", [], "do not fit"),
    ],
)
def test_a_start_that_does_not_fit_is_refused(env, more, said, watched, cli, tmp_path):
    outcome = cli(
        "run", env, f"init_from={watched.path}", *words(), *more, "--out", "a", "--no-report"
    )
    assert outcome.code == 2 and said in outcome.err and not (tmp_path / "a").exists()


def test_evaluate_gives_a_folder_like_any_other(watched, cli, tmp_path):
    outcome = cli("evaluate", watched.path, "env.length=0.25,0.5", "--out", "a")
    assert outcome.code == 0 and (tmp_path / "a/report.html").exists(), outcome.err
    results = ppo_jax.load(tmp_path / "a")
    assert results.axes == ["c_entropy", "env.length"] and (results.runs["steps"] == 0).all()
    by_length = results.runs.groupby("env.length")["eval_return"].apply(list)
    assert by_length[0.5] == watched.runs["eval_return"].tolist() != by_length[0.25]
    assert ppo_jax.verdicts(results)["verdict"].tolist()[:2] == ["baseline"] * 2
    grown = cli(
        "evaluate", watched.path, "env.length=0.25,1", "c_entropy=0", "--out", "a", "--no-report"
    )
    assert "Scoring 3 of 6 runs" in grown.err
    for wrong in (["learning_rate=1"], ["env.lenght=1"], ["c_entropy=3"], ["--out", watched.path]):
        assert cli("evaluate", watched.path, *wrong, "--no-report").code == 2
    assert "Fresh seeds cannot" in cli("confirm", "a", "--no-report").err


def test_a_diverged_run_stays_diverged(tmp_path):
    source = run(sweep({"learning_rate": [1e-3, 1e35]}), tmp_path / "a")
    scored = evaluated(source, {}, tmp_path / "b")
    tuned = run(sweep(init_from=f"{source.path}[learning_rate=1e35]"), tmp_path / "c")
    assert (
        scored.runs["status"].tolist()
        == source.runs["status"].tolist()
        == ["done"] * 3 + ["diverged"] * 3
    )
    assert (tuned.details["diverged_in"] == "starting policy").all()
    assert ppo_jax.verdicts(scored)["mean"].tolist() == ppo_jax.verdicts(source)["mean"].tolist()


def test_evaluate_runs_the_code_that_trained(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "from tests.probes import Bandit\nclass Own(Bandit):\n    pass\n"
    (tmp_path / "own.py").write_text(text)
    source = run(sweep(env="own.py:Own", seeds=1), "a")
    (tmp_path / "own.py").write_text("raise SystemExit")
    assert evaluated("a", {}, "b").runs["eval_return"][0] == source.runs["eval_return"][0]


def test_policies_of_format_1_are_scored(tmp_path):
    old = ppo_jax.load(ROOT / "tests/fixtures/format-1")
    policy = ppo_jax.load_policy(old, run=0)
    expected = ppo_jax.evaluate(policy.ppo, policy.weights, jax.random.key(0)).eval_return
    assert evaluated(old, {"learning_rate": [0.001]}, tmp_path).runs["eval_return"][0] == expected
    with pytest.raises(InputError, match="is unfinished"):
        evaluated(old, {}, tmp_path)
