"""The files that follow from the rest of a folder, and are never relied on."""

import json
import warnings
from contextlib import suppress

from ppo_jax.results.files import changing, digest, write_text
from ppo_jax.results.folder import FORMAT_VERSION, Folder
from ppo_jax.results.load import Results
from ppo_jax.results.spreadsheets import as_csv


def write_derived_files(folder: Folder) -> Results:
    """Bring runs.csv and manifest.json up to date."""
    while True:
        finished = folder.finished_files()
        results = Results(folder.path)
        runs, table = results.runs, folder.path / "runs.csv"
        if results.unread:  # it may hold the user's work
            with changing(table), suppress(FileNotFoundError):
                kept = table.replace(table.with_stem(f"runs-{digest(table.read_bytes())}"))
                warnings.warn(f"{results.unread[0]} It was moved to {kept}.", stacklevel=2)
        write_text(table, as_csv(runs))
        manifest = {
            "format_version": FORMAT_VERSION,
            "axes": results.axes,
            "columns": list(results.own_columns),
            "trained_with": results.origins,
            "plans": [plan.to_json() for plan in results.plans],
        }
        write_text(folder.path / "manifest.json", json.dumps(manifest, indent=1))
        # Otherwise we may just have replaced a fuller table from a shard that ended beside us.
        if folder.finished_files() == finished:
            return results
