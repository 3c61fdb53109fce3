"""Notices runs of one folder that were trained by different versions of a library."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from ppo_jax.results.folder import Contents


def version_warnings(contents: Contents, current: Iterable[dict[str, Any]] = ()) -> list[str]:
    """One for each library or source whose version differs between runs.

    `current` holds the origins of runs that are about to be trained.
    """
    runs_by_version: dict[str, Counter[str]] = defaultdict(Counter)
    for stored in contents.runs.values():
        for name, version in _versions(stored.record.origins):
            runs_by_version[name][version] += 1
    for name, version in _versions(current):
        runs_by_version[name][version] += 0
    return [
        f"Runs in this folder come from different versions of {name}: "
        + ", ".join(f"{version} ({f'{n} runs' if n else 'now'})" for version, n in counts.items())
        + ". Differences between them may come from that change."
        + ("" if all(counts.values()) else " To train the earlier runs anew, use a new folder.")
        for name, counts in sorted(runs_by_version.items())
        if len(counts) > 1
    ]


def warnings_about(contents: Contents) -> list[str]:
    said = [f"{text} `ppo-jax resume` trains its runs again." for text in contents.damage.values()]
    said += version_warnings(contents)
    if count := contents.disagreements:
        said.append(f"{count} runs have other scores in another folder. The oldest folder counts.")
    return said


def _versions(origins: Iterable[dict[str, Any]]) -> list[tuple[str, str]]:
    return list(dict.fromkeys(item for origin in origins for item in origin["versions"].items()))
