"""Products that are composed of `matmul` and pointwise operations."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from ...layout import normalize_dim
from ...tensor import Tensor
from ..define import op
from ..define.checks import as_tensor_operand, check_same_dtype

Ints = tuple[int, ...]


@functools.lru_cache(256)
def _arrangement(op: str, a: Ints, b: Ints, a_dims: Ints, b_dims: Ints) -> tuple[Ints, Ints, Ints, Ints, Ints]:
    """For each of two shapes, the order and then the shape that make it a factor. Then the result's shape."""
    a_dims, b_dims = (
        tuple(normalize_dim(op, dim, len(each)) for dim in dims) for each, dims in ((a, a_dims), (b, b_dims))
    )
    inner = [a[dim] for dim in a_dims]
    if not len(set(a_dims)) == len(a_dims) == len(set(b_dims)) or inner != [b[dim] for dim in b_dims]:
        raise RuntimeError(
            f"{op}: dimensions {list(a_dims)} of shape {tuple(a)} do not pair with {list(b_dims)} of {tuple(b)}"
        )
    a_rest, b_rest = (
        tuple(dim for dim in range(len(each)) if dim not in dims) for each, dims in ((a, a_dims), (b, b_dims))
    )
    rows, columns, depth = [a[dim] for dim in a_rest], [b[dim] for dim in b_rest], math.prod(inner)
    return a_rest + a_dims, (math.prod(rows), depth), b_dims + b_rest, (depth, math.prod(columns)), (*rows, *columns)


def _contracted(op: str, a: Tensor, b: Tensor, a_dims: Sequence[int], b_dims: Sequence[int]) -> Tensor:
    check_same_dtype(op, a, b)
    a_dims, b_dims = tuple(map(operator.index, a_dims)), tuple(map(operator.index, b_dims))
    if op == "tensordot" and 1 in a.shape + b.shape:
        for a_dim, b_dim in zip(a_dims, b_dims, strict=False):
            # A size of 1 broadcasts, which comes to summing the other side.
            if 1 in (a.size(normalize_dim(op, a_dim, a.ndim)), b.size(normalize_dim(op, b_dim, b.ndim))):
                a, b = a.sum(a_dim, True, dtype=a.dtype), b.sum(b_dim, True, dtype=b.dtype)
    a_order, a_shape, b_order, b_shape, shape = _arrangement(op, a.shape, b.shape, a_dims, b_dims)
    return (a.permute(a_order).reshape(a_shape) @ b.permute(b_order).reshape(b_shape)).reshape(shape)


@op(at="dyngraph", out=True, complex=True)
def tensordot(a: Tensor, b: Tensor, dims: int | Sequence[Any] | Tensor = 2) -> Tensor:
    """Sum products over the last `dims` dimensions of `a` and the first of `b`, or over two lists of dimensions."""
    given: Any = dims.tolist() if isinstance(dims, Tensor) else dims
    if isinstance(given, Sequence):
        if len(given) != 2:
            raise RuntimeError(f"tensordot: dims must be a count or two lists of dimensions, got {given}")
        return _contracted("tensordot", a, b, *(each if isinstance(each, Sequence) else [each] for each in given))
    if not 0 <= operator.index(given) <= min(as_tensor_operand("tensordot", each).ndim for each in (a, b)):
        raise RuntimeError(f"tensordot: dims={given} does not fit shapes {tuple(a.shape)} and {tuple(b.shape)}")
    return _contracted("tensordot", a, b, range(-given, 0), range(given))


@op(out=True, complex=True)
def inner(input: Tensor, other: Tensor) -> Tensor:
    """Sum products over the last dimension of both. A 0-d operand just multiplies."""
    if 0 in (as_tensor_operand("inner", input).ndim, as_tensor_operand("inner", other).ndim):
        return input * other
    return _contracted("inner", input, other, [-1], [-1])


@functools.lru_cache(256)
def _interleaved(blocks: Ints, within: Ints) -> tuple[Ints, Ints, Ints]:
    """The shapes in which the factors of `kron` broadcast, and that of its result."""
    ndim = max(len(blocks), len(within))
    blocks, within = ((1,) * (ndim - len(each)) + each for each in (blocks, within))
    # Dimensions that both have with size 1 are left out, or the rank would double.
    pairs = [pair for m, n in zip(blocks, within, strict=True) for pair in ((m, 1), (1, n)) if pair != (1, 1)]
    return tuple(m for m, _ in pairs), tuple(n for _, n in pairs), tuple(map(operator.mul, blocks, within))


@op(out=True, complex=True)
def kron(input: Tensor, other: Tensor) -> Tensor:
    """The Kronecker product: a block `element * other` in the place of each element."""
    left, right, shape = _interleaved(as_tensor_operand("kron", input).shape, as_tensor_operand("kron", other).shape)
    return (input.reshape(left) * other.reshape(right)).reshape(shape)


@op(out=True, complex=True)
def vdot(input: Tensor, other: Tensor) -> Tensor:
    """`dot`, with the input conjugated."""
    return as_tensor_operand("vdot", input).conj().dot(other)


@op(aliases="ger", out=True, complex=True)
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """The outer product of two vectors."""
    if as_tensor_operand("outer", input).ndim != 1 or as_tensor_operand("outer", vec2).ndim != 1:
        raise RuntimeError(f"outer: expected two vectors, got shapes {tuple(input.shape)} and {tuple(vec2.shape)}")
    return input.unsqueeze(1) * vec2
