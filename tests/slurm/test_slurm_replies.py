"""Replies of Slurm versions and sites that the test cluster cannot give, played by scripts."""

import os
import shlex

import pytest

from ppo_jax.slurm import queue
from tests.helpers import words

SUBMIT = "submit", "CartPole-v1", *words(), "--seeds", 3, "--tasks", 3, "--out", "a"
FORGOTTEN = "echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1"


@pytest.fixture
def play(tmp_path, monkeypatch):
    """Makes each command a script, which also logs its arguments."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")

    def script(**commands):
        for name, body in commands.items():
            path = tmp_path / "bin" / name
            path.write_text(f'#!/bin/sh\necho "$@" >> "$0.log"\n{body}\n')
            path.chmod(0o755)

    script(sbatch="cat > /dev/null; echo 77", squeue="", sacct="exit 1")
    return script


def calls(tmp_path, name):
    lines = (tmp_path / f"bin/{name}.log").read_text().splitlines()
    return [line for line in lines if "--test-only" not in line]


@pytest.mark.parametrize(("running", "pending", "killed"), [("0", "0", "9"), ("0:0", "", "0:9")])
def test_both_forms_of_an_exit_code_are_read(running, pending, killed, play, cli, tmp_path):
    assert cli(*SUBMIT).code == 0
    play(squeue=f"echo '77|0|RUNNING|{running}\n77|1|PENDING|{pending}\n77|2|FAILED|{killed}'")
    status = cli("status", "a").out
    assert (
        "1 running, 1 pending" in status
        and "77_2 did not finish: it was killed by signal 9" in status
    )
    assert cli(*SUBMIT).code == 0 and "--array=2 " in calls(tmp_path, "sbatch")[1]


@pytest.mark.parametrize(
    "squeue",
    ["echo 'Unable to contact slurm controller' >&2; exit 1", "exec sleep 5", "echo 77 what"],
)
def test_no_answer_is_never_taken_for_an_end(squeue, play, cli, tmp_path, monkeypatch):
    assert cli(*SUBMIT).code == 0
    play(squeue=squeue)
    monkeypatch.setattr(queue, "TIMEOUT_SECONDS", 0.5)
    status, again = cli("status", "a"), cli(*SUBMIT)
    assert "could not be asked" in status.out and "did not finish" not in status.out
    assert again.code == 1 and "Nothing was submitted" in again.err
    assert len(calls(tmp_path, "sbatch")) == 1


def test_a_job_that_slurm_has_forgotten_is_submitted_again(play, cli, tmp_path):
    cli(*SUBMIT)
    play(squeue=FORGOTTEN)
    assert "no record of it" in cli("status", "a").out
    assert cli(*SUBMIT).code == 0 and len(calls(tmp_path, "sbatch")) == 2


def test_a_greeting_is_no_id_and_the_cluster_is_remembered(play, cli, tmp_path):
    play(sbatch="cat > /dev/null; echo 'Welcome; 3 nodes are down.\n77;far\nBye.'")
    assert "Submitted job 77 " in cli(*SUBMIT, "--sbatch=--clusters=far").out
    play(squeue="case \"$*\" in *--clusters=far*) echo 'CLUSTER: far\n77|0-2|PENDING|';; esac")
    assert "3 pending" in cli("status", "a").out
    assert "Nothing to submit" in cli(*SUBMIT, "--tasks", 2).err


def test_the_task_that_ends_a_round_submits_the_next(play, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("ppo_jax.statistics.comparison.LEAST_CHANCE", 0)
    auto = "--seeds", "auto", "--max-seeds", 9, "--no-report"
    cli("submit", "CartPole-v1", "c_entropy=0,0.01", *words(), *auto, "--out", "a")
    script = (tmp_path / "a/slurm/77.sbatch").read_text().replace("$SLURM_ARRAY_TASK_ID", "0")
    outcome = cli(*shlex.split(script.partition(" -m ppo_jax ")[2].replace("\\\n", "")))
    assert "Submitted the next round" in outcome.err and len(calls(tmp_path, "sbatch")) == 2
    assert "12 done, 0 running, 6 unfinished" in cli("status", "a").out


def test_the_task_that_ends_the_trials_submits_their_winners(play, cli, tmp_path):
    fair = "--for-each", "c_entropy", "--searches", 3, "--trials", 1, "--fresh-seeds", 3
    cli("submit", "CartPole-v1", "c_entropy=0,0.01", *words(), *fair, "--no-report", "--out", "a")
    for said in ("Submitted the next round", "Each c_entropy was tuned alike"):
        script = (tmp_path / "a/slurm/77.sbatch").read_text().replace("$SLURM_ARRAY_TASK_ID", "0")
        outcome = cli(*shlex.split(script.partition(" -m ppo_jax ")[2].replace("\\\n", "")))
        assert said in outcome.err + outcome.out and len(calls(tmp_path, "sbatch")) == 2
    assert "12 done" in cli("status", "a").out


def test_accountings_ranges_are_read(play, cli):
    cli(*SUBMIT)
    play(squeue=FORGOTTEN, sacct="echo '77_[0-2:2%1]|PENDING|0:0\n77_1|CANCELLED by 1000|0:15'")
    status = cli("status", "a").out
    assert "2 pending" in status and "77_1 did not finish: it was cancelled" in status


def test_the_environment_outranks_neither_our_options_nor_our_questions(
    play, cli, tmp_path, monkeypatch
):
    monkeypatch.setenv("SQUEUE_PARTITION", "another")
    cli(*SUBMIT, "--account", "lab", "--sbatch=--mem=1G")
    assert {"--account=lab", "--signal=B:USR1@120", "--mem=1G"} <= {
        *calls(tmp_path, "sbatch")[0].split()
    }
    play(squeue="[ -n \"$SQUEUE_PARTITION\" ] || echo '77|0-2|PENDING|0:0'")
    assert "3 pending" in cli("status", "a").out


def test_tasks_do_not_inherit_the_cards_of_the_shell(play, cli, tmp_path, monkeypatch):
    for name in ("SLURM_JOB_ID", "SLURM_STEP_GPUS", "SLURM_JOB_GPUS", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.setenv(name, "1")
    play(sbatch='cat > /dev/null; env > "$0.env"; echo 77')
    assert cli(*SUBMIT).code == 0
    inherited = (tmp_path / "bin/sbatch.env").read_text()
    assert "_GPUS=" not in inherited and "CUDA_VISIBLE_DEVICES" not in inherited
