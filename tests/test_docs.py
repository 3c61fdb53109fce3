"""The manual's commands and code are run, and its generated table is current."""

import inspect
import itertools
import pkgutil
import re
import shlex
import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import ppo_jax
from ppo_jax.execution import layout
from ppo_jax.sweeps.planning import make_plan
from tests.helpers import ROOT, TINY, words

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("ppo-jax ")]


def shrunk(command):
    """The same command on the tests' one small shape."""
    if command[0] not in ("run", "tune", "submit", "confirm"):
        return command
    counts = {"--seeds": "3", "--max-seeds": "3", "--samples": "2", "--trials": "2"}
    pairs = itertools.pairwise(["", *command])
    command = [word if word == "auto" else counts.get(before, word) for before, word in pairs]
    command = [word for word in command if word.partition("=")[0] not in TINY]
    more = {"run": ["--no-report"], "tune": ["--fresh-seeds", 3], "submit": ["--dry-run"]}
    if "--for-each" in command:
        more["tune"] += ["--trials", 1, "--no-report"]
    # An experiment may bring a network of its own.
    small = [x for x in words() if not (x.startswith("network") and command[1].endswith(".toml"))]
    if command[0] == "confirm":
        return [*command, "--seeds", 3, "--no-report"] if "--seeds" not in command else command
    return [*command, *small, *more[command[0]]]


@pytest.fixture
def in_a_clone(tmp_path):
    (tmp_path / "experiments").symlink_to(ROOT / "experiments")


@pytest.mark.slow
@pytest.mark.parametrize("page", [*filter(commands, PAGES)], ids=lambda page: page.name)
def test_commands_run(page, cli, trained, in_a_clone, monkeypatch):
    monkeypatch.setattr(layout, "choose_width", lambda *_: 3)  # so that they share programs
    for folder in ("runs/entropy", "runs/big"):
        shutil.copytree(trained.path, folder)
    Path("idea.py").write_text("\n".join(blocks(page, "python")))
    for command in commands(page):
        if command[0] == "run" and not any(word.startswith("init_from") for word in command):
            assert "dry run" in cli(*command, "--dry-run").out, command
        outcome = cli(*shrunk(command))
        assert outcome.code == 0, (command, outcome.err)


@pytest.mark.parametrize("of_suites", [False, pytest.param(True, marks=pytest.mark.suites)])
@pytest.mark.slow
def test_the_experiments_plan(of_suites, cli, in_a_clone):
    for path in sorted(ROOT.glob("experiments/**/*.toml")):
        if any("/" in env for env in ppo_jax.Sweep.from_file(path).envs) == of_suites:
            assert "dry run" in cli("run", path, "--dry-run").out, path


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda p: p.name
)
@pytest.mark.slow
def test_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    assert names["ppo_jax"] is ppo_jax


def test_the_experiment_file_means_what_it_says(tmp_path):
    (tmp_path / "a.toml").write_text(*blocks(ROOT / "docs/sweeps.md", "toml"))
    plan = make_plan(ppo_jax.Sweep.from_file(tmp_path / "a.toml"))
    assert len(plan.runs) == 2 * 2 * (30 + 10)
    assert plan.configs[-1].settings["total_steps"] == 2_000_000 // 4096 * 4096


def test_the_table_of_settings_is_current(cli):
    assert cli("settings", "--markdown").out in (ROOT / "docs/settings.md").read_text()


def test_every_public_name_is_in_the_api_reference_with_a_docstring():
    listed = re.findall(r"\.\. auto\w+:: (\S+)", (ROOT / "docs/api.md").read_text())
    assert {*listed} >= {f"ppo_jax.{name}" for name in ppo_jax.__all__}
    public = [*map(pkgutil.resolve_name, listed)]
    public += [
        function
        for name, function in inspect.getmembers(ppo_jax.plots, inspect.isfunction)
        if function.__module__ == "ppo_jax.plots" and not name.startswith("_")
    ]
    # A dataclass or a named tuple without a docstring is given its signature as one.
    assert not [x for x in public if not x.__doc__ or x.__doc__.startswith(f"{x.__name__}(")]


@pytest.mark.slow
def test_the_notebook_runs(tmp_path):
    notebook = nbformat.read(ROOT / "docs/tutorial.ipynb", 4)
    notebook.cells[1].source = notebook.cells[1].source.replace("SEEDS = 12", "SEEDS = 3")
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 2
    assert ppo_jax.load(tmp_path / "runs/idea").runs["above_share"].count() == 3


def test_listings(cli):
    assert re.search(r"MarsRover-v0 +4 discrete", cli("envs").out)
    assert re.search(r"gamma +0.95.*env.rock +30", cli("settings", "marsrover-v0").out, re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
