"""Plans that follow from the results of earlier ones.

`--seeds auto` gives more seeds to the settings whose verdict is open, and `--for-each` gives fresh
seeds to the winners of its searches.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ppo_jax.results.files import digest
from ppo_jax.results.folder import Folder
from ppo_jax.results.load import Results
from ppo_jax.results.plans import Plan, Round
from ppo_jax.results.questions import Question
from ppo_jax.statistics.analysis import Analysis
from ppo_jax.statistics.sides import with_winners
from ppo_jax.sweeps import origins


def first_round(plan: Plan) -> Plan:
    """`plan` has the most seeds that each environment can get."""
    sweep_id = digest(json.dumps([plan.id, vars(plan.question or Question())]).encode())
    first = Round(0, sweep_id, {env: len(seeds) for env, seeds in plan.seeds.items()})
    seeds = {env: own[: first.sizes(env)[0]] for env, own in plan.seeds.items()}
    return replace(plan, seeds=seeds, round=first)


def next_rounds(results: Results, plans: Sequence[Plan]) -> list[Plan]:
    """For each sweep among `plans` that has one, the later round that has runs to train."""
    asked = {plan.sweep_id: plan for plan in _in_order(plans)}
    stored = {plan.sweep_id: plan for plan in _in_order([*plans, *results.plans])}
    following = []
    for sweep_id, plan in asked.items():
        latest: Plan | None = stored[sweep_id]
        while latest and results.has_finished(latest.runs):
            latest = round_after(results, latest)
        if latest and latest.id != plan.id:
            following.append(latest)
    for plan in plans:
        if plan.for_each and not plan.for_each.has_winners and results.has_finished(plan.runs):
            winners = winners_after(results, plan)
            if not (results.has_finished(winners.runs) and winners in results.plans):
                following.append(winners)
    return following


def winners_after(results: Results, plan: Plan) -> Plan:
    """The stored plan if there is one, so that the winners never change."""
    assert plan.for_each
    for stored in results.plans:
        if (
            stored.for_each
            and stored.for_each.has_winners
            and stored.for_each.id == plan.for_each.id
        ):
            return stored
    for_each, seeds = with_winners(results, plan.for_each), defaultdict[str, list[int]](list)
    for trials in for_each.searches:
        seeds[trials.winner] += trials.fresh_seeds
    return replace(
        plan,
        configs=[config for config in plan.configs if config.id in seeds],
        own_seeds={key: sorted(own) for key, own in seeds.items()},
        for_each=for_each,
        question=None,
        created=origins.now(),
    )


def current_round(folder: Folder, plan: Plan) -> Plan:
    """The round of the plan's sweep that has runs to train, or else the plan."""
    is_under_way = (plan.round or plan.for_each) and folder.has_plans()
    return next(iter(next_rounds(Results(folder.path), [plan])), plan) if is_under_way else plan


def _in_order(plans: Sequence[Plan]) -> list[Plan]:
    return sorted((x for x in plans if x.round), key=lambda x: x.round.number if x.round else 0)


def round_after(results: Results, plan: Plan) -> Plan | None:
    """None once no setting of the finished round `plan` needs more seeds."""
    assert plan.round
    analysis, number = Analysis(results, plan.question), plan.round.number + 1
    training = {config.id for config in plan.configs}
    going_on = set()
    for group, row in analysis.verdicts.items():
        sizes = plan.round.sizes(group.config.env) if group.config.id in training else []
        # Until the rounds pass the seeds of an earlier command, they have not looked at it.
        is_waiting = row.verdict == "unresolved" and [row.look.most_seeds] != sizes[-1:]
        if (row.is_open or is_waiting) and number < len(sizes):
            going_on |= {group.config.id, analysis.baseline_of[group].config.id}
    # A baseline may be from an earlier command.
    known = {config.id: config for config in plan.configs}
    configs = [known.get(key, x) for key, x in results.configs.items() if key in going_on]
    seeds = {
        env: range(own.start, own.start + plan.round.sizes(env)[number])
        for env, own in plan.seeds.items()
        if any(config.env == env for config in configs)
    }
    following = replace(
        plan, configs=configs, seeds=seeds, round=plan.round._replace(number=number)
    )
    return replace(following, created=origins.now()) if configs else None
