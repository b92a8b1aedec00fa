"""Checks on what a transform is given, and on what its function returns."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from .._core import Tensor
from .._pytree import PyTree, TreeSpec, tree_flatten, tree_structure
from ..autograd.forward_ad import as_dense

Func: TypeAlias = Callable[..., Any]
Argnums: TypeAlias = int | tuple[int, ...]


def choose_arguments(op: str, func: Func, argnums: Argnums, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The function of the arguments at `argnums` alone, and a tuple of those."""
    numbers = argnums if isinstance(argnums, tuple) else (argnums,)
    if not numbers or not all(isinstance(number, int) for number in numbers):
        raise RuntimeError(f"{op}: argnums must be an int or a non-empty tuple of ints, got {argnums!r}")
    if not all(-len(args) <= number < len(args) for number in numbers):
        raise RuntimeError(f"{op}: got argnums={argnums}, but only {len(args)} positional arguments")
    if len({number % len(args) for number in numbers}) < len(numbers):
        raise RuntimeError(f"{op}: the elements of argnums must be unique, got {argnums}")

    def of_chosen(*chosen: Any) -> Any:
        arguments = list(args)
        for number, value in zip(numbers, chosen, strict=True):
            arguments[number] = value
        return func(*arguments, **kwargs)

    return of_chosen, tuple([args[number] for number in numbers])


def is_differentiable(tensor: Tensor) -> bool:
    return tensor.dtype.is_floating_point or tensor.dtype.is_complex


def _check_leaf(op: str, role: str, leaf: object) -> None:
    if not isinstance(leaf, Tensor):
        raise RuntimeError(f"{op}: expected only tensors in the {role}, got {type(leaf).__name__}")
    as_dense(op, leaf)


def flatten_tensors(op: str, role: str, tree: PyTree, differentiable: bool = True) -> tuple[list[Tensor], TreeSpec]:
    """`tree_flatten` of a tree that has to hold tensors and nothing else."""
    leaves, spec = tree_flatten(tree)
    for leaf in leaves:
        _check_leaf(op, role, leaf)
        if differentiable and not is_differentiable(leaf):
            raise RuntimeError(f"{op}: the {role} must have a floating-point or complex dtype, got {leaf.dtype.name}")
    return leaves, spec


def flatten_like(op: str, role: str, tree: PyTree, spec: TreeSpec, partners: Sequence[Tensor]) -> list[Tensor]:
    """The tangents or cotangents of `partners`, which are the leaves of a tree with that spec."""
    try:
        leaves = spec.flatten_up_to(tree)
    except ValueError:
        raise RuntimeError(f"{op}: the {role} must have the structure {spec}, got {tree_structure(tree)}") from None
    for leaf, partner in zip(leaves, partners, strict=True):
        _check_leaf(op, role, leaf)
        if leaf.shape != partner.shape:
            raise RuntimeError(f"{op}: expected {role} of shape {tuple(partner.shape)}, got {tuple(leaf.shape)}")
    return leaves


def split_aux(op: str, result: Any, has_aux: bool) -> tuple[Any, Any]:
    """A function's output, and what it returned beside that."""
    if not has_aux:
        return result, None
    if not isinstance(result, tuple) or len(result) != 2:
        raise RuntimeError(f"{op}: with has_aux=True the function must return a tuple (output, aux)")
    return result


def check_randomness(op: str, randomness: object) -> None:
    if randomness not in ("error", "same", "different"):
        raise RuntimeError(f"{op}: randomness must be 'error', 'same' or 'different', got {randomness!r}")


def check_chunk_size(op: str, chunk_size: object) -> None:
    if chunk_size is not None and not (isinstance(chunk_size, int) and chunk_size > 0):
        raise ValueError(f"{op}: chunk_size must be None or an integer above 0, got {chunk_size!r}")
