"""A second process that gets ready to write the report while the first one trains.

Importing matplotlib and drawing its first figure take longer than all further figures do.
"""

import gc
import io
import pickle
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from ppo_jax.errors import InputError, RunError
from ppo_jax.results.questions import Question


class ReportProcess:
    """It ends by itself once its parent has."""

    def __init__(self) -> None:
        # With our path, so that it finds this very package.
        program = f"import sys; sys.path = {sys.path!a}; from {__name__} import serve; serve()"
        self._process = subprocess.Popen(
            [sys.executable, "-c", program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the parent
        )

    def begin(self, folder: Path, question: Question) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            pickle.dump((folder, question), self._process.stdin)
            self._process.stdin.flush()

    def wait(self) -> tuple[Path, list[str]]:
        """As `write_report`."""
        assert self._process.stdout
        try:
            answer = pickle.load(self._process.stdout)
        except EOFError, pickle.UnpicklingError:
            raise RunError("The runs are saved, but their report failed.") from None
        if isinstance(answer, RunError):
            raise answer
        return answer

    def close(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError):
            self._process.communicate()


def serve() -> None:
    gc.disable()
    from ppo_jax.reporting.figures.canvas import NotebookFigure
    from ppo_jax.reporting.figures.view import View
    from ppo_jax.reporting.page import write_report
    from ppo_jax.results.load import Results
    from ppo_jax.statistics.analysis import Analysis

    figure = NotebookFigure(layout="constrained")
    figure.add_subplot(title="0").plot([0, 1])
    for kind in ("pdf", "png"):
        figure.savefig(io.BytesIO(), format=kind)
    gc.freeze()
    gc.enable()
    try:
        folder, question = pickle.load(sys.stdin.buffer)
    except EOFError:  # the parent has ended
        return
    try:
        pickle.dump(write_report(View(Analysis(Results(folder), question))), sys.stdout.buffer)
    except (InputError, RunError) as error:
        pickle.dump(RunError(str(error)), sys.stdout.buffer)
    sys.stdout.flush()
