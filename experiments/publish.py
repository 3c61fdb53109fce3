"""Copies a finished experiment's table and main figure to where the manual shows them.

ppo-jax run experiments/entropy_ablation.toml --out runs/entropy_ablation
python experiments/publish.py runs/entropy_ablation scores
"""

import shutil
import sys
from pathlib import Path

import ppo_jax

ROOT = Path(__file__).parents[1]
folder, figures = Path(sys.argv[1]), sys.argv[2:]
table = ppo_jax.verdicts(ppo_jax.load(folder))
table.to_csv(ROOT / f"experiments/results/{folder.name}.csv", index=False, float_format="%.4g")
for figure in figures:
    shutil.copy(folder / f"figures/{figure}.png", ROOT / f"docs/figures/{folder.name}_{figure}.png")
