"""Writes the report: one HTML file that opens offline, and its figures as PNG and PDF."""

import base64
import inspect
import io
import shlex
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser

from ppo_jax.machine import usable_cores
from ppo_jax.reporting import tuning, wording
from ppo_jax.reporting.cautions import cautions
from ppo_jax.reporting.figures import aggregate, final, training, trials
from ppo_jax.reporting.figures.view import View
from ppo_jax.reporting.latex import latex_table
from ppo_jax.results.folder import PathLike
from ppo_jax.results.load import Results, as_results
from ppo_jax.results.outputs import remove_output, write_output
from ppo_jax.results.plans import Config
from ppo_jax.results.questions import Baseline, Question
from ppo_jax.settings.values import show
from ppo_jax.statistics.analysis import Analysis
from ppo_jax.statistics.finalists import fresh_verdicts
from ppo_jax.statistics.outside import Files

DPI = 150
SCREEN_DPI = 100
# What the results must have for a figure.
ALWAYS, CURVES, POOLED, SEARCHED = "always", "curves", "pooled", "searched"
FIGURES: list[tuple[str, Callable[[View], Figure | None], str]] = [
    ("Final score", final.scores, ALWAYS),
    ("Two settings crossed", final.heat_map, ALWAYS),
    ("The score against each setting", trials.against_settings, SEARCHED),
    ("What matters", trials.importance, SEARCHED),
    ("What more trials would bring", trials.expected_best, SEARCHED),
    ("Across environments", aggregate.aggregate, POOLED),
    ("Performance profile", aggregate.profile, POOLED),
    ("Learning", training.learning, CURVES),
    ("Evaluation during training", training.evaluation, CURVES),
    ("Entropy", training.entropy, CURVES),
    ("Action probabilities", training.actions, CURVES),
    ("Sampled and greedy", final.sampled_and_greedy, ALWAYS),
    ("Final return and speed of learning", final.final_and_area, CURVES),
    ("Size of the updates", training.updates, CURVES),
    ("Further metrics", training.metrics, CURVES),
]
_inherited: list[View] = []  # by a forked process, which so needs no pickled copy


def report(
    results: Results | PathLike,
    baseline: Baseline = None,
    column: str | None = None,
    margin: float | None = None,
    lower_is_better: bool | None = None,
    outside: Files = None,
    out: PathLike | None = None,
    *,
    labels: Mapping[str, str] | None = None,
    interval: str = "t",
) -> Path:
    """Write `report.html` and its figures.

    The arguments from `baseline` to `outside` are as for `verdicts`.

    Args:
        results: What `run` or `load` returned, or a folder.
        out: The folder to write to; by default that of the results, or the first of several.
        labels: With `interval`, as for `ppo_jax.plots`. They reach `table.tex` too, as LaTeX.

    Returns:
        The path of the report.
    """
    question = Question.read(baseline, column, margin, lower_is_better)
    analysis = Analysis(as_results(results), question, outside)
    return write_report(View(analysis, labels=labels or {}, interval=interval), out)[0]


def write_report(view: View, out: PathLike | None = None) -> tuple[Path, list[str]]:
    """Returns the report's path and its warnings."""
    analysis, results, labels = view.analysis, view.analysis.results, view.labels
    view = replace(view, labels={name: text for name, text in labels.items() if _can_draw(text)})
    directory = Path(out).expanduser() if out else results.path
    warnings = cautions(analysis, view.curves)

    def write(name: str, content: bytes) -> Path:
        if (path := write_output(directory, name, content)) != directory / name:
            warnings.append(f"{directory / name} is yours or was edited, so we wrote {path.name}.")
        return path

    figures = []
    for (title, make, _), drawn in zip(FIGURES, _draw_all(view), strict=True):
        stem = f"figures/{make.__name__}"
        if drawn is None:
            for suffix in (".png", ".pdf"):  # from before the sweep grew
                remove_output(directory, stem + suffix)
            continue
        write(f"{stem}.png", drawn.png)
        file = write(f"{stem}.pdf", drawn.pdf).relative_to(directory)
        shown = {"png": base64.b64encode(drawn.png).decode(), "width": drawn.width}
        figures.append({"title": title, "caption": inspect.getdoc(make), "file": file, **shown})
    write("table.tex", latex_table(analysis, labels).encode())
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("ppo_jax.reporting", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = templates.get_template("page.html").render(
        analysis=analysis,
        name=", ".join(path.resolve().name for path in results.paths),
        headline=wording.headline(analysis),
        findings=wording.findings(analysis),
        is_confirmed=bool(results.for_each or fresh_verdicts(analysis)),
        how_tuned=tuning.how_the_sides_were_tuned(analysis),
        winners=tuning.winners_table(analysis),
        sensitivity=tuning.sensitivity_table(analysis),
        warnings=warnings,
        settings=wording.settings_table(analysis),
        margins=wording.margins(analysis),
        across=wording.across_table(analysis),
        figures=figures,
        commands=list(dict.fromkeys(plan.command for plan in results.plans)),
        out=shlex.quote(str(results.path)),
        fixed=_fixed_settings(analysis),
        origins=results.origins,
        commits=sorted({_commit(plan.origin) for plan in results.plans}),
    )
    return write("report.html", page.encode()), warnings


def _can_draw(label: str) -> bool:
    """The table's LaTeX knows more commands than matplotlib does."""
    try:
        MathTextParser("path").parse(label)
    except ValueError:
        return False
    return True


class Drawn(NamedTuple):
    pdf: bytes
    png: bytes
    width: int  # on a screen


def _draw_all(view: View) -> list[Drawn | None]:
    places, cores = range(len(FIGURES)), min(usable_cores(), len(FIGURES))
    # matplotlib is not safe in threads, and a fork is safe only where there are none.
    has_threads = "jax" in sys.modules or threading.active_count() > 1
    if cores == 1 or sys.platform != "linux" or has_threads:
        return [_draw(place, view) for place in places]
    with ProcessPoolExecutor(cores, get_context("fork"), _inherited.append, (view,)) as pool:
        return [*pool.map(_draw, places)]


def _draw(place: int, view: View | None = None) -> Drawn | None:
    view, (_, make, need) = view or _inherited[0], FIGURES[place]
    if need == POOLED and view.analysis.across_envs.empty:
        return None
    if need == SEARCHED and not view.analysis.results.searched:
        return None
    if need == CURVES and not any(group.config.trains for group in view.groups):
        return None
    if (figure := make(view)) is None:
        return None
    figure.savefig(pdf := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
    figure.set_layout_engine("none")  # it is laid out now, which is half of the time
    figure.savefig(png := io.BytesIO(), format="png", dpi=DPI, pil_kwargs={"compress_level": 3})
    return Drawn(pdf.getvalue(), png.getvalue(), round(figure.get_figwidth() * SCREEN_DPI))


def _fixed_settings(analysis: Analysis) -> dict[str, str]:
    """For each environment, the settings that all its runs share."""
    return {
        env: " ".join(
            f"{name}={show(value)}"
            for name, value in _identity(groups[0].config).items()
            if name not in analysis.results.searched
            and all(_identity(group.config).get(name, value) == value for group in groups)
        )
        for env, groups in analysis.by_env.items()
    }


def _identity(config: Config) -> dict[str, Any]:
    versions = {column: config.values[column] for column in config.code_by_column}
    return {**config.settings, **versions, **config.modes}


def _commit(origin: Mapping[str, Any]) -> str:
    changes = " with uncommitted changes" if origin["git_dirty"] else ""
    return f"{origin['git_commit'] or 'none'}{changes}"
