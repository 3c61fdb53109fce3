"""A value is the same run however it is given, and whatever is given beside it."""

import tempfile
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

import ppo_jax
from ppo_jax.cli.arguments import read_sweep
from ppo_jax.results.folder import Folder
from ppo_jax.settings.values import show
from ppo_jax.sweeps.planning import make_plan
from ppo_jax.sweeps.stored import PPOBuilder
from tests.properties.sizes import examples
from tests.properties.worlds import Spec, World

# Each lists its default, and what some preset has in its place.
FIELDS = {
    "network.activation": (ppo_jax.MLP, ["tanh", "relu", "elu"]),
    "network.hidden": (ppo_jax.MLP, ["64x64", "32x32", "8"]),
    "network.layer_norm": (ppo_jax.MLP, [False, True]),
    "optimizer.eps": (ppo_jax.Adam, [1e-5, 1e-8, 0.0]),
    "anneal_lr.warmup": (ppo_jax.LinearDecay, [0.0, 0.25]),
}


def trained_by(plan):
    """A resume builds each PPO from the stored settings, and must get the one that was planned."""
    resumed = PPOBuilder(Folder(Path("nowhere")), [replace(plan, ppos={})])
    for config in plan.configs:
        assert_same(resumed.ppo(config), plan.ppos[config.id])
    return plan.ppos


def assert_same(ours, theirs):
    assert jax.tree.structure(ours) == jax.tree.structure(theirs)
    jax.tree.map(np.testing.assert_array_equal, ours, theirs)


@examples(15)
@given(st.sampled_from(["Breakout-MinAtar", "CartPole-v1", "Pendulum-v1"]), st.data())
def test_a_value_is_the_same_run_from_anywhere(env, data):
    name = data.draw(st.sampled_from([*FIELDS]))
    (cls, values), (setting, field) = FIELDS[name], name.split(".")
    value, preset = data.draw(st.sampled_from(values)), data.draw(st.sampled_from(["auto", "none"]))
    choice = {setting: {"network": "mlp", "optimizer": "adam", "anneal_lr": True}[setting]}
    held = tuple(map(int, value.split("x"))) if field == "hidden" else value
    words = [env, *(f"{k}={show(v)}" for k, v in (choice | {name: value}).items())]
    with tempfile.TemporaryDirectory() as folder:
        document = {"env": env, "preset": preset, "settings": choice | {name: value}}
        (file := Path(folder, "a.toml")).write_text(tomli_w.dumps(document))
        sweeps = [
            ppo_jax.Sweep(env, settings=choice | {name: value}, preset=preset),
            ppo_jax.Sweep(
                env, {name: data.draw(st.permutations(values))}, settings=choice, preset=preset
            ),
            ppo_jax.Sweep(env, settings={setting: cls(**{field: held})}, preset=preset),
            ppo_jax.Sweep(
                env, {setting: [cls().replace(**{field: x}) for x in values]}, preset=preset
            ),
            ppo_jax.Sweep.from_file(file),
            read_sweep(words, preset=preset),
        ]
        alone, *others = (trained_by(make_plan(sweep)) for sweep in sweeps)
    ((key, ppo),) = alone.items()
    assert getattr(getattr(ppo, setting), field) == held
    for other in others:
        assert_same(other[key], ppo)
    assert_same(ppo_jax.PPO.for_env(env, preset=preset, **{setting: cls(**{field: held})}), ppo)


class Sized(World):
    def __init__(self, default: int = 3):
        super().__init__(Spec(("index",), False, (("a", 2),), "dict", "row", 7))
        self._size = default

    @property
    def default_params(self):
        return super().default_params.replace(size=self._size)


@examples(3)
@given(st.lists(st.integers(2, 12), min_size=2, max_size=3, unique=True))
def test_a_swept_size_is_the_task_that_has_it_by_default(sizes):
    for size in sizes:
        swept, by_default = (
            ppo_jax.PPO.for_env(Sized, **{name: size}).task for name in ("env.size", "env.default")
        )
        assert swept.observations == by_default.observations and swept.params.size == size
