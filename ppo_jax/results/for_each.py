"""What a plan stores of `--for-each`, which tunes each value of an axis before comparing them."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from ppo_jax.results.files import digest
from ppo_jax.results.questions import Question


@dataclass(frozen=True)
class Trials:
    """One search. The best of `configs` on `seeds` wins, and trains again on `fresh_seeds`."""

    configs: list[str]
    seeds: list[int]
    fresh_seeds: list[int]
    winner: str = ""  # until the trials have finished


@dataclass(frozen=True)
class ForEach:
    """A side is one value of the axis on one environment. Each has equally many searches."""

    axis: str
    sides: list[list[Trials]]
    column: str  # the score that chooses the winners
    lower_is_better: bool | None

    @cached_property
    def id(self) -> str:
        """The same before and after the winners are known."""
        asked = [[(x.configs, x.seeds, x.fresh_seeds) for x in side] for side in self.sides]
        return digest(json.dumps([self.axis, asked, self.column, self.question.sign]).encode())

    @property
    def question(self) -> Question:
        return Question(column=self.column, lower_is_better=self.lower_is_better)

    @property
    def searches(self) -> list[Trials]:
        """Of all the sides."""
        return [trials for side in self.sides for trials in side]

    @property
    def has_winners(self) -> bool:
        return bool(self.sides[0][0].winner)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> ForEach:
        sides = [[Trials(**trials) for trials in side] for side in stored["sides"]]
        return cls(**{**stored, "sides": sides})
