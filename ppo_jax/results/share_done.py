"""How far a folder's training has come."""

from collections.abc import Sequence

from ppo_jax.results.axes import configs_of
from ppo_jax.results.folder import Contents
from ppo_jax.results.plans import Plan, runs_of


def steps_done_and_planned(plans: Sequence[Plan], contents: Contents) -> tuple[int, int]:
    """As of the latest checkpoints. A run that is only scored counts as one step."""
    steps = {key: x.total_steps if x.trains else 1 for key, x in configs_of(plans).items()}
    done = planned = 0
    for run in runs_of(plans):
        planned += steps[run.config]
        if contents.status(run) != "unfinished":
            done += steps[run.config]
        elif run in contents.runs:
            done += contents.runs[run].outcome["steps"]
    # The winners of `--for-each` are sure to follow their trials.
    latest = {plan.for_each.id: plan.for_each for plan in plans if plan.for_each}
    for for_each in (for_each for for_each in latest.values() if not for_each.has_winners):
        planned += sum(len(x.fresh_seeds) * steps[x.configs[0]] for x in for_each.searches)
    return done, planned
