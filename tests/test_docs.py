"""The manual's commands and code are run, and its generated table is current."""

import re
import shlex

import pytest

import ppo_jax
from ppo_jax.sweeps.planning import make_plan
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


COMMANDS = [
    line
    for page in PAGES
    for block in blocks(page, "sh")
    for line in block.splitlines()
    if line.startswith("ppo-jax run")
]
COMMANDS += [
    f"ppo-jax run {path.relative_to(ROOT)}" for path in sorted(ROOT.glob("experiments/**/*.toml"))
]


@pytest.mark.parametrize("command", COMMANDS)
def test_commands_plan(command, cli, tmp_path):
    (tmp_path / "experiments").symlink_to(ROOT / "experiments")
    outcome = cli(*shlex.split(command, comments=True)[1:], "--dry-run")
    assert outcome.code == 0 and "dry run" in outcome.out, outcome.err


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda p: p.name
)
def test_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    assert names["ppo_jax"] is ppo_jax


def test_the_experiment_file_means_what_it_says(tmp_path):
    (tmp_path / "a.toml").write_text(*blocks(ROOT / "docs/sweeps.md", "toml"))
    plan = make_plan(ppo_jax.Sweep.from_file(tmp_path / "a.toml"))
    assert len(plan.runs) == 2 * 2 * (30 + 10)
    assert plan.configs[-1].settings["total_steps"] == 2_000_000 // 1024 * 1024


def test_the_table_of_settings_is_current(cli):
    assert cli("settings", "--markdown").out in (ROOT / "docs/settings.md").read_text()


def test_listings(cli):
    assert re.search(r"MarsRover-v0 +4 discrete", cli("envs").out)
    assert re.search(r"gamma +0.95.*env.rock +30", cli("settings", "marsrover-v0").out, re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
