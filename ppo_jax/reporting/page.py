"""Writes the report: one HTML file that opens offline, and its figures as PNG and PDF."""

import base64
import inspect
import io
import shlex
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from ppo_jax.allowance import usable_cores
from ppo_jax.reporting import wording
from ppo_jax.reporting.cautions import cautions
from ppo_jax.reporting.figures import aggregate, final, training
from ppo_jax.reporting.figures.view import View
from ppo_jax.reporting.latex import latex_table
from ppo_jax.results.files import remove, replacing, write_text
from ppo_jax.results.folder import PathLike
from ppo_jax.results.load import Results
from ppo_jax.results.plans import Config
from ppo_jax.settings.values import show
from ppo_jax.statistics.analysis import Analysis
from ppo_jax.statistics.baselines import Given
from ppo_jax.statistics.finalists import fresh_verdicts
from ppo_jax.statistics.outside import Files

DPI = 150
SCREEN_DPI = 100
_in_this_process: list[Callable[[int], Any]] = []  # what a fork inherits need not be pickled
FIGURES: list[tuple[str, Callable[[View], Figure | None]]] = [
    ("Final score", final.scores),
    ("Two settings crossed", final.heat_map),
    ("Across environments", aggregate.aggregate),
    ("Performance profile", aggregate.profile),
    ("Learning", training.learning),
    ("Evaluation during training", training.evaluation),
    ("Entropy", training.entropy),
    ("Action probabilities", training.actions),
    ("Sampled and greedy", final.sampled_and_greedy),
    ("Final return and speed of learning", final.final_and_area),
    ("Size of the updates", training.updates),
    ("Further metrics", training.metrics),
]


def report(
    results: Results | PathLike,
    baseline: Given = None,
    column: str = "eval_return",
    margin: float | None = None,
    lower_is_better: bool | None = None,
    outside: Files = None,
    out: PathLike | None = None,
) -> Path:
    """Write `report.html` and its figures.

    Args:
        results: What `run` or `load` returned, or a folder.
        baseline: As for `verdicts`.
        column: As for `verdicts`.
        margin: As for `verdicts`.
        lower_is_better: As for `verdicts`.
        outside: As for `verdicts`.
        out: The folder to write to; by default that of the results, or the first of several.

    Returns:
        The path of the report.
    """
    results = results if isinstance(results, Results) else Results(results)
    analysis = Analysis(results, baseline, column, margin, lower_is_better, outside)
    return write_report(analysis, out)[0]


def write_report(analysis: Analysis, out: PathLike | None = None) -> tuple[Path, list[str]]:
    """Returns the report's path and its warnings."""
    results, view = analysis.results, View(analysis)
    directory = Path(out).expanduser() if out else results.path
    warnings = cautions(analysis, view.curves)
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
        is_confirmed=bool(fresh_verdicts(analysis)),
        warnings=warnings,
        settings=wording.settings_table(analysis),
        margins=wording.margins(analysis),
        across=wording.across_table(analysis),
        figures=_figures(view, directory),
        commands=[plan.command for plan in results.plans],
        out=shlex.quote(str(results.path)),
        fixed=_fixed_settings(analysis),
        origins=results.origins,
        commits=sorted({_commit(plan.origin) for plan in results.plans}),
    )
    path = directory / "report.html"
    write_text(path, page)
    write_text(directory / "table.tex", latex_table(analysis))
    return path, warnings


def _figures(view: View, directory: Path) -> list[dict[str, Any]]:
    draw, cores = partial(_figure, view, directory), min(usable_cores(), len(FIGURES))
    # matplotlib is not safe in threads, and a fork is safe only where there are none.
    if (
        cores == 1
        or sys.platform != "linux"
        or "jax" in sys.modules
        or threading.active_count() > 1
    ):
        return [figure for place in range(len(FIGURES)) if (figure := draw(place))]
    with ProcessPoolExecutor(cores, get_context("fork"), _in_this_process.append, (draw,)) as pool:
        return [figure for figure in pool.map(_draw_here, range(len(FIGURES))) if figure]


def _draw_here(place: int) -> dict[str, Any] | None:
    return _in_this_process[0](place)


def _figure(view: View, directory: Path, place: int) -> dict[str, Any] | None:
    title, make = FIGURES[place]
    stem = directory / "figures" / make.__name__
    figure = make(view) if _applies(make, view) else None
    if figure is None:
        for suffix in (".png", ".pdf"):  # from before the sweep grew
            remove(stem.with_suffix(suffix))
        return None
    with replacing(stem.with_suffix(".pdf")) as pdf:
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    figure.set_layout_engine("none")  # it is laid out now, which is half of the time
    figure.savefig(png := io.BytesIO(), format="png", dpi=DPI, pil_kwargs={"compress_level": 3})
    with replacing(stem.with_suffix(".png")) as file:
        file.write(png.getvalue())
    return {
        "title": title,
        "caption": inspect.getdoc(make),
        "file": f"figures/{stem.name}.pdf",
        "png": base64.b64encode(png.getvalue()).decode(),
        "width": round(figure.get_figwidth() * SCREEN_DPI),
    }


def _applies(make: Callable[..., Any], view: View) -> bool:
    if make.__module__ == aggregate.__name__:
        return len(view.analysis.across_envs) > 0
    needs_curves = make.__module__ == training.__name__ or make is final.final_and_area
    return not needs_curves or any(group.config.trains for group in view.groups)


def _fixed_settings(analysis: Analysis) -> dict[str, str]:
    """For each environment, the settings that all its runs share."""
    return {
        env: " ".join(
            f"{name}={show(value)}"
            for name, value in _identity(groups[0].config).items()
            if all(_identity(group.config).get(name, value) == value for group in groups)
        )
        for env, groups in analysis.by_env.items()
    }


def _identity(config: Config) -> dict[str, Any]:
    versions = {column: config.values[column] for column in config.code_by_column}
    return {**config.settings, **versions, **config.modes}


def _commit(origin: Mapping[str, Any]) -> str:
    changes = " with uncommitted changes" if origin["git_dirty"] else ""
    return f"{origin['git_commit'] or 'none'}{changes}"
