"""Chooses what each setting is compared with."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ppo_jax.errors import InputError
from ppo_jax.settings.names import canonical_setting
from ppo_jax.settings.values import is_spelling_of, show
from ppo_jax.statistics.groups import Group, describe


def choose_baselines(
    groups: Sequence[Group], given: str | Mapping[str, Any] | None
) -> tuple[dict[str, Any], dict[Group, Group]]:
    """The values that make a baseline, and the baseline of each group that has one.

    Axes that the baseline leaves open are held equal: with c_entropy crossed with the learning
    rate, each setting meets c_entropy=0 at its own learning rate.
    """
    axes = list(groups[0].values)
    if given is not None:
        values = _read(given, groups)
        return values, _match(groups, values)
    if not axes:
        return {}, {}
    axis = "c_entropy" if "c_entropy" in axes else axes[0]
    unregularised = [group for group in groups if group.values.get("c_entropy") == 0]
    first = (unregularised or groups)[0]
    values = {axis: first.values[axis]}
    baselines = _match(groups, values)
    envs = {group.env for group in baselines}
    if all(group in baselines for group in groups if group.env in envs):
        return values, baselines
    return first.values, _match(groups, first.values)  # no full grid, as in a random sample


def _match(groups: Sequence[Group], values: Mapping[str, Any]) -> dict[Group, Group]:
    candidates = defaultdict(list)
    for group in groups:
        if all(group.values[axis] == value for axis, value in values.items()):
            candidates[group.env].append(group)
    baselines = {}
    for group in groups:
        for candidate in candidates[group.env]:
            others = (x for x in candidate.values.items() if x[0] not in values)
            if all(
                None in (value, group.values[axis]) or value == group.values[axis]
                for axis, value in others
            ):
                baselines[group] = group if group in candidates[group.env] else candidate
                break
    return baselines


def _read(given: str | Mapping[str, Any], groups: Sequence[Group]) -> dict[str, Any]:
    """`c_entropy=0.01`, several of those with commas between, or a bare value of the first axis."""
    axes = list(groups[0].values)
    if not axes:
        raise InputError("There is no baseline to choose: no setting was swept.")
    if not isinstance(given, Mapping):
        pieces = (piece.rpartition("=") for piece in str(given).split(","))
        given = {name or axes[0]: text for name, _, text in pieces}
    values = {}
    for name, text in given.items():
        axis = canonical_setting(name)
        if axis not in axes:
            raise InputError(f"The baseline names {axis}, but the axes are {', '.join(axes)}.")
        known = list(dict.fromkeys(c.values[axis] for c in groups if c.values[axis] is not None))
        matches = [value for value in known if is_spelling_of(text, value)]
        if not matches:
            raise InputError(f"No run has {axis}={text}. There are {', '.join(map(show, known))}.")
        values[axis] = matches[0]
    if not _match(groups, values):
        raise InputError(f"No run has {describe(values)}.")
    return values
