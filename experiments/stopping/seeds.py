"""What `--seeds auto` would have saved on a finished sweep, and which verdicts it would have lost.

    python experiments/stopping/seeds.py DIR

It plays the rounds on DIR's scores, with DIR's seeds as the limit, and trains nothing.
"""

import shutil
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import ppo_jax
from ppo_jax.results.folder import Folder
from ppo_jax.sweeps.rounds import first_round, round_after

whole = ppo_jax.load(sys.argv[1])
seeds = whole.runs.groupby("env")["seed"].agg(lambda own: range(own.min(), own.max() + 1))
asked = replace(whole.plans[0], configs=list(whole.configs.values()), seeds=dict(seeds))
with tempfile.TemporaryDirectory() as scratch:
    fixed, automatic = Folder(Path(scratch, "fixed")), Folder(Path(scratch, "automatic"))
    for folder in (fixed, automatic):  # a run counts only once a plan names it
        shutil.copytree(whole.path / "blocks", folder.path / "blocks")
    fixed.add_plans([asked])
    plan = first_round(asked)
    while plan:
        automatic.add_plans([plan])
        plan = round_after(results := ppo_jax.load(automatic.path), plan)
    verdicts = [ppo_jax.verdicts(ppo_jax.load(x.path))["verdict"] for x in (fixed, automatic)]

print(f"{len(results.runs)} of {len(whole.runs)} runs: {len(whole.runs) / len(results.runs):.2f}x")
for (with_all, with_auto), count in Counter(zip(*verdicts, strict=True)).items():
    print(f"{count} {with_all} with all seeds, and {with_auto} with automatic ones")
