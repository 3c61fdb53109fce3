"""The report's figures, one at a time: `ppo_jax.plots.learning(results)` is a matplotlib Figure."""

from matplotlib.figure import Figure

from ppo_jax.reporting.figures import final, training
from ppo_jax.results.load import Results
from ppo_jax.statistics.analysis import Analysis
from ppo_jax.statistics.training_curves import TrainingCurves


def scores(results: Results, column: str = "eval_return") -> Figure:
    return final.scores(Analysis(results, column=column))


def heat_map(results: Results, column: str = "eval_return") -> Figure | None:
    """None unless exactly two settings are crossed."""
    return final.heat_map(Analysis(results, column=column))


def sampled_and_greedy(results: Results) -> Figure:
    return final.sampled_and_greedy(Analysis(results))


def final_and_area(results: Results) -> Figure:
    return final.final_and_area(Analysis(results), TrainingCurves(results))


def learning(results: Results) -> Figure:
    return training.learning(Analysis(results), TrainingCurves(results))


def entropy(results: Results) -> Figure:
    return training.entropy(Analysis(results), TrainingCurves(results))


def actions(results: Results) -> Figure | None:
    """None where all actions are continuous."""
    return training.actions(Analysis(results), TrainingCurves(results))


def updates(results: Results) -> Figure:
    return training.updates(Analysis(results), TrainingCurves(results))


def metric(results: Results, name: str) -> Figure:
    """Any column of the curves, such as one that a part logged."""
    return training.metric(Analysis(results), TrainingCurves(results), name)
