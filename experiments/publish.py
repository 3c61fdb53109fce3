"""Copies a finished experiment's table and main figure into this folder.

ppo-jax run experiments/entropy_ablation.toml --out runs/entropy_ablation
python experiments/publish.py runs/entropy_ablation scores
"""

import shutil
import sys
from pathlib import Path

import ppo_jax

HERE = Path(__file__).parent
folder, figures = Path(sys.argv[1]), sys.argv[2:]
table = ppo_jax.verdicts(ppo_jax.load(folder))
table.to_csv(HERE / f"results/{folder.name}.csv", index=False, float_format="%.4g")
for figure in figures:
    shutil.copy(folder / f"figures/{figure}.png", HERE / f"figures/{folder.name}_{figure}.png")
