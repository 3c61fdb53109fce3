import pytest

import ppo_jax
from ppo_jax.config.presets import presets
from ppo_jax.envs.catalog import env_names
from ppo_jax.envs.suites import SUITES
from tests.helpers import ROOT


def test_every_preset_is_checked_and_in_the_manual():
    without = {"MNISTBandit-bsuite", "SimpleBandit-bsuite", "Pong-misc"}
    checked = ppo_jax.Sweep.from_file(ROOT / "experiments/presets/check.toml").envs
    own = {name for name in presets() if name.partition("/")[0] not in SUITES}
    assert own == {*checked} == {*env_names()} - without
    assert all(f"| {env} |" in (ROOT / "docs/presets.md").read_text() for env in checked)


# Below the targets, as four seeds on any CPU must pass. Random policies score -1228 and -200.
@pytest.mark.parametrize(("env", "least"), [("Pendulum-v1", -250), ("MountainCar-v0", -140)])
@pytest.mark.slow
def test_a_preset_solves_its_task(env, least, cli):
    outcome = cli("run", env, "--seeds", 4, "--out", "a", "--no-report")
    assert f"Using the preset for {env}" in outcome.err
    assert ppo_jax.load("a").runs["eval_return"].median() > least
