"""Fixed scores of each environment, by which returns become comparable."""

import tomllib
from dataclasses import dataclass, field
from functools import cache
from importlib import resources

import numpy as np


@dataclass(frozen=True)
class Anchor:
    random: float
    reference: float
    is_ceiling: bool = False
    actions: list[str] = field(default_factory=list)

    @property
    def span(self) -> float:
        return self.reference - self.random

    def normalize(self, scores: np.ndarray) -> np.ndarray:
        return (scores - self.random) / self.span


@cache
def anchors() -> dict[str, Anchor]:
    text = (resources.files(__package__) / "anchors.toml").read_text("utf-8")
    return {env: Anchor(**fields) for env, fields in tomllib.loads(text).items()}
