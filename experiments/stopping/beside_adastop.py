"""`--seeds auto` beside AdaStop, on two settings with made-up scores. Needs `pip install adastop`.

    python -m experiments.stopping.beside_adastop

Both get up to 60 seeds and a 5% error. AdaStop takes them in six rounds of ten.
"""

import numpy as np
from adastop import MultipleAgentsComparator

from tests.simulations import SHAPES, automatic

TRIALS, ROUND, ROUNDS = 200, 10, 6


def adastop(scores: np.ndarray) -> tuple[bool, float]:
    """Whether it found a difference, and the seeds of each setting."""
    comparator = MultipleAgentsComparator(n=ROUND, K=ROUNDS, B=1000, alpha=0.05, seed=0)
    for seeds in range(ROUND, ROUND * ROUNDS + 1, ROUND):
        comparator.partial_compare(dict(zip("ab", scores[:, :seeds], strict=True)), verbose=False)
        if comparator.is_finished:
            break
    return bool({"larger", "smaller"} & {*comparator.decisions.values()}), seeds


def ours(scores: np.ndarray) -> tuple[bool, float]:
    (verdict,), runs = automatic(scores)
    return verdict in ("better", "worse"), runs / 2


for gap in (0, 0.5, 1):
    every = SHAPES["normal"](np.random.default_rng(2), (TRIALS, 2, ROUND * ROUNDS))
    every[:, 1] += gap
    found = (np.mean([method(scores) for scores in every], 0) for method in (ours, adastop))
    print(f"| {gap} |", *(f"{share:.0%} | {seeds:.0f} |" for share, seeds in found), flush=True)
