"""A process and a folder that have seen earlier code give what fresh ones do, after any edit."""

import contextlib
import tempfile
from pathlib import Path

import jax
from hypothesis import given
from hypothesis import strategies as st

import ppo_jax
from ppo_jax.results.folder import Folder
from ppo_jax.sweeps.planning import make_plan
from ppo_jax.sweeps.stored import PPOBuilder
from tests.helpers import sweep
from tests.properties.sizes import examples

# The reward has one digit from each thing that the environment reads.
FILES = {
    "helper.py": "DIGIT = {}",
    "lazy.py": "DIGIT = {}",
    "documented.py": '"""{}"""\nDIGIT = int(__doc__)',
    "imported.json": "{}",
    "levels/built.txt": "{}",
    "traced.txt": "{}",
}
ENV = """
import json, pathlib
import documented, helper
from tests.probes import Steady

with open("imported.json") as file:
    IMPORTED = json.load(file)

class Env(Steady):
    def __init__(self):
        self.built = (pathlib.Path(__file__).parent / "levels/built.txt").read_text()

    def pay(self, state, action):
        import lazy
        traced = pathlib.Path("traced.txt").read_text()
        return float(f"{helper.DIGIT}{lazy.DIGIT}{documented.DIGIT}{IMPORTED}{self.built}{traced}")
"""


def reward_of(folder, config):
    task, key = PPOBuilder(folder, folder.plans()).ppo(config).task, jax.random.key(0)
    with jax.disable_jit():
        state = task.adapter.reset(key, task.params)[0]
        return int(task.adapter.step(key, state, 0, task.params).reward)


@examples(2)
@given(
    st.lists(st.tuples(st.sampled_from([*FILES]), st.sampled_from("12")), min_size=2, max_size=2)
)
def test_each_run_keeps_what_it_read_and_an_edit_makes_another(edits):
    digits, runs = dict.fromkeys(FILES, "1"), {}
    with tempfile.TemporaryDirectory() as project, contextlib.chdir(project):
        Path("levels").mkdir()
        Path("env.py").write_text(ENV)
        folder = Folder(Path("results"))
        for edit in [("helper.py", "1"), (edits[0][0], "2"), edits[1]]:
            digits |= [edit]
            for name, text in FILES.items():
                Path(name).write_text(text.format(digits[name]))
            folder.add_plans([plan := make_plan(sweep(seeds=1, env="env.py:Env"), folder)])
            (config,), reward = plan.configs, int("".join(digits.values()))
            assert runs.setdefault(reward, config).id == config.id
            assert reward_of(folder, config) == reward
        assert len(ppo_jax.load("results").configs) == len(runs)
        for name in ("env.py", *FILES):
            Path(name).unlink()
        assert {reward_of(folder, config): config for config in runs.values()} == runs
    jax.clear_caches()
