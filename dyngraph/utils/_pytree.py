"""Flatten, map and rebuild nested tuples, named tuples, lists, deques, dictionaries and registered classes."""

from collections import namedtuple
from typing import Any

from .._pytree import (
    SUPPORTED_NODES,
    PyTree,
    TreeSpec,
    register_pytree_node,
    tree_all,
    tree_any,
    tree_flatten,
    tree_iter,
    tree_leaves,
    tree_map,
    tree_map_,
    tree_map_only,
    tree_structure,
    tree_unflatten,
)

__all__ = [
    "PyTree",
    "TreeSpec",
    "register_pytree_node",
    "tree_all",
    "tree_any",
    "tree_flatten",
    "tree_iter",
    "tree_leaves",
    "tree_map",
    "tree_map_",
    "tree_map_only",
    "tree_structure",
    "tree_unflatten",
]

# Libraries also use these, which are PyTorch's inner or older names.
_register_pytree_node = register_pytree_node
_dict_unflatten = SUPPORTED_NODES[dict].unflatten_fn


def _dict_flatten(node: dict[Any, Any]) -> tuple[list[Any], list[Any]]:
    return list(node.values()), list(node)


def _get_node_type(tree: PyTree) -> Any:
    return namedtuple if tree_structure(tree, lambda each: each is not tree).type is namedtuple else type(tree)


class LeafSpec(TreeSpec):
    """The spec of a tree that is one leaf."""

    def __init__(self) -> None:
        super().__init__(None, None, ())
