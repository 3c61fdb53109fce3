"""Writes the report: one HTML file that opens offline, and its figures as PNG and PDF."""

import base64
import inspect
import io
import os
import shlex
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl
from matplotlib.figure import Figure

from ppo_jax.reporting import wording
from ppo_jax.reporting.cautions import cautions
from ppo_jax.reporting.figures import final, training
from ppo_jax.reporting.figures.canvas import STYLE
from ppo_jax.results.files import replacing, write_text
from ppo_jax.results.load import Results
from ppo_jax.results.plans import Config
from ppo_jax.settings.values import show
from ppo_jax.statistics.analysis import Analysis
from ppo_jax.statistics.training_curves import TrainingCurves

DPI = 150
SCREEN_DPI = 100


def report(
    results: Results | str | os.PathLike[str],
    baseline: str | Mapping[str, Any] | None = None,
    column: str = "eval_return",
    margin: float | None = None,
    lower_is_better: bool | None = None,
) -> Path:
    """Write `report.html` into the results folder, and return its path."""
    results = results if isinstance(results, Results) else Results(results)
    return write_report(Analysis(results, baseline, column, margin, lower_is_better))[0]


def write_report(analysis: Analysis) -> tuple[Path, list[str]]:
    """Returns the report's path and its warnings."""
    results, curves = analysis.results, TrainingCurves(analysis.results)
    warnings = cautions(analysis, curves)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("ppo_jax.reporting", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = templates.get_template("page.html").render(
        analysis=analysis,
        name=results.path.resolve().name,
        headline=wording.headline(analysis),
        findings=wording.findings(analysis),
        warnings=warnings,
        settings=wording.settings_table(analysis),
        margins=wording.margins(analysis),
        across=wording.across_table(analysis),
        figures=list(_figures(analysis, curves)),
        commands=[plan.command for plan in results.plans],
        out=shlex.quote(str(results.path)),
        fixed=_fixed_settings(analysis),
        origins=results.origins,
        commits=sorted({_commit(plan.origin) for plan in results.plans}),
    )
    path = results.path / "report.html"
    write_text(path, page)
    return path, warnings


def _figures(analysis: Analysis, curves: TrainingCurves) -> Iterator[dict[str, Any]]:
    makers: list[tuple[str, Callable[..., Figure | None], tuple[Any, ...]]] = [
        ("Final score", final.scores, ()),
        ("Two settings crossed", final.heat_map, ()),
        ("Learning", training.learning, (curves,)),
        ("Entropy", training.entropy, (curves,)),
        ("Action probabilities", training.actions, (curves,)),
        ("Sampled and greedy", final.sampled_and_greedy, ()),
        ("Final return and speed of learning", final.final_and_area, (curves,)),
        ("Size of the updates", training.updates, (curves,)),
        ("Further metrics", training.metrics, (curves,)),
    ]
    for title, make, more in makers:
        stem = analysis.results.path / "figures" / make.__name__
        figure = make(analysis, *more)
        if figure is None:
            for suffix in (".png", ".pdf"):  # from before the sweep grew
                stem.with_suffix(suffix).unlink(missing_ok=True)
            continue
        png = io.BytesIO()
        with mpl.rc_context(STYLE), replacing(stem.with_suffix(".pdf")) as pdf:
            figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
            figure.set_layout_engine("none")  # it is laid out now, which is half of the time
            figure.savefig(png, format="png", dpi=DPI, pil_kwargs={"compress_level": 3})
        with replacing(stem.with_suffix(".png")) as file:
            file.write(png.getvalue())
        yield {
            "title": title,
            "caption": inspect.getdoc(make),
            "file": f"figures/{stem.name}.pdf",
            "png": base64.b64encode(png.getvalue()).decode(),
            "width": round(figure.get_figwidth() * SCREEN_DPI),
        }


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
