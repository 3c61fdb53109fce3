import shutil
import struct
import sys

import jax
import numpy as np
import pandas as pd
import psutil
import pytest
from PIL import Image
from pytest import approx
from tensorboardX.proto.event_pb2 import Event

import ppo_jax
from ppo_jax.policies.gif import as_gif
from ppo_jax.policies.trained import TrainedPolicy
from ppo_jax.results import trackers
from tests import probes
from tests.helpers import make, python, sweep, words

LABELS = [f"CartPole-v1,c_entropy={c},seed={seed}" for c in (0, 0.01) for seed in range(3)]


def read_series(directory, tag):
    points = {}
    for path in directory.glob("events*"):
        content = path.read_bytes()
        while content:
            (size,) = struct.unpack("Q", content[:8])
            event, content = Event.FromString(content[12 : 12 + size]), content[16 + size :]
            points.update((event.step, x.simple_value) for x in event.summary.value if x.tag == tag)
    return points


def test_trackers_get_one_labelled_series_a_run_live_and_afterwards(trained, tmp_path, cli):
    shutil.copytree(trained.path, tmp_path / "after")
    assert cli("export", "after", "--to", "tensorboard", "--to", "wandb", "--to", "csv").code == 0
    command = "run", "CartPole-v1", "c_entropy=0,0.01", "--seeds", 3, *words(), "--no-report"
    assert cli(*command, "--out", "live", "--tensorboard", "--wandb", "tests").code == 0
    curves = pd.read_csv(tmp_path / "after/curves.csv")
    assert len(curves) == 6 * 20
    for folder in (tmp_path / "after", tmp_path / "live"):
        logs = [path.read_bytes() for path in folder.glob("wandb/offline-run-*/*.wandb")]
        assert len(logs) == len(list(folder.glob("tensorboard/*"))) == 6
        for run, label in enumerate(LABELS):
            expected = curves[curves["run"] == run].set_index("step")["value_loss"].to_dict()
            assert read_series(folder / "tensorboard" / label, "value_loss") == approx(expected)
            assert sum(label.encode() in log and b"value_loss" in log for log in logs) == 1


def test_a_missing_extra_says_how_to_install_it(trained, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    outcome = cli("export", trained.path, "--to", "tensorboard")
    assert outcome.code == 2 and "pip install '.[tensorboard]'" in outcome.err


@pytest.mark.slow
def test_a_policy_acts_the_same_in_a_new_process_and_without_this_package(tmp_path, cli):
    settings = {"network": "gru", "normalize_observations": True, "learning_rate": 0.02}
    far = sweep(seeds=1, env=probes.FarFromZero, total_steps=64 * 100, **settings)
    results = ppo_jax.run(far, "a", progress=False)
    assert results.runs["greedy_return"][0] == 1
    policy = ppo_jax.load_policy("a")
    assert policy.weights.observation_moments[0].samples == 6400  # evaluation added nothing
    actions, memory = policy.act(np.array([[100.0], [101.0]]))
    expected = f"[0 1] {policy.act(np.array([[101.0], [100.0]]), None, memory)[1].sum():.3f}\n"
    assert actions.tolist() == [0, 1]

    script = (
        "import sys, numpy as np\n{}\n"
        "actions, memory = act(np.float32([[100], [101]]), np.zeros((2, 64), np.float32))\n"
        "print(actions, f'{{act(np.float32([[101], [100]]), memory)[1].sum():.3f}}')"
    )
    loaded = "import ppo_jax\np = ppo_jax.load_policy('a')\nact = lambda x, m: p.act(x, None, m)"
    assert python(script.format(loaded)) == expected
    file = cli("export", "a", "--to", "policy").out.strip()
    alone = (
        "sys.modules.update(ppo_jax=None, flax=None, gymnax=None, distrax=None)\nimport jax\n"
        "f = jax.export.deserialize(bytearray(open(sys.argv[1], 'rb').read()))\n"
        "act = lambda x, m: f.call(x, m, np.uint32(0), True)"
    )
    assert python(script.format(alone), file) == expected


def untrained(env, **settings):
    ppo = make(env, **settings)
    return TrainedPolicy("untrained", ppo, ppo_jax.init(ppo, jax.random.key(0)).learner.weights)


def test_an_exported_policy_keeps_to_the_mask(tmp_path):
    policy = untrained(probes.Cued, network="cnn", **{"env.actions": "masked"})
    policy.weights.params["policy_head"]["bias"] = jax.numpy.array([0.0, 0, 50])
    policy.export(tmp_path / "a.jax")
    exported = jax.export.deserialize(bytearray((tmp_path / "a.jax").read_bytes()))
    obs = jax.vmap(policy.ppo.task.env.reset)(jax.random.split(jax.random.key(0), 100))[0]
    memory = np.zeros((100, 0), np.float32)
    assert {*exported.call(obs, memory, np.uint32(1), False)[0].tolist()} == {0, 1}
    assert 2 not in exported.call(obs, memory, np.uint32(1), True)[0]


@pytest.mark.parametrize("env", ["MarsRover-v0", "Breakout-MinAtar"])
def test_gifs_move(env, tmp_path):
    (tmp_path / "a.gif").write_bytes(as_gif(untrained(env), greedy=False, max_frames=4))
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.n_frames == 4 and np.array(gif.convert("L")).std() > 10


def test_watch_draws_classic_control_and_refuses_what_gymnax_cannot(trained, tmp_path, cli):
    outcome = cli("watch", trained.path, "c_entropy=.01", "seed=1", "--frames", 3, "--out", "a.gif")
    with Image.open(tmp_path / "a.gif") as gif:
        assert outcome.code == 0 and gif.n_frames == 3
    assert "No run has seed=7" in cli("watch", trained.path, "seed=7").err
    with pytest.raises(ppo_jax.InputError, match="cannot draw DeepSea"):
        as_gif(untrained("DeepSea-bsuite"), False, 4)


def test_tensorboard_holds_no_file_open_and_wandb_runs_keep_their_ids(trained, tmp_path, cli):
    board, before = trackers.TensorBoard(tmp_path), psutil.Process().num_fds()
    for seed in range(300):
        series = trackers.Series.of(trained.plans[0], trained.config(0), seed, [])
        board.add(series, np.array([64]), ["a"], np.ones((1, 1)))
    assert psutil.Process().num_fds() < before + 20

    shutil.copytree(trained.path, tmp_path / "a")
    for _ in range(2):
        assert cli("export", "a", "run=0", "--to", "wandb").code == 0
    assert len({path.name for path in tmp_path.glob("a/wandb/offline-run-*/*.wandb")}) == 1
