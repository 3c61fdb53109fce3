"""The report's figures, one at a time: `ppo_jax.plots.learning(results)` is a matplotlib Figure."""

from matplotlib.figure import Figure

from ppo_jax.analysis.answer import Answer
from ppo_jax.analysis.figures import final, training
from ppo_jax.analysis.training_curves import TrainingCurves
from ppo_jax.results.load import Results


def scores(results: Results, column: str = "eval_return") -> Figure:
    return final.scores(Answer(results, column=column))


def heat_map(results: Results, column: str = "eval_return") -> Figure | None:
    """None unless exactly two settings are crossed."""
    return final.heat_map(Answer(results, column=column))


def sampled_and_greedy(results: Results) -> Figure:
    return final.sampled_and_greedy(Answer(results))


def final_and_area(results: Results) -> Figure:
    return final.final_and_area(Answer(results), TrainingCurves(results))


def learning(results: Results) -> Figure:
    return training.learning(Answer(results), TrainingCurves(results))


def entropy(results: Results) -> Figure:
    return training.entropy(Answer(results), TrainingCurves(results))


def actions(results: Results) -> Figure | None:
    """None where all actions are continuous."""
    return training.actions(Answer(results), TrainingCurves(results))


def updates(results: Results) -> Figure:
    return training.updates(Answer(results), TrainingCurves(results))
