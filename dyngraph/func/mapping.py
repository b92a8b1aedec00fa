"""`vmap`."""

import functools
from typing import Any

from .._core import Tensor
from .._pytree import PyTree, TreeSpec, broadcast_prefix, tree_flatten
from ..autograd.batched import run_in_chunks
from ..autograd.forward_ad import as_dense
from .arguments import Func, check_chunk_size, check_randomness


def _dims(role: str, dims: PyTree, spec: TreeSpec) -> list[int | None]:
    try:
        found = broadcast_prefix(dims, spec)
    except ValueError:
        raise ValueError(f"vmap: {role}={dims!r} does not fit the structure {spec}") from None
    if not all(each is None or isinstance(each, int) for each in found):
        raise ValueError(f"vmap: {role} must hold only integers and None, got {dims!r}")
    return found


def _stacks(leaves: list[Any], dims: list[int | None]) -> dict[int, Tensor]:
    """By its place, each mapped argument with the batch first."""
    stacks, moved = {}, {}
    for place, (leaf, dim) in enumerate(zip(leaves, dims, strict=True)):
        if dim is None:
            continue
        if not isinstance(leaf, Tensor):
            raise ValueError(f"vmap: cannot map over {type(leaf).__name__}; give it None in in_dims")
        if not -as_dense("vmap", leaf).ndim <= dim < leaf.ndim:
            raise ValueError(f"vmap: in_dims has {dim} for a tensor of shape {tuple(leaf.shape)}")
        if (key := (id(leaf), dim % leaf.ndim)) not in moved:
            moved[key] = leaf.movedim(dim, 0) if key[1] else leaf
        stacks[place] = moved[key]
    if not stacks:
        raise ValueError("vmap: expected at least one tensor among the positional arguments to map over")
    if len(set(sizes := list(map(len, stacks.values())))) > 1:
        raise ValueError(f"vmap: the mapped dimensions must have one size, got {sizes}")
    return stacks


def vmap(
    func: Func, in_dims: PyTree = 0, out_dims: PyTree = 0, randomness: str = "error", *, chunk_size: int | None = None
) -> Func:
    """The function that applies `func` to each slice of its arguments, and stacks the results. `func` runs once.

    `in_dims` has the dimension to map over for each positional argument, or None; `out_dims` says where the batch goes
    in each result. One value stands for all below it. Random draws are an "error", the "same" for all examples, or
    "different". With `chunk_size`, `func` runs once for every so many examples, in less memory.
    """
    check_randomness("vmap", randomness)
    check_chunk_size("vmap", chunk_size)
    if not isinstance(in_dims, int | tuple | list):
        raise ValueError(
            f"vmap: in_dims must be an integer or a tuple with an entry for each argument, got {in_dims!r}"
        )

    @functools.wraps(func, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, spec = tree_flatten(args)
        stacks = _stacks(leaves, _dims("in_dims", in_dims if isinstance(in_dims, int) else tuple(in_dims), spec))
        forms: list[tuple[TreeSpec, list[int | None]]] = []
        shared: list[bool] = []

        def of_examples(examples: list[Tensor]) -> list[Any]:
            for place, example in zip(stacks, examples, strict=True):
                leaves[place] = example
            results, output_spec = tree_flatten(func(*spec.unflatten(leaves), **kwargs))
            is_lone = output_spec.is_leaf() and isinstance(out_dims, tuple) and len(out_dims) == 1
            dims = _dims("out_dims", out_dims[0] if is_lone else out_dims, output_spec)
            for result, dim in zip(results, dims, strict=True):
                if dim is not None and not isinstance(result, Tensor):
                    raise ValueError(f"vmap: the function returned {type(result).__name__}; give it None in out_dims")
            forms.append((output_spec, dims))
            shared[:] = [dim is None for dim in dims]
            return results

        results = run_in_chunks("vmap", of_examples, list(stacks.values()), chunk_size, randomness, shared)
        output_spec, dims = forms[0]
        return output_spec.unflatten(
            [each.movedim(0, dim) if dim else each for each, dim in zip(results, dims, strict=True)]
        )

    return mapped
