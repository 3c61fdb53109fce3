"""What a folder says about the settings that were swept."""

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ppo_jax.results.load import Results
from ppo_jax.results.questions import Baseline, Question
from ppo_jax.settings.values import is_number, show
from ppo_jax.statistics import estimates
from ppo_jax.statistics.anchors import Anchor, anchors
from ppo_jax.statistics.baselines import choose_baselines, read_baseline
from ppo_jax.statistics.comparison import Comparison, against_best, judge
from ppo_jax.statistics.groups import SEARCH, Group, by_task, groups_of, with_outside
from ppo_jax.statistics.looks import FIRST_SHARE, Look, looks_at
from ppo_jax.statistics.outside import Files, read_outside
from ppo_jax.statistics.prospects import DEFAULT_MARGIN_SHARE
from ppo_jax.statistics.sides import sides_of
from ppo_jax.statistics.trials import TrialScores

WITHOUT_DIRECTION = {"better": "higher", "worse": "lower"}


class Analysis:
    """The statistics behind the report. docs/statistics.md gives the methods.

    Attributes:
        swept: The axes of the results, or under `--for-each` that axis alone.
        axes: Those, and `method` where there are outside scores.
        by_env: The groups of each environment.
        by_task: The groups of each task. Settings are compared only within one.
        baselines: For each task, the values that make a group a baseline.
        baseline_of: The baseline of each group that has one.
        question: What was asked, completed by the question that the folders keep.
    """

    def __init__(
        self, results: Results, question: Question | None = None, outside: Files = None
    ) -> None:
        question = (question or Question()).completed_by(*results.questions)
        self.results, self.column = results, question.column
        groups = (sides_of if results.for_each else groups_of)(results, question)
        self.swept = list(groups[0].values)
        if outside:
            envs = dict.fromkeys(group.config.env for group in groups)
            groups = with_outside(groups, read_outside(outside, self.column, envs), self.column)
        named = read_baseline(question.baseline, groups)
        self.question = replace(question, baseline={k: show(v) for k, v in named.items()} or None)
        self.by_task = by_task(groups, named)
        with_task = {group.place: group for own in self.by_task.values() for group in own}
        self.groups = [with_task[group.place] for group in groups]
        self.axes = list(self.groups[0].values)
        self.by_env: dict[str, list[Group]] = defaultdict(list)
        for group in self.groups:
            self.by_env[group.env].append(group)
        self.baselines, self.baseline_of = choose_baselines(self.by_task, named)

    def anchor(self, name: str) -> Anchor | None:
        """Of a task or an environment. None where it was changed, or the score is no return."""
        groups = self.by_env.get(name) or self.by_task[name]
        is_changed = any(group.config.env_changes for group in groups)
        return None if is_changed or not self.question.is_a_return else anchors().get(groups[0].env)

    def span(self, task: str) -> float:
        """From failure to success: between the anchors, or else from 0 to the largest mean."""
        if anchor := self.anchor(task):
            return anchor.span
        return float(np.nan_to_num([abs(x.mean(self.column)) for x in self.by_task[task]]).max())

    def margin(self, task: str) -> float:
        given = self.question.margin
        return DEFAULT_MARGIN_SHARE * self.span(task) if given is None else given

    def merit(self, group: Group) -> float:
        """More is better. Diverging never wins."""
        mean = self.question.sign * group.mean(self.column)
        return -math.inf if group.has_only_diverged or math.isnan(mean) else mean

    def word(self, verdict: str) -> str:
        return verdict if self.question.has_direction else WITHOUT_DIRECTION.get(verdict, verdict)

    @cached_property
    def verdicts(self) -> dict[Group, Comparison]:
        """For each group that has a baseline. They all share one 5% error."""
        families = defaultdict(list)
        for group in self.groups:
            if (baseline := self.baseline_of.get(group, group)) is not group:
                families[baseline].append(group)
        pairs = [(group, baseline) for baseline, groups in families.items() for group in groups]
        looks = looks_of(self.results, pairs)
        return {
            group: row
            for baseline, groups in families.items()
            for group, row in self.compare_with(baseline, groups, len(families), looks).items()
        }

    @cached_property
    def best(self) -> dict[str, list[Group]]:
        """For each task, the best mean and then those that cannot be told from it."""
        beaten = {
            group if row.verdict == "worse" else self.baseline_of[group]
            for group, row in self.verdicts.items()
            if row.verdict in ("better", "worse")
        }
        best = {}
        for task, groups in self.by_task.items():
            if scored := self.ranked(groups):
                scores = dict(enumerate(self.question.sign * x.scores(self.column) for x in scored))
                shares = [self.verdicts[x].look.share for x in groups if x in self.verdicts]
                families = len(self.by_task) * FIRST_SHARE / min(shares, default=FIRST_SHARE)
                table = against_best(scores, 0, families)
                alike = itertools.compress(scored[1:], table["verdict"] != "worse")
                best[task] = [scored[0], *(group for group in alike if group not in beaten)]
        return best

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row a group."""
        return pd.DataFrame(map(self.summary, self.groups))

    def summary(self, group: Group) -> dict[str, Any]:
        scores, done = group.finished(self.column), group.runs[group.runs["status"] == "done"]
        mean, low, high = estimates.mean_interval(scores)
        is_baseline = self.baseline_of.get(group) is group and bool(self.verdicts)
        compared = self.verdicts.get(group, Comparison())
        return {
            "env": group.env,
            "setting": group.label,
            **{status: group.count(status) for status in ("done", "diverged", "unfinished")},
            "mean": mean,
            "low": low,
            "high": high,
            "iqm": float(estimates.interquartile_mean(scores)),
            "entropy_bits": done["entropy_bits"].mean(),
            "difference": compared.difference,
            "difference_low": compared.low,
            "difference_high": compared.high,
            "p_adjusted": compared.p_adjusted,
            "verdict": "baseline" if is_baseline else self.word(compared.verdict),
            "seeds_needed": compared.seeds_needed,
            "note": compared.note,
            "cut_off": int((done["cut_episodes"] > 0).sum()),
            **({} if self.question.threshold is None else {"never": group.runs["never"].sum()}),
            **{name: group.config.values.get(name) for name in self.other_differences},
            **{name: middle_of(values) for name, values in self.winning_values(group).items()},
        }

    def winning_values(self, group: Group) -> dict[str, list[Any]]:
        """For a tuned side: each searched setting's value in each of its searches."""
        if not group.is_tuned:
            return {}
        results, ids = self.results, group.runs.groupby(SEARCH)["config"].first()
        winners = [results.configs[key] for key in ids]
        return {
            name: [results.searched_value(x, name) for x in winners if name in x.values]
            for name in results.searched
        }

    @cached_property
    def trials(self) -> TrialScores:
        return TrialScores(self.results, self.question)

    @property
    def other_differences(self) -> list[str]:
        """The settings that differ between variants."""
        return [name for name in self.results.differences if name not in self.results.axes]

    @cached_property
    def anchored_envs(self) -> list[str]:
        return [env for env in self.by_env if self.anchor(env)]

    @cached_property
    def across_envs(self) -> pd.DataFrame:
        """One row for each setting that has finished runs in every anchored environment."""
        by_label = defaultdict(list)
        for env in self.anchored_envs:
            for group in self.by_env[env]:
                if len(group.finished(self.column)):
                    by_label[group.label].append(group)
        rows = [
            {
                "setting": label,
                "iqm": self._pooled(groups),
                "improvement": self._improvement(groups),
            }
            for label, groups in by_label.items()
            if len(groups) == len(self.anchored_envs) > 1
        ]
        return pd.DataFrame(rows, columns=["setting", "iqm", "improvement"])

    def ranked(self, groups: Iterable[Group]) -> list[Group]:
        """Those that can win, best first."""
        merits = {group: merit for group in groups if (merit := self.merit(group)) > -math.inf}
        return sorted(merits, key=lambda group: -merits[group])

    def compare_with(
        self, baseline: Group, groups: Sequence[Group], families: int, looks: Mapping[Group, Look]
    ) -> dict[Group, Comparison]:
        """`families` such comparisons share the 5% error."""
        scores = {group: group.scores(self.column) for group in (baseline, *groups)}
        question = replace(self.question, margin=self.margin(baseline.task))
        rows = judge(scores, baseline, looks, question, families, self.span(baseline.task))
        for group, row in rows.items():
            lost = [x for x in (group, baseline) if x.has_only_diverged]
            if lost:  # its score only stands in, so it can lose and do nothing else
                loss = "" if len(lost) == 2 else "worse" if lost == [group] else "better"
                row.verdict = loss if row.verdict == loss else "unresolved"
                row.note = f"every run{'' if group in lost else ' of the baseline'} diverged"
                row.seeds_needed = 0
            elif row.verdict not in ("better", "worse") and _mostly_never(group, baseline):
                # The budget stands in for their waits, which may differ by any amount beyond it.
                row.verdict, row.seeds_needed = "unresolved", 0
                row.note = "most runs never reached the threshold"
            if (times := group.repeats / baseline.repeats) != 1 and not math.isnan(times):
                more = f"{times:.3g}x the baseline's steps of the environment for each action"
                row.note = "; ".join(filter(None, [row.note, more]))
        return rows

    def _pooled(self, groups: Sequence[Group]) -> estimates.Estimate:
        in_order = sorted(groups, key=lambda group: group.env)  # the bootstrap draws in turn
        scores = [anchors()[x.env].normalize(x.finished(self.column)) for x in in_order]
        return estimates.pooled_interquartile_mean(scores)

    def _improvement(self, groups: Sequence[Group]) -> estimates.Estimate | None:
        if any(self.baseline_of.get(group, group) is group for group in groups):
            return None
        pairs = [
            [self.question.sign * x.finished(self.column) for x in (group, self.baseline_of[group])]
            for group in groups
        ]
        is_whole = all(len(scores) for pair in pairs for scores in pair)
        return estimates.probability_of_improvement(pairs) if is_whole else None


def looks_of(results: Results, pairs: Sequence[tuple[Group, Group]]) -> dict[Group, Look]:
    """For each group and its baseline. With outside scores, only our side of a pair can grow."""
    if results.for_each:  # each comparison that a folder was asked for is another look
        asked = {x.for_each.id for x in results.plans if x.for_each and x.for_each.has_winners}
        look = Look.numbered(len(asked) - len(results.for_each) + 1)
        return {group: look for group, _ in pairs}
    looks = {}
    for is_outside in (False, True):
        ids = {}
        for pair in (pair for pair in pairs if any(x.is_outside for x in pair) == is_outside):
            ours = [x.config.id for x in pair if not x.is_outside] or [pair[0].config.id]
            ids[pair[0]] = ours[0], ours[-1]
        found = looks_at(results.plans, ids.values())
        for group, pair_of_ids in ids.items():
            look = found[pair_of_ids]
            looks[group] = look._replace(most_seeds=0) if is_outside else look
    return looks


def middle_of(values: Sequence[Any]) -> Any:
    """A value that did win: the median of numbers, and the commonest of anything else."""
    if not values:
        return None
    return statistics.median_low(values) if all(map(is_number, values)) else statistics.mode(values)


def _mostly_never(*groups: Group) -> bool:
    return any(group.runs["never"].mean() > 0.5 for group in groups)


def verdicts(
    results: Results,
    baseline: Baseline = None,
    column: str | None = None,
    margin: float | None = None,
    lower_is_better: bool | None = None,
    outside: Files = None,
) -> pd.DataFrame:
    """The report's table as numbers. What you leave open is as the sweep asked it.

    Args:
        results: What `run` or `load` returned.
        baseline: As `"c_entropy=0.01"` or `{"c_entropy": 0.01}`. By default it is no bonus if that
            was swept, and otherwise the first value.
        column: The score: a column of `results.runs` or of the curves, `area` or `steps_to_N`.
            By default it is `eval_return`.
        margin: A difference too small to matter; by default 5% of the task's range.
        lower_is_better: Which way the score is better, where that is not known.
        outside: CSV files of another codebase's runs, with their environment, method and score.

    Returns:
        One row for each environment and setting.
    """
    question = Question.read(baseline, column, margin, lower_is_better)
    return Analysis(results, question, outside).table
