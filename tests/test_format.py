"""tests/fixtures/format-1 was written by format 1. Every later version must open it as it is."""

import json
import shutil
import warnings

import numpy as np
import pandas as pd
import pytest

import ppo_jax
from ppo_jax.errors import DamagedFile
from ppo_jax.results.files import read_arrays
from tests.helpers import ROOT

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
    (folder / "manifest.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(ppo_jax.InputError, match="Upgrade ppo_jax"):
        ppo_jax.load(folder)


def test_nothing_is_ever_unpickled(tmp_path):
    header = json.dumps({"arrays": ["curves"], "header": {}}).encode()
    np.savez(tmp_path / "a.npz", header=np.frombuffer(header, np.uint8), curves=np.array([{}]))
    with pytest.raises(DamagedFile, match="allow_pickle=False"):
        read_arrays(tmp_path / "a.npz", ("curves",))
