"""The folder's copy of the user's code. Nothing here runs it."""

import json
from pathlib import Path

from ppo_jax.errors import DamagedFile
from ppo_jax.results.files import replacing, write_text
from ppo_jax.usercode.sources import Code, Source

INDEX = "index.json"


def write_copy(directory: Path, code: Code) -> None:
    """The first intact copy stays, so a later one that differs in comments changes nothing."""
    try:
        if read_copy(directory, code.digest):
            return
    except DamagedFile:
        pass
    place = directory / code.digest
    for name, source in code.sources.items():
        with replacing(place / _file_name(name, source.is_package)) as file:
            file.write(source.text)
    modules = {name: [source.path, source.is_package] for name, source in code.sources.items()}
    index = {"module": code.module, "root": code.root, "modules": modules}
    write_text(place / INDEX, json.dumps(index, indent=1))  # last, so the copy is whole or absent


def read_copy(directory: Path, digest: str) -> Code | None:
    place = directory / digest
    if not (place / INDEX).exists():
        return None
    advice = "Restore it, or repeat the command that made it, with the same code."
    try:
        index = json.loads((place / INDEX).read_bytes())
        sources = {
            name: Source(path, (place / _file_name(name, is_package)).read_bytes(), is_package)
            for name, (path, is_package) in index["modules"].items()
        }
        code = Code(index["module"], index["root"], sources)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise DamagedFile(f"The code in {place} is damaged ({error}). {advice}") from error
    if code.digest != digest:
        raise DamagedFile(f"The code in {place} was edited, and is not what ran. {advice}")
    return code


def _file_name(module: str, is_package: bool) -> str:
    return module.replace(".", "/") + ("/__init__.py" if is_package else ".py")
