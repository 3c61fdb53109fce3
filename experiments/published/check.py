"""Our sensitivity and importance on the data of two published studies. README.md names the files.

python experiments/published/check.py ADKINS.csv ARLBENCH.csv [FOLDER of cartpole.toml]
"""

import sys

import numpy as np
import pandas as pd

import ppo_jax
from ppo_jax.statistics.surrogate import shares
from ppo_jax.statistics.trials import sensitivity_of


def by_decade(learning_rates, returns):
    return returns.groupby(np.floor(np.log10(learning_rates))).agg(["mean", "sem"]).round()


adkins = pd.read_csv(sys.argv[1])
points = adkins[["gae_lambda", "ent_coef", "actor_lr", "critic_lr"]].astype(str).agg(",".join, 1)
trials = pd.DataFrame({"task": adkins["env_name"], "method": adkins["alg_type"], "point": points})
trials["score"] = adkins["percentile_normalized_return"]
print(sensitivity_of(trials).round(3))
by_coefficient = trials.assign(method=adkins["ent_coef"])[trials["method"] == "lambda_ac"]
print(sensitivity_of(by_coefficient).round(3))

arlbench = pd.read_csv(sys.argv[2]).query("budget == budget.max()")
settings = [name for name in arlbench if name.startswith("hp_config.")]
means = arlbench.groupby(settings)["performance"].mean().reset_index()
print(shares(means[settings], means["performance"].to_numpy()).round(2))
print(by_decade(means["hp_config.learning_rate"], means["performance"]))

for results in map(ppo_jax.load, sys.argv[3:]):
    print(ppo_jax.importance(results, "greedy_return").round(2))
    means = results.runs.groupby("learning_rate")["greedy_return"].mean()
    print(by_decade(means.index, means))
