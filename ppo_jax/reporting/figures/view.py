"""What a figure shows of an Analysis, and under which names."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ppo_jax.errors import InputError
from ppo_jax.reporting.wording import column_name
from ppo_jax.settings.declare import Setting
from ppo_jax.settings.values import is_spelling_of, show
from ppo_jax.statistics.analysis import Analysis
from ppo_jax.statistics.estimates import INTERVALS
from ppo_jax.statistics.groups import Group, describe
from ppo_jax.statistics.training_curves import TrainingCurves

MARKS = {
    "better": "\N{BLACK UP-POINTING TRIANGLE}",
    "worse": "\N{BLACK DOWN-POINTING TRIANGLE}",
    "equivalent": "\N{ALMOST EQUAL TO}",
}


@dataclass(frozen=True)
class View:
    """The fields are the options of `ppo_jax.plots`. Verdicts stay those of the whole Analysis."""

    analysis: Analysis
    ax: Any = None
    where: Mapping[str, Any] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    smooth: float = 0
    width: float | None = None
    note: bool = True
    interval: str = "t"

    def __post_init__(self) -> None:
        for name, value in (("smooth", self.smooth), ("width", self.width or 0)):
            Setting(name, float, 0, at_least=0).read(value)
        if self.interval not in INTERVALS:
            raise InputError(f"interval must be {' or '.join(INTERVALS)}, not {self.interval!r}.")

    @property
    def intervals(self) -> str:
        """What the bands and bars are."""
        return INTERVALS[self.interval]

    @cached_property
    def curves(self) -> TrainingCurves:
        return TrainingCurves(self.analysis.results)

    @cached_property
    def everyone(self) -> list[Group]:
        """The groups that `where` chooses, with those of outside scores."""
        groups = self.analysis.groups
        for name, given in self.where.items():
            wanted = given if isinstance(given, list | tuple | set) else [given]
            values = {
                x: {"env": x.config.env, **x.config.values, **x.values}.get(name) for x in groups
            }
            known = list(dict.fromkeys(x for x in values.values() if x is not None))
            if not known:
                raise InputError(
                    f"where takes {', '.join(['env', *self.analysis.axes])}; not {name}."
                )
            if absent := [x for x in wanted if not any(is_spelling_of(x, y) for y in known)]:
                raise InputError(
                    f"No run has {name}={absent[0]}. There are {', '.join(map(show, known))}."
                )
            kept = {None, *(y for y in known if any(is_spelling_of(x, y) for x in wanted))}
            groups = [group for group in groups if values[group] in kept]
        return groups

    @cached_property
    def groups(self) -> list[Group]:
        if not (ours := [group for group in self.everyone if not group.is_outside]):
            raise InputError("where leaves none of the folder's own runs.")
        return ours

    @cached_property
    def by_env(self) -> dict[str, list[Group]]:
        by_env = defaultdict(list)
        for group in self.groups:
            by_env[group.env].append(group)
        return dict(by_env)

    @cached_property
    def axes(self) -> list[str]:
        """Those on which the chosen groups differ."""
        return [
            axis
            for axis in self.analysis.swept
            if not self.where
            or any(len({x.values[axis] for x in xs} - {None}) > 1 for xs in self.by_env.values())
        ]

    @property
    def score_name(self) -> str:
        return self.name_of(self.analysis.column)

    def name_of(self, column: str) -> str:
        return self.labels.get(column) or self.text(column_name(column))

    def text(self, name: str, length: int = 40) -> str:
        """The user's label for it, which may hold mathematics, or else the name as plain text."""
        if name in self.labels:
            return self.labels[name]
        half = length // 2
        if len(name) > length:
            name = f"{name[: half - 1]}\N{HORIZONTAL ELLIPSIS}{name[-half:]}"
        return "".join(x if x.isprintable() else "?" for x in name).replace("$", r"\$")

    def tick(self, axis: str, value: Any) -> str:
        shown = "none" if value is None else show(value)
        return self.labels.get(f"{axis}={shown}") or self.text(shown, 24)

    def label(self, group: Group, without: str | None = None) -> str:
        if group.is_outside:
            return self.text(group.label)
        values = {
            x: group.values[x] for x in self.axes if x != without and group.values[x] is not None
        }
        pieces = [describe({axis: value}) for axis, value in values.items()]
        if (whole := ", ".join(pieces)) in self.labels or not self.labels:
            return self.text(whole)
        return ", ".join(
            self.text(piece)
            if piece in self.labels or axis == "variant"
            else f"{self.text(axis)}={self.tick(axis, value)}"
            for piece, (axis, value) in zip(pieces, values.items(), strict=True)
        )

    def mark(self, group: Group) -> str:
        compared = self.analysis.verdicts.get(group)
        return MARKS.get(compared.verdict, "") if compared else ""

    def key_to_marks(self, groups: Sequence[Group]) -> str:
        used = {self.mark(group) for group in groups}
        said = [
            f"{mark} {self.analysis.word(word)}" for word, mark in MARKS.items() if mark in used
        ]
        baselines = {self.label(self.analysis.baseline_of[x]) for x in groups if self.mark(x)}
        baseline = baselines.pop() if len(baselines) == 1 else ""
        return (
            f" Against {baseline or 'the baseline'}, seed by seed: {', '.join(said)}."
            if said
            else ""
        )

    def seeds(self, groups: Iterable[Group]) -> str:
        counts = {group.count("done") + group.count("diverged") for group in groups} - {0}
        fewest, most = min(counts, default=0), max(counts, default=0)
        text = f"{f'{fewest} to ' * (fewest < most)}{most} seed{'s' * (most != 1)}"
        searches = [len(for_each.sides[0]) for for_each in self.analysis.results.for_each]
        return f"{text} from {min(searches)} searches" if searches else text

    def smoothed(self, values: np.ndarray) -> np.ndarray:
        """[runs, points] A centred mean, whose window narrows at the ends to keep them true."""
        points = np.arange(count := values.shape[1])
        half = int(self.smooth * (count if self.smooth < 1 else 1)) // 2
        if not half:
            return values
        reach = np.minimum(half, np.minimum(points, points[::-1]))
        sums, seen = (
            np.pad(np.cumsum(x, 1), [(0, 0), (1, 0)])
            for x in (np.nan_to_num(values), np.isfinite(values))
        )
        total, number = (x[:, points + reach + 1] - x[:, points - reach] for x in (sums, seen))
        return np.where(np.isfinite(values), total / np.maximum(number, 1), np.nan)
