"""A cache never gives a stale program or a stranger's, and sound entries are never deleted."""

import zlib
from pathlib import Path

import jax
import pytest

from ppo_jax.execution import executables
from ppo_jax.execution.cache import compilation_cache, private_directory


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@pytest.mark.filterwarnings("ignore:Others can write")
@pytest.mark.parametrize("shared", ["nothing", "the folder", "the file"])
def test_what_others_can_write_to_is_not_loaded(shared):
    compiled = []

    def compile_it():
        compiled.append(jax.jit(abs).lower(1.0).compile())
        return compiled[-1]

    executables.kept("abs", jax.devices()[0], compile_it)
    (file,) = private_directory("executables").glob("*.bin")
    if shared != "nothing":
        (file.parent if shared == "the folder" else file).chmod(0o777)
    executables.kept("abs", jax.devices()[0], compile_it)
    assert len(compiled) == (1 if shared == "nothing" else 2)


def test_any_file_of_a_clone_counts_and_a_dangling_link_does_not(tmp_path, monkeypatch):
    (clone := tmp_path / "cloned").mkdir()
    (clone / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    before = [*executables._stamps("cloned")]
    for name in (".#a.py", "b.py"):
        (clone / name).symlink_to("nowhere")
    assert [*executables._stamps("cloned")] == before
    (clone / "model.xml").touch()
    assert [*executables._stamps("cloned")] != before


def test_only_a_damaged_entry_is_deleted():
    with compilation_cache():
        directory = Path(jax.config.jax_compilation_cache_dir)
        (directory / "jit_f-1-cache").write_bytes(zlib.compress(b"sound"))
        (directory / "jit_f-2-cache").write_bytes(zlib.compress(b"sound")[:-1] + b"?")
        for number in (1, 2):
            (directory / f"jit_f-{number}-atime").touch()
    assert [path.name for path in directory.glob("*-cache")] == ["jit_f-1-cache"]
