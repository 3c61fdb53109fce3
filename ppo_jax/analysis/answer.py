"""What a folder says about the settings that were swept."""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ppo_jax.analysis import estimates
from ppo_jax.analysis.anchors import Anchor, anchors
from ppo_jax.analysis.baselines import choose_baselines
from ppo_jax.analysis.cells import Cell, cells_of, check_column
from ppo_jax.analysis.comparison import DEFAULT_MARGIN_SHARE, against_best, check_margin, compare
from ppo_jax.errors import InputError
from ppo_jax.results.folder import Folder
from ppo_jax.results.load import Results
from ppo_jax.results.plans import Config


class Answer:
    """The statistics behind the report. docs/statistics.md gives the methods.

    Attributes:
        by_env: The cells of each environment.
        baseline: The values that make a cell a baseline.
        baseline_of: The baseline of each cell that has one.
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
        self.cells = cells_of(results)
        self.by_env: dict[str, list[Cell]] = defaultdict(list)
        for cell in self.cells:
            self.by_env[cell.env].append(cell)
        self.baseline, self.baseline_of = choose_baselines(self.cells, baseline)

    def anchor(self, env: str) -> Anchor | None:
        """None also where `env.NAME` has made it another task, or the score is no return."""
        settings = (name for cell in self.by_env[env] for name in cell.config.settings)
        is_changed = any(name.startswith("env.") for name in settings)
        return None if is_changed or not self.column.endswith("return") else anchors().get(env)

    def margin(self, env: str) -> float:
        if self._margin is not None:
            return self._margin
        if anchor := self.anchor(env):
            return DEFAULT_MARGIN_SHARE * anchor.span
        sizes = [abs(cell.mean(self.column)) for cell in self.by_env[env]]
        return DEFAULT_MARGIN_SHARE * float(np.nan_to_num(sizes).max())

    @cached_property
    def verdicts(self) -> dict[Cell, dict[str, Any]]:
        """The row of `compare` for each cell that is compared. They all share one 5% error."""
        families = defaultdict(list)
        for cell, baseline in self.baseline_of.items():
            if cell is not baseline:
                families[baseline].append(cell)
        return {
            cell: row
            for baseline, cells in families.items()
            for cell, row in self._compare(baseline, cells, len(families)).items()
        }

    @cached_property
    def best(self) -> dict[str, list[Cell]]:
        """For each environment, the highest mean and then those that cannot be told from it."""
        beaten = {
            cell if row["verdict"] == "worse" else self.baseline_of[cell]
            for cell, row in self.verdicts.items()
            if row["verdict"] in ("better", "worse")
        }
        best = {}
        for env, cells in self.by_env.items():
            scored = [cell for cell in cells if len(cell.finished(self.column))]
            if not scored:
                continue
            top, *others = sorted(scored, key=lambda cell: -cell.mean(self.column))
            scores = dict(enumerate(self._paired([top, *others])))
            verdicts = against_best(scores, 0, len(self.by_env))["verdict"]
            alike = itertools.compress(others, verdicts != "worse")
            best[env] = [top, *(cell for cell in alike if cell not in beaten)]
        return best

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row a cell."""
        rows = []
        for cell in self.cells:
            scores = cell.finished(self.column)
            mean, low, high = estimates.mean_interval(scores)
            verdict = self.verdicts.get(cell, {})
            is_baseline = self.baseline_of.get(cell) is cell and bool(self.verdicts)
            rows.append(
                {
                    "env": cell.env,
                    "setting": cell.label,
                    **{status: cell.count(status) for status in ("done", "diverged", "unfinished")},
                    "mean": mean,
                    "low": low,
                    "high": high,
                    "iqm": float(estimates.interquartile_mean(scores)),
                    "entropy_bits": cell.runs.loc[
                        cell.runs["status"] == "done", "entropy_bits"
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
            for cell in self.by_env[env]:
                if len(cell.finished(self.column)):
                    by_label[cell.label].append(cell)
        rows = [
            {"setting": label, "iqm": self._pooled(cells), "improvement": self._improvement(cells)}
            for label, cells in by_label.items()
            if len(cells) == len(self.anchored_envs) > 1
        ]
        return pd.DataFrame(rows, columns=["setting", "iqm", "improvement"])

    @cached_property
    def confirmations(self) -> list[tuple[Cell, Cell, dict[str, Any]]]:
        """Baseline, challenger and verdict for each environment, on fresh seeds alone."""
        folder = Folder(self.results.path).confirmation
        if not folder.has_plans():
            return []
        fresh = Results(folder.path)
        ours = {cell.config.id: cell for cell in self.cells}
        theirs = {cell.config.id: cell for cell in cells_of(fresh)}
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
        for cells in self.by_env.values():
            scored = [c for c in cells if c in self.verdicts and len(c.finished(self.column))]
            if scored:
                challenger = max(scored, key=lambda cell: cell.mean(self.column))
                pairs += [self.baseline_of[challenger].config, challenger.config]
        if not pairs:
            raise InputError(
                "There is nothing to confirm: that takes finished runs of two settings."
            )
        return pairs

    def _compare(
        self, baseline: Cell, cells: Sequence[Cell], families: int
    ) -> dict[Cell, dict[str, Any]]:
        scores = dict(enumerate(self._paired([baseline, *cells])))
        table = compare(scores, 0, margin=self.margin(baseline.env), families=families)
        return dict(zip(cells, table.to_dict("records"), strict=True))

    def _paired(self, cells: Sequence[Cell]) -> np.ndarray:
        """[cells, seeds] over all seeds that any of them has."""
        return pd.concat([cell.scores(self.column) for cell in cells], axis=1).to_numpy().T

    def _pooled(self, cells: Sequence[Cell]) -> estimates.Estimate:
        scores = [anchors()[cell.env].normalize(cell.finished(self.column)) for cell in cells]
        return estimates.pooled_interquartile_mean(scores)

    def _improvement(self, cells: Sequence[Cell]) -> estimates.Estimate | None:
        if any(self.baseline_of.get(cell, cell) is cell for cell in cells):
            return None
        pairs = [self._paired([cell, self.baseline_of[cell]]) for cell in cells]
        pairs = [pair[:, ~np.isnan(pair).any(0)] for pair in pairs]
        return estimates.probability_of_improvement(pairs) if all(p.size for p in pairs) else None


def verdicts(
    results: Results,
    baseline: str | Mapping[str, Any] | None = None,
    column: str = "eval_return",
    margin: float | None = None,
) -> pd.DataFrame:
    """The report's table as numbers, one row for each environment and setting."""
    return Answer(results, baseline, column, margin).table
