"""Reports, tables and exports. They may lie among a user's own files, which are never touched."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from ppo_jax.results.files import changing, digest, remove, replacing

RECORD = ".ppo_jax-written"  # holds an empty file for each name and content that we have written


def write_output(directory: Path, name: str, content: bytes) -> Path:
    """Under `name`, or beside it if a file is there that we did not write or that was edited."""
    free = next(x for x in _names(name) if _is_ours(directory, x) or _is_free(directory / x))
    with changing(directory / free):
        (directory / RECORD).mkdir(parents=True, exist_ok=True)
        _entry(directory, free, content).touch()
    with replacing(directory / free) as file:
        file.write(content)
    return directory / free


def remove_output(directory: Path, name: str) -> None:
    for candidate in itertools.islice(_names(name), 2):
        if _is_ours(directory, candidate):
            remove(directory / candidate)


def _names(name: str) -> Iterator[str]:
    yield name
    for tag in itertools.chain([""], itertools.count(2)):
        yield str(Path(name).with_stem(f"{Path(name).stem}.ppo_jax{tag}"))


def _is_free(path: Path) -> bool:
    return not path.exists(follow_symlinks=False)


def _is_ours(directory: Path, name: str) -> bool:
    path = directory / name
    is_plain = path.is_file(follow_symlinks=False)
    return is_plain and _entry(directory, name, path.read_bytes()).exists()


def _entry(directory: Path, name: str, content: bytes) -> Path:
    return directory / RECORD / digest(name.encode() + content)
