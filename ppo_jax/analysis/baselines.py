"""Chooses what each setting is compared with."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ppo_jax.analysis.cells import Cell, describe
from ppo_jax.errors import InputError
from ppo_jax.settings.names import canonical_setting
from ppo_jax.settings.values import is_spelling_of, show


def choose_baselines(
    cells: Sequence[Cell], given: str | Mapping[str, Any] | None
) -> tuple[dict[str, Any], dict[Cell, Cell]]:
    """The values that make a baseline, and the baseline of each cell that has one.

    Axes that the baseline leaves open are held equal: with c_entropy crossed with the learning
    rate, each setting meets c_entropy=0 at its own learning rate.
    """
    axes = list(cells[0].values)
    if given is not None:
        values = _read(given, cells)
        return values, _match(cells, values)
    if not axes:
        return {}, {}
    axis = "c_entropy" if "c_entropy" in axes else axes[0]
    unregularised = [cell for cell in cells if cell.values.get("c_entropy") == 0]
    first = (unregularised or cells)[0]
    values = {axis: first.values[axis]}
    baselines = _match(cells, values)
    envs = {cell.env for cell in baselines}
    if all(cell in baselines for cell in cells if cell.env in envs):
        return values, baselines
    return first.values, _match(cells, first.values)  # no full grid, as in a random sample


def _match(cells: Sequence[Cell], values: Mapping[str, Any]) -> dict[Cell, Cell]:
    candidates = defaultdict(list)
    for cell in cells:
        if all(cell.values[axis] == value for axis, value in values.items()):
            candidates[cell.env].append(cell)
    baselines = {}
    for cell in cells:
        for candidate in candidates[cell.env]:
            others = (x for x in candidate.values.items() if x[0] not in values)
            if all(
                None in (value, cell.values[axis]) or value == cell.values[axis]
                for axis, value in others
            ):
                baselines[cell] = cell if cell in candidates[cell.env] else candidate
                break
    return baselines


def _read(given: str | Mapping[str, Any], cells: Sequence[Cell]) -> dict[str, Any]:
    """`c_entropy=0.01`, several of those with commas between, or a bare value of the first axis."""
    axes = list(cells[0].values)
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
        known = list(dict.fromkeys(c.values[axis] for c in cells if c.values[axis] is not None))
        matches = [value for value in known if is_spelling_of(text, value)]
        if not matches:
            raise InputError(f"No run has {axis}={text}. There are {', '.join(map(show, known))}.")
        values[axis] = matches[0]
    if not _match(cells, values):
        raise InputError(f"No run has {describe(values)}.")
    return values
