"""A process that gets ready to write the report while the command that started it trains.

Importing matplotlib and drawing its first figure take longer than all further figures do.
"""

import gc
import io
import json
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ppo_jax.errors import InputError, RunError


class Helper:
    """It ends by itself once its parent has."""

    def __init__(self) -> None:
        # With our path, so that it finds this very package.
        program = f"import sys; sys.path = {sys.path!a}; from {__name__} import serve; serve()"
        self._process = subprocess.Popen(
            [sys.executable, "-c", program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,  # Ctrl-C is for the parent
        )

    def begin(self, folder: Path, judging: Mapping[str, Any]) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            print(json.dumps([str(folder), judging]), file=self._process.stdin, flush=True)

    def wait(self) -> tuple[Path, list[str]]:
        """As `write_report`."""
        assert self._process.stdout
        answer = json.loads(self._process.stdout.readline() or "{}")
        if "path" not in answer:
            raise RunError(answer.get("error", "The runs are saved, but their report failed."))
        return Path(answer["path"]), answer["warnings"]

    def end(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError):
            self._process.communicate()


def serve() -> None:
    gc.disable()
    from ppo_jax.reporting.figures.canvas import NotebookFigure
    from ppo_jax.reporting.page import write_report
    from ppo_jax.results.load import Results
    from ppo_jax.statistics.analysis import Analysis

    figure = NotebookFigure(layout="constrained")
    figure.add_subplot(title="0").plot([0, 1])
    for kind in ("pdf", "png"):
        figure.savefig(io.BytesIO(), format=kind)
    gc.freeze()
    gc.enable()
    if request := sys.stdin.readline():
        folder, judging = json.loads(request)
        try:
            path, said = write_report(Analysis(Results(folder), **judging))
            print(json.dumps({"path": str(path), "warnings": said}), flush=True)
        except (InputError, RunError) as error:
            print(json.dumps({"error": str(error)}), flush=True)
