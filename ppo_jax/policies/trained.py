"""A policy from a results folder."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ppo_jax.algorithm.policy import initial_weights, remember, select_action
from ppo_jax.algorithm.records import Weights
from ppo_jax.config.ppo import PPO, resolver_for
from ppo_jax.errors import InputError
from ppo_jax.execution.arrays import from_arrays
from ppo_jax.results.files import replacing
from ppo_jax.results.load import Results
from ppo_jax.usercode.references import locate


@dataclass(frozen=True)
class Policy:
    """`ppo` and `weights` also work with `select_action` and `evaluate`."""

    name: str
    ppo: PPO
    weights: Weights  # with the statistics that normalise observations

    def act(
        self, obs: Any, key: jax.Array | None = None, memory: jax.Array | None = None
    ) -> tuple[Any, jax.Array]:
        """The action for an observation or a batch, and the memory to pass with the next one.

        Without `key` it takes the likeliest action. Without `memory` an episode begins.
        """
        greedy, key = key is None, jax.random.key(0) if key is None else key
        action = select_action(self.ppo, self.weights, obs, key, memory, greedy=greedy)[0]
        return action, remember(self.ppo, self.weights, obs, memory)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write a file that `jax.export.deserialize` runs without this package.

        It takes (observations [B, ...], memory [B, M], seed uint32 [], greedy bool []) and
        returns (actions [B, ...], memory [B, M]).
        """

        def policy(obs: Any, memory: jax.Array, seed: jax.Array, greedy: jax.Array) -> Any:
            sampled, after = self.act(obs, jax.random.key(seed), memory)
            likeliest, _ = self.act(obs, None, memory)
            return jax.tree.map(lambda a, b: jnp.where(greedy, a, b), likeliest, sampled), after

        task, (batch,) = self.ppo.task, jax.export.symbolic_shape("batch")
        one = jax.eval_shape(task.env.reset, jax.random.key(0), task.params)[0]
        exported = jax.export.export(jax.jit(policy), platforms=["cpu", "cuda"])(
            jax.tree.map(lambda x: jax.ShapeDtypeStruct((batch, *x.shape), x.dtype), one),
            jax.ShapeDtypeStruct((batch, self.ppo.network.memory_size), np.float32),
            jax.ShapeDtypeStruct((), np.uint32),
            jax.ShapeDtypeStruct((), np.bool_),
        )
        with replacing(Path(path)) as file:
            file.write(exported.serialize())


def load_policy(results: Results | str | os.PathLike[str], /, **where: Any) -> Policy:
    """The best finished run among those that match, as in `c_entropy=0.01, seed=3` or `run=5`.

    Imports the user's own environment or network if the run had one.
    """
    results = results if isinstance(results, Results) else Results(results)
    matches = results.runs.loc[results.find(**where)]
    done = matches[matches["status"] == "done"]
    if done.empty:
        raise InputError(f"None of the {len(matches)} matching runs is done.")
    if done["env"].nunique() > 1:
        raise InputError(f"Choose an environment: env={' or env='.join(done['env'].unique())}.")
    run = int(done["eval_return"].idxmax())
    config = results.config(run)
    roots = [root for plan in reversed(results.plans) for root in plan.roots]
    _check_no_code_inside(results.path, config.references, roots)
    ppo = resolver_for(roots=roots).build(config.env, config.settings)
    like = jax.eval_shape(initial_weights, ppo, jax.random.key(0))
    weights = jax.device_put(from_arrays(results.weights(run), "", like))
    return Policy(config.run_name(int(done["seed"][run]), results.axes), ppo, weights)


def _check_no_code_inside(folder: Path, names: list[str], roots: list[str]) -> None:
    """A folder from someone else must not be able to bring code along and have it run."""
    for name in names:
        path = locate(name.rpartition(":")[0], [*roots, str(Path.cwd())])
        if path and path.is_relative_to(folder.resolve()):
            raise InputError(
                f"{path} lies inside the results folder, and no code is run from there."
            )
