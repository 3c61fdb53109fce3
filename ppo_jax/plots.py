"""The report's figures, one at a time. Each function returns a matplotlib Figure.

They all take the results and any of the `Options`, as in
`ppo_jax.plots.learning(results, where={"env": "CartPole-v1"}, smooth=0.1, width=3.25)`.
"""

from collections.abc import Mapping
from typing import Any, TypedDict, Unpack

from matplotlib.figure import Figure

from ppo_jax.errors import InputError, did_you_mean
from ppo_jax.reporting.figures import aggregate as aggregates
from ppo_jax.reporting.figures import final, training, trials
from ppo_jax.reporting.figures.view import View
from ppo_jax.results.load import Results
from ppo_jax.results.questions import Baseline, Question
from ppo_jax.statistics.analysis import Analysis
from ppo_jax.statistics.outside import Files


class Options(TypedDict, total=False):
    """What every figure takes.

    Attributes:
        ax: Matplotlib Axes to draw in, or a sequence with one for each panel.
        where: The settings to show, as in `{"env": "CartPole-v1", "c_entropy": [0, 0.1]}`. Verdicts
            stay corrected for all the comparisons of the results.
        labels: Other words for any name, as in `{"c_entropy": r"$\\beta$", "loss=a2c": "A2C"}`.
        smooth: The window of a moving mean over each run's curve: a share of it if below 1, and
            otherwise a number of points.
        width: Of the whole figure in inches, such as 3.25 for one column of a paper.
        note: Whether to state the seeds, the intervals and the verdicts' marks below the figure.
        interval: What bands and bars are: 95% `"t"` intervals, 95% percentile `"bootstrap"`
            intervals, or one standard error (`"se"`). Verdicts and pooled scores keep their own.
        baseline: With `column`, `margin`, `lower_is_better` and `outside`, as for `verdicts`.
    """

    ax: Any
    where: Mapping[str, Any]
    labels: Mapping[str, str]
    smooth: float
    width: float
    note: bool
    interval: str
    baseline: Baseline
    column: str
    margin: float
    lower_is_better: bool
    outside: Files


def scores(results: Results, column: str | None = None, **options: Any) -> Figure:
    """Each setting's score, with its seeds, its interval and its verdict."""
    return final.scores(_view(results, {**options, "column": column}))


def heat_map(results: Results, column: str | None = None, **options: Any) -> Figure | None:
    """The mean score for each pair of values. None unless exactly two settings are crossed."""
    return final.heat_map(_view(results, {**options, "column": column}))


def sampled_and_greedy(results: Results, **options: Unpack[Options]) -> Figure:
    """The return with sampled actions, beside that with the likeliest ones."""
    return final.sampled_and_greedy(_view(results, options))


def final_and_area(results: Results, **options: Unpack[Options]) -> Figure:
    """The final return, beside the area under the learning curve."""
    return final.final_and_area(_view(results, options, needs_curves=True))


def learning(results: Results, **options: Unpack[Options]) -> Figure:
    """The return during training."""
    return training.learning(_view(results, options, needs_curves=True))


def entropy(results: Results, **options: Unpack[Options]) -> Figure:
    """The policy's entropy during training."""
    return training.entropy(_view(results, options, needs_curves=True))


def actions(results: Results, **options: Unpack[Options]) -> Figure | None:
    """Each action's probability during training. None where all actions are continuous."""
    return training.actions(_view(results, options, needs_curves=True))


def updates(results: Results, **options: Unpack[Options]) -> Figure:
    """The approximate KL and the clip fraction during training."""
    return training.updates(_view(results, options, needs_curves=True))


def metric(results: Results, name: str, **options: Unpack[Options]) -> Figure:
    """The column `name` of the curves, such as `eval_return` or one that a part logged."""
    return training.metric(_view(results, options, needs_curves=True), name)


def against_settings(results: Results, **options: Unpack[Options]) -> Figure | None:
    """Each trial's score against each sampled or searched setting. None if nothing was swept."""
    return trials.against_settings(_view(results, options))


def importance(results: Results, **options: Unpack[Options]) -> Figure | None:
    """Each setting's share of the differences between trials. None unless several were swept."""
    return trials.importance(_view(results, options))


def expected_best(results: Results, **options: Unpack[Options]) -> Figure | None:
    """The score to expect of the best of N trials. None if the score has no direction."""
    return trials.expected_best(_view(results, options))


def aggregate(
    results: Results,
    anchors: Mapping[str, tuple[float, float]] | None = None,
    **options: Unpack[Options],
) -> Figure:
    """The median, interquartile mean, mean and optimality gap of the normalised scores.

    `anchors` gives the scores that count as 0 and 1, for environments that have none built in.
    """
    return _anchored(aggregates.aggregate(_view(results, options), anchors))


def profile(
    results: Results,
    anchors: Mapping[str, tuple[float, float]] | None = None,
    **options: Unpack[Options],
) -> Figure:
    """The share of runs above each normalised score. `anchors` is as for `aggregate`."""
    return _anchored(aggregates.profile(_view(results, options), anchors))


def _view(results: Results, options: Mapping[str, Any], needs_curves: bool = False) -> View:
    if unknown := options.keys() - Options.__optional_keys__:
        hint = did_you_mean(min(unknown), Options.__optional_keys__)
        raise InputError(f"A figure has no option {min(unknown)}.{hint}")
    if needs_curves and not any(config.trains for config in results.configs.values()):
        raise InputError("These runs were only evaluated, so they have no curves.")
    given = {name: value for name, value in options.items() if value is not None}
    question = Question.read(**{name: given.pop(name, None) for name in vars(Question())})
    return View(Analysis(results, question, given.pop("outside", None)), **given)


def _anchored(figure: Figure | None) -> Figure:
    if figure is None:
        raise InputError(
            "No setting has normalised scores on all environments. Give the scores that count as "
            '0 and 1, as in anchors={"my_env.py:Maze": (0, 100)}.'
        )
    return figure
