"""Fast multi-seed PPO sweeps in JAX. Names load on first use, so importing this costs nothing."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ppo_jax.algorithm.config import PPO
    from ppo_jax.algorithm.entropy import EntropyRule, entropy_bits, entropy_nats
    from ppo_jax.algorithm.evaluate import evaluate
    from ppo_jax.algorithm.losses import Loss
    from ppo_jax.algorithm.policy import remember, select_action
    from ppo_jax.algorithm.train import init, train
    from ppo_jax.analysis.comparison import compare
    from ppo_jax.analysis.report import report
    from ppo_jax.errors import InputError
    from ppo_jax.networks.torsos import Network
    from ppo_jax.policies.trained import load_policy
    from ppo_jax.results.load import Results, load
    from ppo_jax.sweeps.runner import resume, run
    from ppo_jax.sweeps.sweep import Sweep

_HOMES = {
    "PPO": "algorithm.config",
    "init": "algorithm.train",
    "train": "algorithm.train",
    "evaluate": "algorithm.evaluate",
    "select_action": "algorithm.policy",
    "remember": "algorithm.policy",
    "entropy_nats": "algorithm.entropy",
    "entropy_bits": "algorithm.entropy",
    "EntropyRule": "algorithm.entropy",
    "Loss": "algorithm.losses",
    "Network": "networks.torsos",
    "Sweep": "sweeps.sweep",
    "run": "sweeps.runner",
    "resume": "sweeps.runner",
    "load": "results.load",
    "Results": "results.load",
    "load_policy": "policies.trained",
    "compare": "analysis.comparison",
    "report": "analysis.report",
    "InputError": "errors",
}
__all__ = [
    "PPO",
    "EntropyRule",
    "InputError",
    "Loss",
    "Network",
    "Results",
    "Sweep",
    "compare",
    "entropy_bits",
    "entropy_nats",
    "evaluate",
    "init",
    "load",
    "load_policy",
    "remember",
    "report",
    "resume",
    "run",
    "select_action",
    "train",
]


def __getattr__(name: str) -> Any:
    if name == "plots":
        return importlib.import_module("ppo_jax.plots")
    if name not in _HOMES:
        raise AttributeError(f"module 'ppo_jax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"ppo_jax.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
