"""How runs are shared among shards, workers and blocks."""

from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppo_jax.config.memory import estimate_bytes
from ppo_jax.execution.devices import USABLE_SHARE_OF_MEMORY, Hardware, find_hardware
from ppo_jax.execution.layout import lay_out
from ppo_jax.execution.programs import signature
from ppo_jax.results.blocks import split
from ppo_jax.results.folder import Contents, Folder
from ppo_jax.sweeps.planning import make_plan
from ppo_jax.sweeps.shards import Shard
from ppo_jax.sweeps.stored import PPOBuilder
from tests.helpers import finish, make, start, sweep, words

FOUR_PROGRAMS = {"network.hidden": ["32", "48", "64", "96"], "c_entropy": [0, 0.01, 0.1]}


def gpus(count, memory=60e9):
    card = SimpleNamespace(platform="gpu", memory_stats=lambda: {"bytes_limit": memory})
    return Hardware((card,) * count)


def blocks_of(plan, hardware, shard=Shard(), stored=()):  # noqa: B008
    configs, runs = {x.id: x for x in plan.configs}, PPOBuilder(Folder("unused"), [plan])
    ppos = {name: runs.ppo(config) for name, config in configs.items()}
    own = shard.unfinished([plan], Contents())[1]
    return lay_out(own, configs, ppos.get, lambda x: signature(ppos[x]), stored, hardware)


@settings(deadline=None, derandomize=True, database=None, max_examples=40)
@given(*(st.integers(1, most) for most in (4, 40, 9, 70)), st.booleans())
def test_shards_and_blocks_hold_each_run_once(programs, seeds, shards, workers, for_gpus):
    plan = make_plan(sweep({"num_epochs": range(1, programs + 1), "c_entropy": [0, 1]}, seeds))
    epochs = {config.id: config.settings["num_epochs"] for config in plan.configs}
    hardware = gpus(workers) if for_gpus else Hardware(find_hardware("cpu").workers[:1] * workers)
    placed = []
    for shard in (Shard(number, shards, for_gpus) for number in range(shards)):
        blocks = blocks_of(plan, hardware, shard)[1]
        assert blocks_of(plan, hardware, shard, blocks) == (blocks, [])
        own = [run for block in blocks for run in block.runs]
        assert for_gpus or abs(len(own) - len(plan.runs) / shards) < 1
        for block in blocks:
            assert 0 < len(block.runs) <= block.width
            assert len({epochs[run.config] for run in block.runs}) == 1
        placed += own
    assert Counter(placed) == Counter(plan.runs)


def test_four_tasks_take_a_program_each_or_a_quarter_of_the_only_one():
    for grid, seeds in [(FOUR_PROGRAMS, 4), ({}, 48)]:
        plan = make_plan(sweep(grid, seeds))
        blocks = [blocks_of(plan, gpus(1), Shard(i, 4, True))[1] for i in range(4)]
        assert [[block.width for block in own] for own in blocks] == [[12]] * 4


def test_a_long_group_is_split_rather_than_keep_a_card_waiting():
    plan = make_plan(sweep({"total_steps": [640, 640_000]}, 8))
    assert [block.width for block in blocks_of(plan, gpus(2))[1]] == [4, 4, 8]


def test_slow_groups_go_to_different_cards():
    plan = make_plan(
        sweep({"rollout_length": [8, 32], "num_minibatches": [1, 16]}, total_steps=1e6)
    )
    configs = {config.id: config for config in plan.configs}
    owners = Shard(0, 2, True).owners([plan])
    slowest = {
        x for run, x in owners.items() if configs[run.config].settings["num_minibatches"] > 1
    }
    assert slowest == {0, 1}


def test_groups_stay_whole_until_a_card_would_be_idle():
    plan = make_plan(sweep(FOUR_PROGRAMS, 4))
    assert [block.width for block in blocks_of(plan, gpus(4))[1]] == [12] * 4
    assert [block.width for block in blocks_of(plan, gpus(8))[1]] == [6] * 8


def test_a_block_that_is_a_little_too_large_is_halved():
    memory = 975.5 * estimate_bytes(make("CartPole-v1")) / USABLE_SHARE_OF_MEMORY
    plan = make_plan(sweep(seeds=1024))
    assert [block.width for block in blocks_of(plan, gpus(1, memory))[1]] == [512, 512]
    assert [(len(x.runs), x.width) for x in split(plan.runs[:7], 3)] == [(3, 3), (2, 3), (2, 3)]


@pytest.mark.slow
def test_commands_that_do_not_train_on_a_gpu_never_ask_for_one(trained, tmp_path):
    commands = [
        ["run", "CartPole-v1", "--dry-run", "--device", "gpu"],
        ["run", "CartPole-v1", *words(), "--device", "cpu", "--no-report", "--out", tmp_path],
        ["envs"],
        ["settings", "CartPole-v1"],
        ["watch", trained.path, "--frames", 2, "--out", tmp_path / "a.gif"],
        ["export", tmp_path, "--to", "policy"],
    ]
    for command in commands:  # JAX would fail on its first look for this platform
        assert finish(start(*command, env={"JAX_PLATFORMS": "no_such_card"}))
