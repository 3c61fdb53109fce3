"""No command changes or deletes a file that we did not write."""

import contextlib
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from ppo_jax.reporting import page
from tests.properties.sizes import examples

FIGURES = [f"figures/{x}.{y}" for x in ("scores", "heat_map") for y in ("png", "pdf")]
NAMES = [*FIGURES, "report.html", "table.tex", "table.ppo_jax.tex", "curves.csv", "notes.txt"]
NAMES += ["plans/a.json", "blocks/a.npz", "checkpoints/a.npz", "code/a.py", "searches/a.json"]
COMMANDS = ["report a", "report a --out paper", "export a", "resume a --no-report", "status a"]
placements = st.tuples(st.sampled_from(["a", "paper"]), st.sampled_from(NAMES)).map("/".join)


@pytest.fixture
def two_figures(monkeypatch):
    """One that is drawn and one that is not, without the time that drawing takes."""
    monkeypatch.setattr(page, "FIGURES", page.FIGURES[:2])
    monkeypatch.setattr(page, "_draw_all", lambda view: [page.Drawn(b"pdf", b"png", 1), None])


@examples(4)
@given(st.lists(st.tuples(st.sets(placements, max_size=6), st.sampled_from(COMMANDS)), max_size=3))
@example([({"paper/figures/heat_map.png", "paper/figures/scores.pdf"}, "report a --out paper")])
def test_a_users_files_stay_as_they_are(trained, cli, two_figures, rounds):
    theirs = {}
    with tempfile.TemporaryDirectory() as project, contextlib.chdir(project):
        shutil.copytree(trained.path, "a")
        for number, (names, command) in enumerate(rounds):
            for path in map(Path, names):  # some are ours by now, and so are edited
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(theirs.setdefault(path, f"mine, {number}"))
            assert cli(*command.split()).code == 0
            assert {path: path.read_text() for path in theirs} == theirs
