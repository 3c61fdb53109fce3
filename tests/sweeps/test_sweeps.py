import errno
import json
import math
import os
import shutil
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from threadpoolctl import threadpool_info, threadpool_limits

import ppo_jax
from ppo_jax import machine
from ppo_jax.execution.devices import find_hardware
from ppo_jax.execution.layout import choose_width
from ppo_jax.execution.runner import execute
from ppo_jax.results.blocks import EVERYTHING, BlockRecord
from ppo_jax.results.folder import Folder
from ppo_jax.results.plans import Config
from ppo_jax.settings.declare import settings_of
from ppo_jax.sweeps import origins
from ppo_jax.sweeps.planning import make_plan
from tests import probes
from tests.helpers import (
    ROOT,
    finish,
    fit,
    flat,
    job_for,
    make,
    run,
    start,
    stop_after_chunks,
    sweep,
    words,
)

COLUMNS = (
    "status steps train_return eval_return eval_length greedy_return entropy_nats entropy_bits"
)


def test_the_main_job(cli, tmp_path):
    outcome = cli("run", "CartPole-v1,Acrobot-v1", "c_entropy=0,0.01", "--seeds", 3, *words())
    (folder,) = (tmp_path / "runs").iterdir()
    assert outcome.code == 0
    assert "Return [95% t]" in outcome.out and "Entropy (bits)" in outcome.out
    assert "steps/s" in outcome.err and "\x1b" not in outcome.out + outcome.err
    assert (folder / "report.html").exists()

    runs = pd.read_csv(folder / "runs.csv")
    assert list(runs) == ["env", "seed", "c_entropy", *COLUMNS.split()]
    assert len(runs) == 12 and (runs["status"] == "done").all() and (runs["steps"] == 1280).all()
    assert runs["entropy_bits"].to_numpy() == approx(runs["entropy_nats"].to_numpy() / math.log(2))
    manifest = json.loads((folder / "manifest.json").read_text())
    assert manifest["format_version"] == 2
    assert manifest["trained_with"][0]["versions"]["jax"] == jax.__version__
    assert manifest["plans"][0]["configs"][0]["settings"]["gae_lambda"] == 0.95
    (folder / "runs.csv").unlink()
    pd.testing.assert_frame_equal(ppo_jax.load(folder).runs, runs)

    cli("run", "CartPole-v1", "--seeds", 6, *words(), "--no-report")
    assert len(list((tmp_path / "runs").iterdir())) == 2


def test_a_run_of_a_sweep_is_the_pure_function(trained):
    ppo = make("CartPole-v1", c_entropy=0.01)
    state, metrics = fit(ppo, seed=2)
    (row,) = trained.find(c_entropy=0.01, seed=2)
    assert flat(trained.weights(row)) == approx(flat(state.learner.weights), abs=1e-5)
    curve = trained.curves().query("run == @row")
    assert curve["step"].tolist() == list(range(64, 1281, 64))
    for name in ("episode_return", "approx_kl", "explained_variance", "entropy_share"):
        np.testing.assert_allclose(curve[name], getattr(metrics, name), rtol=1e-3, atol=1e-5)
    ended = metrics.episodes[-2:]
    expected = np.nansum(metrics.episode_return[-2:] * ended) / ended.sum()
    assert trained.runs["train_return"][row] == approx(expected)
    assert trained.runs["eval_return"][row] == ppo_jax.evaluate(ppo, state, state.key).eval_return


@pytest.mark.slow
def test_a_grid_of_floats_is_traced_once_and_a_second_sweep_not_at_all(tmp_path):
    traces = []

    class Counted(ppo_jax.EntropyRule):
        boost: float = 1.0

        def coefficient(self, c_entropy, progress, state):
            traces.append(1)
            return self.boost * c_entropy

    grid = {"c_entropy": [0.1, 0.2], "entropy.boost": [1, 3], "env.reward": [1, 2]}
    results = run(sweep(grid, 1, probes.Steady, entropy=Counted), tmp_path / "a")
    last = results.curves().groupby("run").last()
    assert len(traces) == 1
    assert last["current_c_entropy"].tolist() == approx(last["c_entropy"] * last["entropy.boost"])
    assert results.runs["eval_return"].tolist() == results.runs["env.reward"].tolist()

    other = sweep({"gamma": [0.5, 0.9]}, 4, probes.Steady, entropy=Counted, total_steps=640)
    run(replace(other, first_seed=50), tmp_path / "b")
    assert len(traces) == 1


@pytest.mark.slow
def test_the_example_of_own_parts_trains_and_its_floats_matter(cli):
    settings = [word for word in words() if "hidden" not in word]
    study = ROOT / "experiments/own_parts/sweep.toml"
    arguments = "run", study, *settings, "learning_rate=0.05", "--seeds", 1, "--out", "a"
    assert "8 runs, 1 compilation," in cli(*arguments, "--dry-run").out
    assert cli(*arguments, "--no-report").code == 0
    results = ppo_jax.load("a")
    assert len({flat(results.weights(run)).tobytes() for run in range(8)}) == 8


def test_a_dry_run_tells_true_steps_and_writes_nothing(cli, tmp_path):
    line = "c_entropy=0,0.1", *words(total_steps=1300, num_epochs="1,2"), "--seeds", 5
    outcome = cli("run", "CartPole-v1", *line, "--dry-run")
    assert "20 runs, 2 compilations, 25,600 steps" in outcome.out and "MiB" in outcome.out
    assert not any(tmp_path.iterdir())


def test_a_diverged_run_is_marked_and_harms_no_other(tmp_path):
    def with_neighbour(rate, out):
        grid = {"learning_rate": [1e-3, rate, 2e-3]}
        return run(sweep(grid, 2), tmp_path / out)

    wild, calm = with_neighbour(1e38, "a"), with_neighbour(3e-3, "b")
    assert wild.runs["status"].tolist() == ["done"] * 2 + ["diverged"] * 2 + ["done"] * 2
    pd.testing.assert_frame_equal(wild.runs.drop([2, 3]), calm.runs.drop([2, 3]), check_exact=True)
    assert wild.runs.loc[2:3, "train_return":].isna().all(axis=None)
    assert wild.details["random_return"][2:4].between(8, 60).all()


def test_growing_trains_only_what_is_missing_and_keeps_settings_apart(trained, tmp_path):
    folder = shutil.copytree(trained.path, tmp_path / "a")
    more = sweep({"c_entropy": [0, 0.01, 0.1]}, 4)
    assert len(job_for(more, folder).runs_to_train) == 6
    grown = run(more, folder).runs
    old = grown[(grown["seed"] < 3) & (grown["c_entropy"] < 0.1)].reset_index(drop=True)
    pd.testing.assert_frame_equal(old, trained.runs, check_exact=True)

    results = run(sweep({"c_entropy": [0.5]}, 6, total_steps=640), folder)
    assert results.axes == ["c_entropy", "total_steps"] and len(results.runs) == 18
    assert results.runs["steps"].tolist() == results.runs["total_steps"].tolist()


def test_a_folders_defaults_outrank_todays(trained, monkeypatch):
    declared = ppo_jax.PPO.settings()["gamma"]
    monkeypatch.setitem(settings_of(ppo_jax.PPO), "gamma", replace(declared, default=0.5))
    same = sweep({"c_entropy": [0, 0.01]})
    assert make_plan(same).configs[0].settings["gamma"] == 0.5
    assert make_plan(same, Folder(trained.path)).id == trained.plans[0].id


def test_a_setting_added_later_reads_as_its_default(trained, tmp_path):
    (plan,) = trained.plans
    older = [
        Config(c.env, {k: v for k, v in c.settings.items() if k != "target_kl"})
        for c in plan.configs
    ]
    then = replace(plan, configs=older)
    Folder(tmp_path).add_plans([then])
    assert make_plan(sweep({"c_entropy": [0, 0.01]}), Folder(tmp_path)).id == then.id
    changed = make_plan(sweep({"c_entropy": [0]}, target_kl=0.1), Folder(tmp_path))
    assert changed.configs[0].settings["target_kl"] == 0.1


def test_runs_from_other_libraries_are_flagged(trained, tmp_path, monkeypatch):
    folder = shutil.copytree(trained.path, tmp_path / "a")
    versions = origins._versions() | {"optax": "9.9"}
    monkeypatch.setattr(origins, "_versions", lambda: versions)
    with pytest.warns(UserWarning, match="different versions of optax"):
        run(sweep({"c_entropy": [0, 0.01]}, 6), folder)
    with pytest.warns(UserWarning, match=r"9\.9 \(6 runs\)"):
        assert ppo_jax.load(folder).details["versions"][5]["optax"] == "9.9"


def test_a_notebooks_class_is_explained_to_another_process(cli):
    assert "defined in a notebook" in cli("run", "CartPole-v1", "loss=__main__:Mine").err


def test_progress_has_no_control_codes_where_only_colour_is_forced(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")  # as Jupyter does
    ppo_jax.run(sweep(seeds=6), tmp_path)
    shown = capsys.readouterr().err
    assert "100%" in shown and "\x1b" not in shown


def test_shards_fill_one_folder_with_no_merge(cli, trained):
    command = "run", "CartPole-v1", "c_entropy=0,0.01", "--seeds", 6, *words(), "--out", "a"
    assert "This shard is done" in cli(*command, "--shard", "1/2", "--no-report").err
    assert "12 runs: 6 done, 0 running, 6 unfinished, 0 diverged" in cli("status", "a").out
    assert pd.read_csv("a/runs.csv")["status"].tolist() == ["unfinished", "done"] * 6
    assert "Verdict" in cli(*command, "--shard", "0/2", "--no-report").out
    runs = pd.read_csv("a/runs.csv").query("seed < 3")
    assert runs["entropy_nats"].to_numpy() == approx(trained.runs["entropy_nats"], rel=1e-4)


def test_other_files_are_never_written_over(cli, tmp_path):
    (tmp_path / "runs.csv").write_text("mine")
    for out in (".", "runs.csv", "runs.csv/below"):
        assert cli("run", "CartPole-v1", "--out", out).code == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert cli("resume", ".").code == cli("status", ".").code == cli("report", ".").code == 2


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="needs a machine without a GPU")
def test_a_missing_gpu_is_never_replaced_silently(cli, monkeypatch):
    assert "JAX sees none" in cli("run", "CartPole-v1", "--device", "gpu").err
    monkeypatch.setenv("SLURM_JOB_GPUS", "0")
    assert "Slurm gave this job a GPU" in cli("run", "CartPole-v1").err
    assert cli("run", "CartPole-v1", "--device", "cpu", "--dry-run").code == 0


def test_workers_follow_the_affinity_and_all_get_a_block(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {1, 5, 7}, raising=False)
    hardware = find_hardware("cpu")
    assert len(hardware.workers) == 3
    for runs in (1, 3, 12, 96):
        assert math.ceil(runs / choose_width(runs, make("CartPole-v1"), 3)) >= min(runs, 3)


def test_blas_has_one_thread_during_a_sweep_and_its_own_afterwards(tmp_path):
    def threads():
        return {x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas"}

    if not threads():
        pytest.skip("This BLAS has no threads to set.")
    job, during = job_for(sweep({"c_entropy": [0, 0.01]}), tmp_path), set()
    with threadpool_limits(2, "blas"):
        execute(job, progress=False, listeners=[lambda _: during.update(threads())])
        assert (during, threads()) == ({1}, {2})


@pytest.mark.slow
def test_blocks_spread_over_several_devices(tmp_path, trained):
    spy = (
        "import jax; jax.config.update('jax_num_cpu_devices', 2)\n"
        "from ppo_jax.execution.trainer import Trainer\n"
        "finish = Trainer._finish\n"
        "key = 'key'\n"
        "Trainer._finish = lambda t, x: (print(f'on <{t._state[key].device.id}>'), finish(t, x))"
    )
    command = "run", "CartPole-v1", "--seeds", 6, *words(), "--out", tmp_path, "--no-report"
    output = finish(start(*command, "--device", "cpu", before=spy))
    assert "on <0>" in output and "on <1>" in output
    ours = ppo_jax.load(tmp_path).runs["entropy_nats"][:3]
    assert ours.to_numpy() == approx(trained.runs["entropy_nats"][3:], rel=1e-4)


def test_step_counts_pass_two_to_the_31(tmp_path):
    huge = sweep(seeds=6, total_steps=2**31 + 1024)
    stop_after_chunks(huge, tmp_path, 1)
    folder = Folder(tmp_path)
    updates = (2**31 - 128) // 64
    for block in folder.layout(find_hardware("auto").name):
        template = BlockRecord.read(next(tmp_path.glob("checkpoints/*")), EVERYTHING)
        arrays = template.arrays | {
            "state/updates": np.full(len(block.runs), updates, np.int32),
            "healthy_updates": np.full(len(block.runs), updates),
        }
        folder.save_checkpoint(replace(template, block=block, updates=updates, arrays=arrays))
    results = ppo_jax.resume(tmp_path, progress=False)
    assert (results.runs["steps"] == 2_147_484_672).all()
    last = results.curves().iloc[-1]
    assert last["step"] == 2_147_484_672 and 0 <= last["current_learning_rate"] < 1e-9


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step",
            {"job/memory.max": "1000", "job/step/memory.max": "max", "job/cpu.max": "50 100"},
        ),
        (
            "4:memory:/job\n3:cpu,cpuacct:/",
            {
                "memory/job/memory.limit_in_bytes": "1000",
                "cpu/cpu.cfs_quota_us": "100",
                "cpu/cpu.cfs_period_us": "100",
            },
        ),
    ],
)
def test_memory_and_cores_follow_the_cgroup(membership, files, tmp_path, monkeypatch):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    hardware = find_hardware("cpu")
    assert (len(hardware.workers), hardware.bytes_a_worker) == (1, 800)


def test_a_read_only_disk_gets_a_message(tmp_path, cli, monkeypatch):
    stop_after_chunks(sweep({"c_entropy": [0, 0.01]}), tmp_path / "a", 1)

    def refuse(*_, **__):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    for name in ("mkdir", "unlink", "replace"):
        monkeypatch.setattr(Path, name, refuse)
    outcome = cli("resume", "a")
    assert outcome.code == 1 and "Read-only file system" in outcome.err
