"""Products that are composed of `matmul` and pointwise operations."""

import math
import operator
from collections.abc import Sequence
from typing import Any

from ...layout import broadcast_shapes, normalize_dim
from ...tensor import Tensor
from ..define import op
from ..define.checks import as_tensor_operand, check_same_dtype, is_complex, is_floating, is_inexact


def _contracted(op: str, a: Tensor, b: Tensor, a_dims: Sequence[int], b_dims: Sequence[int]) -> Tensor:
    check_same_dtype(op, a, b)
    a_dims, b_dims = ([normalize_dim(op, dim, each.ndim) for dim in dims] for each, dims in ((a, a_dims), (b, b_dims)))
    distinct = len(set(a_dims)) == len(a_dims) == len(b_dims) == len(set(b_dims))
    for a_dim, b_dim in zip(a_dims, b_dims, strict=False):
        # A size of 1 broadcasts, which comes to summing the other side.
        if op == "tensordot" and 1 in (a.size(a_dim), b.size(b_dim)):
            a, b = a.sum(a_dim, True, dtype=a.dtype), b.sum(b_dim, True, dtype=b.dtype)
    inner = [a.size(dim) for dim in a_dims]
    if not distinct or inner != [b.size(dim) for dim in b_dims]:
        raise RuntimeError(
            f"{op}: dimensions {a_dims} of shape {tuple(a.shape)} do not pair with {b_dims} of {tuple(b.shape)}"
        )
    a = a.permute([dim for dim in range(a.ndim) if dim not in a_dims] + a_dims)
    b = b.permute(b_dims + [dim for dim in range(b.ndim) if dim not in b_dims])
    rows, columns = a.shape[: a.ndim - len(inner)], b.shape[len(inner) :]
    product = a.reshape(math.prod(rows), math.prod(inner)) @ b.reshape(math.prod(inner), math.prod(columns))
    return product.reshape((*rows, *columns))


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


@op(out=True, complex=True)
def kron(input: Tensor, other: Tensor) -> Tensor:
    """The Kronecker product: a block `element * other` in the place of each element."""
    ndim = max(as_tensor_operand("kron", each).ndim for each in (input, other))
    blocks, within = ((1,) * (ndim - each.ndim) + each.shape for each in (input, other))
    # The two shapes interleave. Dimensions that both have with size 1 are left out, or the rank would double.
    pairs = [pair for m, n in zip(blocks, within, strict=True) for pair in ((m, 1), (1, n)) if pair != (1, 1)]
    a, b = input.reshape([m for m, _ in pairs]), other.reshape([n for _, n in pairs])
    return (a * b).reshape(list(map(operator.mul, blocks, within)))


def _added(op: str, ranks: tuple[int, int], input: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    check_same_dtype(op, input, a, b)
    if (a.ndim, b.ndim) != ranks or a.size(-1) != b.size(a.ndim - 2) or a.shape[:-2] != b.shape[:-2]:
        shapes = f"{tuple(a.shape)} and {tuple(b.shape)}"
        raise RuntimeError(f"{op}: expected a {ranks[0]}-d and a {ranks[1]}-d factor that fit, got shapes {shapes}")
    if not is_inexact(input) and (is_floating(beta) or is_floating(alpha)):
        raise RuntimeError(f"{op}: integer operands need integer factors, got beta={beta!r} and alpha={alpha!r}")
    if is_complex(beta) and not input.is_complex():
        raise RuntimeError(f"{op}: real operands need a real beta, got the complex number {beta}")
    product = a @ b
    if input.shape != product.shape and broadcast_shapes(input.shape, product.shape) != product.shape:
        raise RuntimeError(f"{op}: an input of shape {tuple(input.shape)} does not fit {tuple(product.shape)}")
    if beta == 0:
        # The input is not read, so it may be uninitialised.
        input = input.masked_fill(input.new_ones((), dtype="bool"), 0)
    elif beta != 1:
        input = input * beta
    return input.add(product, alpha=alpha)


@op(in_place=True, out=True, autocast="low", complex=True)
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * input + alpha * mm(mat1, mat2)."""
    return _added("addmm", (2, 2), input, mat1, mat2, beta, alpha)


@op(in_place=True, out=True, autocast="low on cuda", complex=True)
def addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * input + alpha * mv(mat, vec)."""
    return _added("addmv", (2, 1), input, mat, vec, beta, alpha)


@op(in_place=True, out=True, autocast="low", complex=True)
def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * input + alpha * bmm(batch1, batch2)."""
    return _added("baddbmm", (3, 3), input, batch1, batch2, beta, alpha)


@op(in_place=True, out=True, autocast="low on cuda", complex=True)
def addr(input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * input + alpha * outer(vec1, vec2)."""
    check_same_dtype("addr", input, vec1, vec2)
    if vec1.ndim != 1 or vec2.ndim != 1:
        raise RuntimeError(f"addr: expected two vectors, got shapes {tuple(vec1.shape)} and {tuple(vec2.shape)}")
    return _added("addr", (2, 2), input, vec1.unsqueeze(1), vec2.unsqueeze(0), beta, alpha)


@op(in_place=True, out=True, autocast="low", complex=True)
def addbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * input + alpha * bmm(batch1, batch2).sum(0)."""
    check_same_dtype("addbmm", input, batch1, batch2)
    if (batch1.ndim, batch2.ndim) != (3, 3) or batch1.shape[::2] != batch2.shape[:2]:
        raise RuntimeError(f"addbmm: shapes {tuple(batch1.shape)} and {tuple(batch2.shape)} are no batches that fit")
    return _added("addbmm", (2, 2), input, batch1.transpose(0, 1).flatten(1), batch2.flatten(0, 1), beta, alpha)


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
