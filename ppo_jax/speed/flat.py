"""Parameters as one vector, which halves the kernels of an optimiser that works entry by entry."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax.flatten_util import ravel_pytree

from ppo_jax.speed.platforms import PLAIN, traced_for

Packing = Callable[[list[Any]], list[Any]]


class _Vector(NamedTuple):
    entries: jax.Array


def packer_for(trees: list[Any], elementwise: bool) -> tuple[Packing, Packing]:
    """Functions that pack and unpack a list with one pytree for each of the parameter `trees`.

    In each pytree, whatever is shaped like its parameters becomes a vector, as Adam's moments do.
    """
    if not elementwise or traced_for() == PLAIN:
        return list, list
    return (
        lambda items: [*map(_pack, trees, items, strict=True)],
        lambda items: [*map(_unpack, trees, items, strict=True)],
    )


def _pack(params: Any, tree: Any) -> Any:
    def is_like(node: Any) -> bool:
        return bool(jax.tree.leaves(node)) and _form_of(node) == _form_of(params)

    return jax.tree.map(
        lambda x: _Vector(ravel_pytree(x)[0]) if is_like(x) else x, tree, is_leaf=is_like
    )


def _unpack(params: Any, tree: Any) -> Any:
    def is_vector(node: Any) -> bool:
        return isinstance(node, _Vector)

    unravel = ravel_pytree(params)[1]
    return jax.tree.map(
        lambda x: unravel(x.entries) if is_vector(x) else x, tree, is_leaf=is_vector
    )


def _form_of(tree: Any) -> Any:
    leaves, structure = jax.tree.flatten(tree)
    return structure, [(leaf.shape, leaf.dtype) for leaf in leaves]
