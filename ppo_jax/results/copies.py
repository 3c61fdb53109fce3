"""The folder's copy of the user's code, and of the files that it read. Nothing here runs it."""

import json
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ppo_jax.errors import DamagedFile
from ppo_jax.results.files import replacing, write_text
from ppo_jax.usercode.data import DataFile, readable_mode
from ppo_jax.usercode.sources import Code, ModuleSource

INDEX, DATA = "index.json", "data-files"
MAX_DATA_BYTES = 2**30  # of a larger file, only the digest is kept


def write_copy(directory: Path, code: Code) -> None:
    """Adds to a copy that is there. The latest text holds, so a comment can be taken back."""
    with suppress(DamagedFile):
        code = _joined(read_copy(directory, code.digest) or code, code)
    place = directory / code.digest
    if not (directory / ".gitignore").exists():
        write_text(directory / ".gitignore", "*\n")
    for name, source in code.sources.items():
        if not source.left_out:
            with replacing(place / _file_name(name, source.is_package), source.mode) as file:
                file.write(source.text)
    for key, data in code.files.items():
        copy = DataFile(data.digest, _data_path(place, key, data.digest))
        if not copy.is_intact and data.is_intact and data.place.stat().st_size <= MAX_DATA_BYTES:
            with (
                data.place.open("rb") as old,
                replacing(copy.place, readable_mode(data.place)) as new,
            ):
                shutil.copyfileobj(old, new)
    index = {
        "module": code.module,
        "root": code.root,
        "modules": {name: [x.path, x.is_package] for name, x in code.sources.items()},
        "left_out": {name: x.left_out for name, x in code.sources.items() if x.left_out},
        "files": {key: data.digest for key, data in code.files.items()},
        "meaning": code.meaning,
    }
    write_text(place / INDEX, json.dumps(index, indent=1))  # last, so the copy is whole or absent


def read_copy(directory: Path, digest: str) -> Code | None:
    place = directory / digest
    if not (place / INDEX).exists():
        return None
    advice = "Restore it, or repeat the command that made it, with the same code."

    def source(name: str, path: str, is_package: bool) -> ModuleSource:
        if meaning := index.get("left_out", {}).get(name):
            return ModuleSource(path, b"", is_package, left_out=meaning)
        copy = place / _file_name(name, is_package)
        return ModuleSource(path, copy.read_bytes(), is_package, readable_mode(copy))

    try:
        index = json.loads((place / INDEX).read_bytes())
        sources = {name: source(name, *entry) for name, entry in index["modules"].items()}
        files = {k: DataFile(x, _data_path(place, k, x)) for k, x in index.get("files", {}).items()}
        code = Code(index["module"], index["root"], sources, files, stored_as=digest)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise DamagedFile(f"The code in {place} is damaged ({error}). {advice}") from error
    if code.meaning != index.get("meaning", digest):
        raise DamagedFile(f"The code in {place} was edited, and is not what ran. {advice}")
    return code


def _joined(stored: Code, new: Code) -> Code:
    """A module that has ever run stays, and so does the place that each came from."""
    sources = {}
    for name, old in stored.sources.items():
        now = new.sources[name]
        sources[name] = replace(old if now.left_out else now, path=old.path, mode=now.mode)
    return replace(stored, sources=sources, files={**stored.files, **new.files})


def _file_name(module: str, is_package: bool) -> str:
    return module.replace(".", "/") + ("/__init__.py" if is_package else ".py")


def _data_path(place: Path, key: str, digest: str) -> Path:
    return place / DATA / Path(digest).name / Path(key).name
