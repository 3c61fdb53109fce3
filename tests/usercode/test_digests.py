"""Digests are stored, so these are the same on every Python. `make test-digests` tries the next."""

import runpy
from pathlib import Path

import pytest

from ppo_jax.results.copies import read_copy
from ppo_jax.usercode.fingerprint import fingerprint

SCRIPT = """
import dataclasses, enum, functools, math, typing

if typing.TYPE_CHECKING:
    from elsewhere import Hint


@dataclasses.dataclass(frozen=True)
class Bounds:
    low: float = 0.5
    hint: Hint = None


class Pair(typing.NamedTuple):
    left: int = 1


class Side(enum.IntEnum):
    LEFT = 1


def helper(values: Hint, scale=2):
    def inner(value: Hint):
        return math.floor(value) in {1, 2}

    return [scale * x for x in values[1:] if inner(x)]


first, second = lambda x: x + 1, lambda x: x - 1


class Mine:
    size: int = 3

    @functools.cached_property
    def table(self):
        return {"a": helper([Bounds().low]), "b": Pair(), "c": Side.LEFT}

    def __call__(self, x):
        return first(x) if x else None
"""


def digest_of_script(text, path):
    path.write_text(text)
    return fingerprint(runpy.run_path(str(path), run_name="__main__")["Mine"])


@pytest.mark.parametrize(
    "place", sorted(Path(__file__).parents[1].glob("fixtures/**/code/*/")), ids=lambda x: x.name
)
def test_stored_copies_keep_their_digests(place):
    assert read_copy(place.parent, place.name).digest == place.name


def test_a_class_in_a_script_has_one_digest(tmp_path):
    moved = SCRIPT.replace("\nclass", "\n\n# Why.\nclass").replace("    def __c", "\n    def __c")
    assert digest_of_script(SCRIPT, tmp_path / "a.py") == "4c6da2580319"
    assert digest_of_script(moved, tmp_path / "b.py") == "4c6da2580319"


@pytest.mark.parametrize(
    "edit",
    [
        ("0.5", "0.6"),
        ("int = 1", "int = 2"),
        ("LEFT = 1", "LEFT = 2"),
        ("scale=2", "scale=3"),
        ("{1, 2}", "{1, 3}"),
        ("first, second", "second, first"),
        ("int = 3", "int = 4"),
    ],
)
def test_an_edit_to_a_script_changes_it(edit, tmp_path):
    edited = digest_of_script(SCRIPT.replace(*edit), tmp_path / "a.py")
    assert edited != digest_of_script(SCRIPT, tmp_path / "b.py")


def test_a_file_that_was_edited_since_does_not_speak_for_the_class(tmp_path):
    (path := tmp_path / "a.py").write_text(SCRIPT.replace("x + 1", "x + 7"))
    earlier = runpy.run_path(str(path), run_name="__main__")["Mine"]
    assert digest_of_script(SCRIPT, path) != fingerprint(earlier)
