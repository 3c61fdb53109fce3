"""tests/fixtures/format-1 was written by format 1. Every later version must open it as it is."""

import importlib
import json
import shutil
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ppo_jax
from ppo_jax.errors import DamagedFile
from ppo_jax.results.files import read_arrays
from ppo_jax.results.folder import Folder
from ppo_jax.sweeps.planning import make_plan
from tests.helpers import ROOT, flat, job_for, sweep

FIXTURE = ROOT / "tests/fixtures/format-1"


def test_format_1_opens_whole():
    results = ppo_jax.load(FIXTURE)
    pd.testing.assert_frame_equal(results.runs, pd.read_csv(FIXTURE / "runs.csv"))
    assert results.runs["status"].value_counts().to_dict() == {
        "done": 2,
        "diverged": 2,
        "unfinished": 2,
    }
    assert results.curves().groupby("run").size().tolist() == [20, 20, 1, 1, 1, 1]
    assert results.weights(0)["params/policy_head/kernel"].shape == (16, 2)
    assert ppo_jax.load_policy(results, run=0).act(np.zeros(4))[0] in (0, 1)


def test_format_1_resumes(tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "a")
    with warnings.catch_warnings(action="ignore"):  # the code has changed since
        runs = ppo_jax.resume(folder, progress=False).runs
    assert runs["status"].tolist()[4:] == ["done", "done"]
    pd.testing.assert_frame_equal(runs[:4], ppo_jax.load(FIXTURE).runs[:4])


def test_a_later_format_is_refused(tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "a")
    (folder / "manifest.json").write_text(json.dumps({"format_version": 3}))
    with pytest.raises(ppo_jax.InputError, match="Upgrade ppo_jax"):
        ppo_jax.load(folder)


def test_nothing_is_ever_unpickled(tmp_path):
    header = json.dumps({"arrays": ["curves"], "header": {}}).encode()
    np.savez(tmp_path / "a.npz", header=np.frombuffer(header, np.uint8), curves=np.array([{}]))
    with pytest.raises(DamagedFile, match="allow_pickle=False"):
        read_arrays(tmp_path / "a.npz", ("curves",))


def test_a_grown_folder_of_format_1_keeps_its_runs_and_shows_what_is_new(tmp_path):
    folder = Folder(shutil.copytree(FIXTURE, tmp_path / "a"))
    old = folder.plans()[0].configs[0]
    same = ppo_jax.Sweep(
        old.env, {"optimizer": ["adam", "sgd"]}, settings=old.settings, preset="none"
    )
    folder.add_plans([plan := make_plan(same, folder)])
    assert plan.configs[0].id == old.id != plan.configs[1].id
    assert ppo_jax.load(folder.path).runs["optimizer"].tolist() == ["adam"] * 6 + ["sgd"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests/fixtures/format-1-own-code", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.filterwarnings("ignore:Runs in this folder")
@pytest.mark.slow
def test_runs_of_format_1_end_as_they_would_have_and_keep_their_meaning(project):
    """finished.csv is what format 1's own code made of this folder."""
    runs = ppo_jax.resume("results", progress=False).runs
    expected = pd.read_csv("finished.csv")
    # Run 2 always earns 5, so its normalised advantages, and its entropy, follow rounding errors.
    pd.testing.assert_frame_equal(runs.drop(2), expected.drop(2), rtol=1e-3)
    assert runs.loc[2, :"greedy_return"].equals(expected.loc[2, :"greedy_return"])
    assert ppo_jax.load_policy("results", run=0).act(np.ones(1))[0] == 5
    assert ppo_jax.load_policy("results", env="own.py:Shifted").act(np.ones(1))[0] == 2


def test_the_same_command_finds_runs_of_format_1_unless_they_ran_something_else(project):
    def to_train(env):
        job = job_for(sweep(seeds=1, env=env, loss="own.py:Plain"), "results")
        return len(job.runs_to_train)

    assert (to_train("own.py:Dial"), to_train("own.py:Shifted")) == (0, 1)
    (project / "own.py").write_text((project / "own.py").read_text().replace("35.0", "45.0"))
    assert to_train("own.py:Dial") == 1
    with pytest.raises(ppo_jax.InputError, match="format 1 kept no copy"):
        ppo_jax.resume("results")


@pytest.mark.filterwarnings("ignore:Runs in this folder")
def test_format_2_opens_whole_and_goes_on_from_its_own_copies(tmp_path, monkeypatch):
    """Its loss and the policies that it starts from exist nowhere else. It was stopped half way."""
    folder = shutil.copytree(ROOT / "tests/fixtures/format-2", tmp_path / "a")
    stored = ppo_jax.load(folder)
    assert stored.axes == ["c_entropy"] and stored.metrics == ["mean_ratio"]
    written = pd.read_csv(folder / "runs.csv")
    pd.testing.assert_frame_equal(stored.runs, written, check_dtype=False)
    assert written["status"].tolist() == ["done"] * 3 + ["unfinished"] * 3
    assert stored.curves()["eval_return"].count() == 9
    kept = ppo_jax.load_policy(stored, run=0, at_step=128)
    assert kept.act(np.zeros(4))[0] in (0, 1)

    resumed = ppo_jax.resume(folder, progress=False)
    assert (resumed.runs["status"] == "done").all()
    assert resumed.runs["eval_return"][:3].tolist() == written["eval_return"][:3].tolist()
    np.testing.assert_array_equal(flat(resumed.weights(3, 128)), flat(stored.weights(3, 128)))


def test_beside_a_new_folder_an_older_run_shows_what_it_did(tmp_path):
    plan = make_plan(sweep({"optimizer": ["sgd"]}, 1, "Pendulum-v1"))
    Folder(tmp_path / "new").add_plans([plan])
    newer = ("optimizer", "distribution", "rescale_actions")
    settings = {k: v for k, v in plan.configs[0].settings.items() if not k.startswith(newer)}
    older = replace(plan, configs=[replace(plan.configs[0], settings=settings)], defaults={})
    Folder(tmp_path / "old").add_plans([older])
    runs = ppo_jax.load(tmp_path / "old", tmp_path / "new").runs
    assert runs[["optimizer", "rescale_actions"]].to_numpy().tolist() == [
        ["adam", False],
        ["sgd", True],
    ]


@pytest.mark.filterwarnings("error", "ignore:Runs in this folder", "ignore::DeprecationWarning")
@pytest.mark.slow
def test_format_2_with_many_parts_resumes_to_its_scores_and_grows(tmp_path, monkeypatch):
    """It was written on Python 3.13, and finished.csv is what resuming it gave there."""
    shutil.copytree(ROOT / "tests/fixtures/format-2-parts", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    sweeps = importlib.import_module("sweeps").sweeps
    written = pd.read_csv("results/runs.csv")
    pd.testing.assert_frame_equal(ppo_jax.load("results").runs, written)

    resumed = ppo_jax.resume("results", progress=False)
    pd.testing.assert_frame_equal(resumed.runs, pd.read_csv("finished.csv"), rtol=1e-4)
    for grown in sweeps(seeds=3):
        assert [x.seed for x in job_for(grown, "results").runs_to_train] == [2]
