"""Which entry of an action mask belongs to which option of an action."""

import itertools
from collections.abc import Sequence
from typing import Any

import gymnasium
import jax
import numpy as np

from ppo_jax.envs.actions import Actions, Choices, declared_members
from ppo_jax.errors import InputError

MASK_KEY = "action_mask"

Names = tuple[Any, ...]  # the keys that lead to one array of a pytree


def names_of(path: tuple[Any, ...]) -> Names:
    kinds = "key", "name", "idx"
    return tuple(next(getattr(x, kind) for kind in kinds if hasattr(x, kind)) for x in path)


def mask_order(observation: Any, space: Any, actions: Actions) -> tuple[int, ...]:
    """For each option that the policy has, its place in the observation's masks laid in a row.

    JAX sorts the members of an action by name, while a mask lists them as the space declares them,
    or else names them. It is empty where the two orders agree.
    """
    sizes = _sizes_of_masks(observation)
    if not sizes:
        return ()
    if not isinstance(actions, Choices) or sum(sizes.values()) != actions.options:
        raise InputError(
            f"action_mask has {sum(sizes.values())} entries, but needs one entry for each option "
            "of a discrete action."
        )
    options = _options_by_member(actions)
    members = [*declared_members(space)] if len(options) > 1 else [*options]
    in_a_row = _by_name(sizes, members, options) if _is_by_name(sizes) else members
    order = np.argsort(np.concatenate([options[member] for member in in_a_row])).tolist()
    return () if order == sorted(order) else tuple(order)


def check_order_is_known(observation: Any, space: Any) -> None:
    """Gymnasium's Dict sorts its members, and so forgets the order that a mask was written in."""
    names = [*space] if isinstance(space, gymnasium.spaces.Dict) else []
    sizes = _sizes_of_masks(observation)
    if len(names) > 1 and names == sorted(names) and sizes and not _is_by_name(sizes):
        raise InputError(
            "The order of action_mask is ambiguous, because Gymnasium's Dict has sorted "
            f"{', '.join(names)} by name. Give the mask as a dictionary with those names."
        )


def _sizes_of_masks(observation: Any) -> dict[Names, int]:
    sizes = {names_of(path): leaf.size for path, leaf in jax.tree.leaves_with_path(observation)}
    masks = {names: size for names, size in sizes.items() if MASK_KEY in names}
    return dict(zip(_what_differs(list(masks)), masks.values(), strict=True))


def _what_differs(paths: Sequence[Names]) -> list[Names]:
    levels = zip(*paths, strict=False)
    shared = len([*itertools.takewhile(lambda names: len({*names}) == 1, levels)])
    return [tuple(name for name in path[shared:] if name != MASK_KEY) for path in paths]


def _is_by_name(sizes: dict[Names, int]) -> bool:
    return any(isinstance(name, str) for names in sizes for name in names)


def _options_by_member(actions: Choices) -> dict[Names, np.ndarray]:
    """The numbers of the options of each array of an action."""
    places = actions.structure.unflatten(range(actions.structure.num_leaves))
    members = [names_of(path) for path, _ in jax.tree.leaves_with_path(places)]
    choices = np.cumsum([np.prod(shape, dtype=int) for shape in actions.shapes])[:-1]
    ends = np.cumsum(actions.counts)[choices - 1]
    return dict(zip(members, np.split(np.arange(actions.options), ends), strict=True))


def _by_name(
    sizes: dict[Names, int], members: list[Names], options: dict[Names, np.ndarray]
) -> list[Names]:
    in_a_row = []
    own_names = dict(zip(members, _what_differs(members), strict=True))
    for names, size in sizes.items():
        covered = [member for member in members if own_names[member][: len(names)] == names]
        if size != (needed := sum(len(options[member]) for member in covered)):
            raise InputError(
                f"action_mask has {size} entries for {'.'.join(map(str, names))}, but the action "
                f"space has {needed} options by that name. Use its names, or give one row."
            )
        in_a_row += covered
    return in_a_row
