"""The settings that `confirm` trains again, and what their fresh seeds say."""

from dataclasses import replace
from functools import lru_cache

from ppo_jax.errors import InputError
from ppo_jax.results.folder import Folder
from ppo_jax.results.load import Results
from ppo_jax.results.plans import Config
from ppo_jax.statistics.analysis import Analysis, looks_of
from ppo_jax.statistics.comparison import Comparison
from ppo_jax.statistics.groups import Group, groups_of


def finalists(analysis: Analysis) -> list[Config]:
    """In pairs: each task's baseline, then its best other setting."""
    analysis.question.check_direction()
    if analysis.results.for_each:
        raise InputError(
            "There is nothing to confirm: the verdicts of --for-each are on fresh seeds."
        )
    if not (pairs := _pairs(analysis)):
        raise InputError(
            "There is nothing to confirm. That needs finished runs of the baseline, and of "
            "another setting that did not diverge."
        )
    return [group.config for pair in pairs for group in pair]


@lru_cache(maxsize=1)  # the terminal and the report each ask, and it reads a folder
def fresh_verdicts(analysis: Analysis) -> list[tuple[Group, Group, Comparison]]:
    """Baseline, challenger and verdict for each task, on fresh seeds alone."""
    folder = Folder(analysis.results.path).confirmation
    if not folder.has_plans():
        return []
    results = Results(folder.path)
    if analysis.column in analysis.results.scores and analysis.column not in results.scores:
        return []  # the user has yet to add it there
    fresh = {x.config.id: x for x in groups_of(results, analysis.question)}
    pairs = [pair for pair in _pairs(analysis) if all(x.config.id in fresh for x in pair)]
    again = [[replace(fresh[x.config.id], task=x.task) for x in pair] for pair in pairs]
    looks = looks_of(results, [(other, base) for base, other in again])
    return [
        (*pair, analysis.compare_with(base, [other], len(pairs), looks)[other])
        for pair, (base, other) in zip(pairs, again, strict=True)
    ]


def _pairs(analysis: Analysis) -> list[tuple[Group, Group]]:
    baseline_of = analysis.baseline_of
    ours = {x for x in analysis.verdicts if not (x.is_outside or baseline_of[x].is_outside)}
    ranked = (analysis.ranked(x for x in xs if x in ours) for xs in analysis.by_task.values())
    return [(baseline_of[groups[0]], groups[0]) for groups in ranked if groups]
