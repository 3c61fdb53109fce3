"""Reports, tables and exports. They may lie among a user's own files, which are never touched."""

import base64
import itertools
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ppo_jax.results.files import changing, digest, remove, replacing

RECORD = ".ppo_jax-written"  # holds an empty file for each name and content that we have written


def write_output(directory: Path, name: str, content: bytes) -> Path:
    """Under `name`, or beside it if a file is there that we did not write or that was edited."""
    _record_an_earlier_report(directory)
    free = next(x for x in _names(name) if _is_ours(directory, x) or _is_free(directory / x))
    _record(directory, free, content)
    with replacing(directory / free) as file:
        file.write(content)
    return directory / free


def remove_output(directory: Path, name: str) -> None:
    _record_an_earlier_report(directory)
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


def _record(directory: Path, name: str, content: bytes) -> None:
    with changing(directory / name):
        (directory / RECORD).mkdir(parents=True, exist_ok=True)
        _entry(directory, name, content).touch()


def _record_an_earlier_report(directory: Path) -> None:
    """Version 0.2 kept no record, and its report must not stay behind with stale numbers.

    Its page holds its figures, and its PDFs have no date.
    """
    with suppress(OSError):
        page = b"" if (directory / RECORD).exists() else (directory / "report.html").read_bytes()
        if b": ppo_jax report</title>" not in page:
            return
        _record(directory, "report.html", page)
        for png in directory.glob("figures/*.png"):
            if base64.b64encode(picture := png.read_bytes()) in page:
                _record(directory, f"figures/{png.name}", picture)
                pdf = png.with_suffix(".pdf")
                drawing = pdf.read_bytes() if pdf.exists() else b""
                if b"/Creator (Matplotlib" in drawing and b"/CreationDate" not in drawing:
                    _record(directory, f"figures/{pdf.name}", drawing)
        if b"\\toprule\n{}" in (table := (directory / "table.tex").read_bytes()):
            _record(directory, "table.tex", table)
