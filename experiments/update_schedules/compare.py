"""A2C, per-step PPO and minibatch PPO: return, clip fraction and time, without compilation.

python experiments/update_schedules/compare.py
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import ppo_jax
from ppo_jax.reporting.wording import interval
from ppo_jax.statistics.estimates import mean_interval

sweep = ppo_jax.Sweep.from_file(Path(__file__).with_name("sweep.toml"))
print("| Variant | Return [95%] | Mean clip fraction | Seconds |\n|---|---|---|---|")
for name, settings in sweep.variants.items():
    variant = replace(sweep, variants={name: settings})
    with tempfile.TemporaryDirectory() as scratch:
        to_compile = replace(variant, settings={**sweep.settings, "total_steps": 1024})
        ppo_jax.run(to_compile, Path(scratch, "short"), progress=False)
        start = time.perf_counter()
        results = ppo_jax.run(variant, Path(scratch, "full"), progress=False)
        seconds = time.perf_counter() - start
        returns = interval(*mean_interval(results.runs["eval_return"].to_numpy()))
        clipped = results.curves()["clip_fraction"].mean()
    print(f"| {name} | {returns} | {clipped:.3f} | {seconds:.1f} |", flush=True)
