"""The tests that take `slurm` need the one-node cluster of .ci/slurm-up."""

import os
import re
import shlex
import subprocess
from contextlib import suppress

import pandas as pd
import pytest

import ppo_jax
from tests.helpers import finish, start, wait_for, words

ODD = """it's a "run" $(touch hacked) 100%j é"""
ENDLESS = words(total_steps="1B")


@pytest.fixture
def slurm():
    """Never a cluster that someone works on: only the one that is named for these tests."""
    if "PPO_JAX_TEST_SLURM" not in os.environ:
        reason = "no test cluster: start one with .ci/slurm-up"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    jobs = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", os.environ["PPO_JAX_TEST_SLURM"])
        yield jobs
        with suppress(subprocess.CalledProcessError):
            call("scancel", "--signal=KILL", "--full", *jobs)
            call("scancel", *jobs)


def call(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def state(task):
    return call("squeue", "-hr", "--states=all", "--jobs", task, "--format=%T")


def submit(cli, jobs, *arguments):
    outcome = cli("submit", "CartPole-v1", *arguments)
    assert outcome.code == 0, outcome.err
    jobs.append(re.search(r"job (\d+)", outcome.out)[1])
    return jobs[-1]


def test_the_script_keeps_names_as_text(cli, tmp_path):
    options = "--partition", "gpu", "--gpus", "a100:2", "--time", "2:00:00", "--account", 'a "b"'
    options += "--setup", "module load cuda", "--sbatch=--mem=8G", "--tasks", 8, "--seeds", 4
    script = cli("submit", "CartPole-v1", *options, "--out", ODD, "--dry-run").out
    for line in ("--array=0-3", "--gres=gpu:a100:2", "--mem=8G", "--signal=B:USR1@120"):
        assert f"#SBATCH {line}\n" in script
    assert r'--account="a \"b\""' in script and "\nmodule load cuda\n" in script
    command = shlex.split(script[script.index("\nexec") :].replace("\\\n", ""))
    assert command[5] == str(tmp_path / ODD) and command[command.index("--device") + 1] == "gpu"
    assert not any(tmp_path.iterdir())
    for bad in (
        ["--partition", "a\nrm x"],
        ["--time", "2h"],
        ["--sbatch=--array=1"],
        ["--gpus", "x"],
    ):
        assert cli("submit", "CartPole-v1", *bad, "--dry-run").code == 2


@pytest.mark.parametrize(
    ("time", "seconds"), [("2", 20), ("2:30", 25), ("0:01:00", 10), ("1-0", 120), ("0", 120)]
)
def test_the_warning_comes_within_the_time_limit(time, seconds, cli):
    script = cli("submit", "CartPole-v1", "--time", time, "--dry-run").out
    assert f"--signal=B:USR1@{seconds}\n" in script


def test_an_array_completes(slurm, cli, tmp_path, trained):
    arguments = "c_entropy=0,0.01", *words(), "--seeds", 6, "--tasks", 2, "--out", ODD, "--gpus", 1
    assert cli("submit", "CartPole-v1", *arguments, "--partition", "none").code == 2
    assert not any(tmp_path.iterdir())

    job = submit(cli, slurm, *arguments, "--device", "cpu", f"--sbatch=--comment={ODD}\\")
    assert call("squeue", "-h", "--jobs", f"{job}_0", "--format=%k") == ODD + "\\"
    wait_for(lambda: {*state(job).split()} <= {"COMPLETED", "FAILED"})
    assert state(job).split() == ["COMPLETED"] * 2, cli("status", ODD).out
    runs = pd.read_csv(tmp_path / ODD / "runs.csv")
    assert (runs["status"] == "done").all() and (tmp_path / ODD / "report.html").exists()
    assert runs.query("seed < 3")["entropy_nats"].tolist() == pytest.approx(
        trained.runs["entropy_nats"], rel=1e-4
    )
    assert (tmp_path / ODD / f"slurm/{job}_1.log").exists() and not any(tmp_path.rglob("hacked"))
    assert "Nothing to submit" in cli("submit", "CartPole-v1", *arguments).err


def test_the_last_task_of_a_round_submits_the_next(slurm, cli, tmp_path):
    auto = "--seeds", "auto", "--max-seeds", 9, "--column", "entropy_nats", "--margin", 0
    arguments = "learning_rate=0.001,0.001001", *words(), *auto, "--out", "a", "--no-report"
    setup = f"--setup=export PYTHONPATH={shlex.quote(str(tmp_path))}"
    (tmp_path / "sitecustomize.py").write_text(
        "from ppo_jax.statistics import comparison\ncomparison.LEAST_CHANCE = 0"
    )
    submit(cli, slurm, *arguments, "--tasks", 2, setup)
    wait_for(lambda: "18 done" in cli("status", "a").out)
    assert len([*tmp_path.glob("a/slurm/*.sbatch")]) >= 2
    assert "Nothing to submit" in cli("submit", "CartPole-v1", *arguments).err


def test_a_warning_requeues_and_cancelled_and_killed_tasks_are_explained(slurm, cli, tmp_path):
    arguments = *ENDLESS, "--seeds", 2, "--tasks", 2, "--out", "a"
    job = submit(cli, slurm, *arguments)
    log = tmp_path / f"a/slurm/{job}_1.log"
    wait_for(lambda: log.exists() and "steps/s" in log.read_text())
    wait_for(lambda: "2 running" in cli("status", "a").out.splitlines()[-2])
    assert "Nothing to submit" in cli("submit", "CartPole-v1", *arguments).err

    # The last task has the id of the whole array, and must requeue itself alone.
    call("scancel", "--batch", "--signal=USR1", f"{job}_1")
    wait_for(lambda: "Stopped and saved" in log.read_text() and state(f"{job}_1") != "RUNNING")
    saved = ppo_jax.load("a").runs["steps"][1]
    assert saved > 0 and state(f"{job}_0") == "RUNNING"
    call("scancel", "--batch", "--signal=KILL", f"{job}_0")
    wait_for(lambda: "steps/s" in log.read_text().partition("Stopped and saved")[2])

    call("scancel", f"{job}_1")
    wait_for(lambda: state(f"{job}_1") == "CANCELLED")
    assert ppo_jax.load("a").runs["steps"][1] > saved
    status = cli("status", "a").out
    assert re.search(f"Task {job}_0 did not finish: it was (killed by signal 9|cancelled)", status)
    assert f"Task {job}_1 did not finish: it was cancelled" in status and log.name in status
    assert "0 running, 2 unfinished" in status
    assert "--array=0-1\n" in cli("submit", "CartPole-v1", *arguments, "--dry-run").out


def test_a_task_without_its_gpu_fails_and_only_it_is_submitted_again(slurm, cli, tmp_path):
    arguments = *words(), "--seeds", 2, "--out", "a", "--no-report"
    finish(start("run", "CartPole-v1", *arguments, "--shard", "0/2"))
    job = submit(
        cli, slurm, *arguments, "--tasks", 2, "--gpus", 1, "--setup", "export JAX_PLATFORMS=cpu"
    )
    assert "--array=1\n" in (tmp_path / f"a/slurm/{job}.sbatch").read_text()
    wait_for(lambda: state(job) == "FAILED")
    assert "A GPU was asked for, but JAX sees none" in cli("status", "a").out
