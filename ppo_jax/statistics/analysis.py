"""What a folder says about the settings that were swept."""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ppo_jax.errors import InputError
from ppo_jax.results.folder import Folder
from ppo_jax.results.load import Results
from ppo_jax.results.plans import Config
from ppo_jax.statistics import estimates
from ppo_jax.statistics.anchors import Anchor, anchors
from ppo_jax.statistics.baselines import choose_baselines
from ppo_jax.statistics.comparison import DEFAULT_MARGIN_SHARE, against_best, check_margin, compare
from ppo_jax.statistics.groups import Group, check_column, groups_of


class Analysis:
    """The statistics behind the report. docs/statistics.md gives the methods.

    Attributes:
        by_env: The groups of each environment.
        baseline: The values that make a group a baseline.
        baseline_of: The baseline of each group that has one.
    """

    def __init__(
        self,
        results: Results,
        baseline: str | Mapping[str, Any] | None = None,
        column: str = "eval_return",
        margin: float | None = None,
    ) -> None:
        check_column(column)
        check_margin(margin or 0.0)
        self.results, self.column, self._margin = results, column, margin
        self.groups = groups_of(results)
        self.by_env: dict[str, list[Group]] = defaultdict(list)
        for group in self.groups:
            self.by_env[group.env].append(group)
        self.baseline, self.baseline_of = choose_baselines(self.groups, baseline)

    def anchor(self, env: str) -> Anchor | None:
        """None also where `env.NAME` has made it another task, or the score is no return."""
        settings = (name for group in self.by_env[env] for name in group.config.settings)
        is_changed = any(name.startswith("env.") for name in settings)
        return None if is_changed or not self.column.endswith("return") else anchors().get(env)

    def margin(self, env: str) -> float:
        if self._margin is not None:
            return self._margin
        if anchor := self.anchor(env):
            return DEFAULT_MARGIN_SHARE * anchor.span
        sizes = [abs(group.mean(self.column)) for group in self.by_env[env]]
        return DEFAULT_MARGIN_SHARE * float(np.nan_to_num(sizes).max())

    @cached_property
    def verdicts(self) -> dict[Group, dict[str, Any]]:
        """The row of `compare` for each group that is compared. They all share one 5% error."""
        families = defaultdict(list)
        for group, baseline in self.baseline_of.items():
            if group is not baseline:
                families[baseline].append(group)
        return {
            group: row
            for baseline, groups in families.items()
            for group, row in self._compare(baseline, groups, len(families)).items()
        }

    @cached_property
    def best(self) -> dict[str, list[Group]]:
        """For each environment, the highest mean and then those that cannot be told from it."""
        beaten = {
            group if row["verdict"] == "worse" else self.baseline_of[group]
            for group, row in self.verdicts.items()
            if row["verdict"] in ("better", "worse")
        }
        best = {}
        for env, groups in self.by_env.items():
            scored = [group for group in groups if len(group.finished(self.column))]
            if not scored:
                continue
            top, *others = sorted(scored, key=lambda group: -group.mean(self.column))
            scores = dict(enumerate(self._paired([top, *others])))
            verdicts = against_best(scores, 0, len(self.by_env))["verdict"]
            alike = itertools.compress(others, verdicts != "worse")
            best[env] = [top, *(group for group in alike if group not in beaten)]
        return best

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row a group."""
        rows = []
        for group in self.groups:
            scores = group.finished(self.column)
            mean, low, high = estimates.mean_interval(scores)
            verdict = self.verdicts.get(group, {})
            is_baseline = self.baseline_of.get(group) is group and bool(self.verdicts)
            rows.append(
                {
                    "env": group.env,
                    "setting": group.label,
                    **{
                        status: group.count(status) for status in ("done", "diverged", "unfinished")
                    },
                    "mean": mean,
                    "low": low,
                    "high": high,
                    "iqm": float(estimates.interquartile_mean(scores)),
                    "entropy_bits": group.runs.loc[
                        group.runs["status"] == "done", "entropy_bits"
                    ].mean(),
                    "difference": verdict.get("difference", math.nan),
                    "difference_low": verdict.get("low", math.nan),
                    "difference_high": verdict.get("high", math.nan),
                    "p_adjusted": verdict.get("p_adjusted", math.nan),
                    "verdict": "baseline" if is_baseline else verdict.get("verdict", ""),
                    "seeds_needed": verdict.get("seeds_needed", 0),
                    "note": verdict.get("note", ""),
                }
            )
        return pd.DataFrame(rows)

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

    @cached_property
    def confirmations(self) -> list[tuple[Group, Group, dict[str, Any]]]:
        """Baseline, challenger and verdict for each environment, on fresh seeds alone."""
        folder = Folder(self.results.path).confirmation
        if not folder.has_plans():
            return []
        fresh = Results(folder.path)
        ours = {group.config.id: group for group in self.groups}
        theirs = {group.config.id: group for group in groups_of(fresh)}
        ids = [config.id for config in fresh.plans[-1].configs]
        pairs = [pair for pair in zip(ids[::2], ids[1::2], strict=False) if ours.keys() >= {*pair}]
        return [
            (ours[base], ours[other], row)
            for base, other in pairs
            for row in self._compare(theirs[base], [theirs[other]], len(pairs)).values()
        ]

    def finalists(self) -> list[Config]:
        """In pairs: each environment's baseline, then its best other setting."""
        pairs = []
        for groups in self.by_env.values():
            scored = [c for c in groups if c in self.verdicts and len(c.finished(self.column))]
            if scored:
                challenger = max(scored, key=lambda group: group.mean(self.column))
                pairs += [self.baseline_of[challenger].config, challenger.config]
        if not pairs:
            raise InputError(
                "There is nothing to confirm: that takes finished runs of two settings."
            )
        return pairs

    def _compare(
        self, baseline: Group, groups: Sequence[Group], families: int
    ) -> dict[Group, dict[str, Any]]:
        scores = dict(enumerate(self._paired([baseline, *groups])))
        table = compare(scores, 0, margin=self.margin(baseline.env), families=families)
        return dict(zip(groups, table.to_dict("records"), strict=True))

    def _paired(self, groups: Sequence[Group]) -> np.ndarray:
        """[groups, seeds] over all seeds that any of them has."""
        return pd.concat([group.scores(self.column) for group in groups], axis=1).to_numpy().T

    def _pooled(self, groups: Sequence[Group]) -> estimates.Estimate:
        scores = [anchors()[group.env].normalize(group.finished(self.column)) for group in groups]
        return estimates.pooled_interquartile_mean(scores)

    def _improvement(self, groups: Sequence[Group]) -> estimates.Estimate | None:
        if any(self.baseline_of.get(group, group) is group for group in groups):
            return None
        pairs = [self._paired([group, self.baseline_of[group]]) for group in groups]
        pairs = [pair[:, ~np.isnan(pair).any(0)] for pair in pairs]
        return estimates.probability_of_improvement(pairs) if all(p.size for p in pairs) else None


def verdicts(
    results: Results,
    baseline: str | Mapping[str, Any] | None = None,
    column: str = "eval_return",
    margin: float | None = None,
) -> pd.DataFrame:
    """The report's table as numbers, one row for each environment and setting."""
    return Analysis(results, baseline, column, margin).table
