import os
import signal
import sys
from dataclasses import dataclass

import jax
import pytest

import ppo_jax
from ppo_jax.cli.main import main
from tests.helpers import TINY


def pytest_configure():
    # Compiling is most of the tests' time, and they already keep the cores busy.
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_parallel_codegen_split_count=1")


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    """One compilation cache for the whole test run, and nothing sent anywhere."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if os.environ.get("PYTEST_XDIST_WORKER") else root
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(root / "cache"))
        patch.setenv("MPLCONFIGDIR", str(root / "matplotlib"))
        patch.setenv("WANDB_MODE", "offline")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
            patch.setenv(name, str(root / "wandb"))
        jax.devices()  # before a command in this process can keep JAX off the GPUs
        yield


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs the command line in this process, in an empty working folder."""
    monkeypatch.chdir(tmp_path)
    numbers = signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2
    handlers = {number: signal.getsignal(number) for number in numbers}

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["ppo-jax", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code, *capsys.readouterr())

    yield run
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Two coefficients by three seeds. Copy it before changing it."""
    sweep = ppo_jax.Sweep("CartPole-v1", {"c_entropy": [0, 0.01]}, 3, settings=TINY, preset="none")
    return ppo_jax.run(sweep, tmp_path_factory.mktemp("trained"), progress=False)
