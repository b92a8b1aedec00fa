"""Matrix products. Two kernels serve them and their gradients, each the other's adjoint, in any order."""

import math
from collections.abc import Callable
from typing import Any

from .._core import (
    NAMESPACES,
    Tensor,
    as_tensor_operand,
    broadcast_shapes,
    call_kernel,
    cast_by_rule,
    check_same_dtype,
    is_recording,
    is_tracked,
    linear,
    op,
    record_function,
    stack,
    widened,
)
from .pattern import Pattern, in_order, linear_keys
from .shapes import spread
from .tensor import SparseTensor, added_up, as_sparse, implements, merged, plain, unsupported

_Rule = Callable[[Tensor, Tensor], Tensor]


def _bilinear(name: str, result: Tensor, a: Tensor, b: Tensor, for_a: _Rule, for_b: _Rule) -> Tensor:
    """Record that the result came from `a` and `b`. Each one's rule gets the gradient and the other one."""
    wants_a, wants_b = is_tracked(a), is_tracked(b)

    def backward(gradients: list[Any], saved: list[Any]) -> tuple[Tensor | None, Tensor | None]:
        return for_a(gradients[0], saved[1]) if wants_a else None, for_b(gradients[0], saved[0]) if wants_b else None

    if (wants_a or wants_b) and is_recording():
        record_function(name, (a, b), [result], [], [a if wants_b else None, b if wants_a else None], backward)
    return result


def _times(pattern: Pattern, values: Tensor, x: Tensor, dim: int = 0) -> Tensor:
    """matrix @ x, or with `dim` 1 the transpose's product."""
    order, starts, others = pattern.compressed(dim)
    factor = plain(x)
    result = factor.new_empty(pattern.sizes[dim], factor.size(1))
    call_kernel("sparse_multiply", result, starts, others, in_order(plain(values), order), factor)
    return _bilinear(
        "sparse.mm", result, values, x,
        lambda g, x: _sampled(pattern, x, g) if dim else _sampled(pattern, g, x),
        lambda g, values: _times(pattern, values, g, 1 - dim),
    )  # fmt: skip


def _sampled(pattern: Pattern, a: Tensor, b: Tensor) -> Tensor:
    """a @ b.T, at the entries of the pattern only."""
    left = plain(a)
    result = left.new_empty(pattern.count)
    call_kernel("sampled_multiply", result, pattern.indices, left, plain(b))
    return _bilinear(
        "sparse.sampled_mm", result, a, b, lambda g, b: _times(pattern, g, b), lambda g, a: _times(pattern, g, a, 1)
    )


def _by_kernel(op: str, kernel: Callable[[Pattern, Tensor, Tensor], Tensor], pattern: Pattern, *pair: Tensor) -> Tensor:
    """The kernels compute in float32, float64 and int64."""
    a, b = (cast_by_rule("low", each) for each in pair)
    check_same_dtype(op, a, b)
    if a.dtype.name == "bool":
        raise RuntimeError(f"{op}: not defined for bool tensors")
    if a.is_complex():
        real, imag, join = map(NAMESPACES["dyngraph"].__getitem__, ("real", "imag", "complex"))
        (p, q), (r, s) = ([kernel(pattern, x, y) for y in (real(b), imag(b))] for x in (real(a), imag(a)))
        return join(p - s, q + r)  # type: ignore[no-any-return]
    return kernel(pattern, *(widened(each) if each.is_floating_point() else each.long() for each in (a, b))).to(a.dtype)


def _matrix(op: str, x: SparseTensor) -> SparseTensor:
    if x.stored.ndim > 1:
        raise unsupported(f"{op}: a sparse operand cannot have dense dimensions, got {x.stored.ndim - 1}")
    return x


def _sparse_by_sparse(op: str, a: SparseTensor, b: SparseTensor) -> Tensor:
    """Memory follows the number of products of two entries."""
    check_same_dtype(op, a.stored, b.stored)
    order, starts, columns = b.pattern.compressed(0)
    rows, inner = a.pattern.indices
    left, right = spread(starts[inner], starts.diff()[inner])
    pattern, places = Pattern(stack([rows[left], columns[right]]), (a.shape[0], b.shape[1])).merged()
    terms = widened(a.stored)[left] * in_order(widened(b.stored), order)[right]
    return a.like((terms if places is None else added_up(terms, places, pattern.count)).to(a.dtype), pattern)


def _batches_by_dense(op: str, a: SparseTensor, b: Tensor) -> Tensor:
    """The matrices of a batch are the blocks of one diagonal."""
    *batch, rows, inner = a.shape
    if broadcast_shapes(batch, b.shape[:-2]) != tuple(batch):
        raise unsupported(f"{op}: a sparse batch of shape {tuple(a.shape)} cannot broadcast to {tuple(b.shape)}")
    indices, count = a.pattern.indices, math.prod(batch)
    block = linear_keys(indices[:-2], batch)
    pattern = Pattern(stack([block * rows + indices[-2], block * inner + indices[-1]]), (count * rows, count * inner))
    factor = b.expand(*batch, *b.shape[-2:]).reshape(count * inner, b.size(-1))
    return _by_kernel(op, _times, pattern, a.stored, factor).view(*batch, rows, b.size(-1))


def _product(op: str, a: Tensor, b: Tensor, ranks: tuple[int, int] | None = None) -> Tensor:
    """`matmul`, for operands that have `ranks` if that is given."""
    shapes = left, right = [tuple(as_tensor_operand(op, each).shape) for each in (a, b)]
    if not (left and right) or left[-1] != right[-min(len(right), 2)] or ranks not in (None, tuple(map(len, shapes))):
        raise RuntimeError(f"{op}: cannot multiply shapes {left} and {right}")
    if isinstance(a, SparseTensor) and isinstance(b, SparseTensor):
        if len(left) != 2 or len(right) != 2:
            raise unsupported(f"{op}: two sparse operands must be matrices, got shapes {left} and {right}")
        return _sparse_by_sparse(op, _matrix(op, a), _matrix(op, b))
    if isinstance(b, SparseTensor):
        # (a b)' = b' a'
        result = _product(op, b.mT if len(right) > 1 else b, a.mT if len(left) > 1 else a)
        return result.mT.contiguous() if min(len(left), len(right)) > 1 else result
    if not isinstance(a, SparseTensor):
        return a @ b
    if len(right) == 1:
        return _product(op, a, b.unsqueeze(1)).squeeze(-1)
    if len(left) == 1:
        return _product(op, a.unsqueeze(0), b).squeeze(-2)
    if len(left) > 2:
        return _batches_by_dense(op, _matrix(op, a), b)
    if len(right) == 2:
        return _by_kernel(op, _times, _matrix(op, a).pattern, a.stored, b)
    columns = _product(op, a, b.movedim(-2, 0).flatten(1))
    return columns.view(left[0], *right[:-2], right[-1]).movedim(0, -2).contiguous()


def _extreme_terms(op: str, a: SparseTensor, b: Tensor, reduce: str) -> Tensor:
    if a.ndim != 2 or as_tensor_operand(op, b).ndim != 2 or a.shape[1] != len(b):
        raise RuntimeError(f"{op}: cannot multiply shapes {tuple(a.shape)} and {tuple(b.shape)}")
    pattern, values = merged(a)
    check_same_dtype(op, values, b)
    rows, columns = pattern.indices
    terms = values.unsqueeze(1) * b[columns]
    places = rows.unsqueeze(1).expand_as(terms)
    return terms.new_zeros(a.shape[0], b.size(1)).scatter_reduce(0, places, terms, reduce, include_self=False)


def _plus(op: str, input: Tensor, product: Tensor, beta: float, alpha: float) -> Tensor:
    """beta * input + alpha * product. With a beta of zero, the input's NaNs do not count."""
    if broadcast_shapes(as_tensor_operand(op, input).shape, product.shape) != product.shape:
        raise RuntimeError(f"{op}: shape {tuple(input.shape)} does not fit a product of shape {tuple(product.shape)}")
    product = product if alpha == 1 else product * alpha
    if isinstance(product, SparseTensor) and not isinstance(input, SparseTensor):
        input = input.expand(product.shape)
        return (input * beta if beta else input.new_zeros(input.shape)) + product
    return product.add(input, alpha=beta) if beta else product


implements(Tensor.matmul)(lambda input, other: _product("matmul", input, other))
implements(Tensor.mm, NAMESPACES["dyngraph"]["spmm"])(lambda input, mat2: _product("mm", input, mat2, (2, 2)))
implements(Tensor.mv)(lambda input, vec: _product("mv", input, vec, (2, 1)))


@implements(Tensor.bmm)
def _bmm(input: Tensor, mat2: Tensor) -> Tensor:
    if input.shape[:1] != mat2.shape[:1]:
        raise RuntimeError(f"bmm: cannot multiply shapes {tuple(input.shape)} and {tuple(mat2.shape)}")
    return _product("bmm", input, mat2, (3, 3))


@implements(Tensor.addmv)
def _addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    return _plus("addmv", input, _product("addmv", mat, vec, (2, 1)), beta, alpha)


@implements(Tensor.addmm)
def _addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    return _plus("addmm", input, _product("addmm", mat1, mat2, (2, 2)), beta, alpha)


@implements(linear)
def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if isinstance(input, SparseTensor) or input.ndim < 3:
        product = _product("linear", input, weight.t())
    else:
        product = _product("linear", input.flatten(0, -2), weight.t()).unflatten(0, input.shape[:-1])
    return product if bias is None else _plus("linear", cast_by_rule("low", bias), product, 1, 1)


@op(at="sparse", complex=True)
def mm(mat1: Tensor, mat2: Tensor, reduce: str = "sum") -> Tensor:
    """The product of two matrices, either of them sparse. The terms of a row's entries may be reduced otherwise.

    `reduce` is "sum", "mean", "amax" or "amin". A row without entries gives zeros.
    """
    if reduce in ("amax", "amin", "max", "min"):
        return _extreme_terms("sparse.mm", _matrix("sparse.mm", as_sparse("sparse.mm", mat1)), mat2, f"a{reduce[-3:]}")
    if reduce not in ("sum", "mean"):
        raise RuntimeError(f"sparse.mm: reduce must be 'sum', 'mean', 'amax' or 'amin', got {reduce!r}")
    product = _product("sparse.mm", mat1, mat2, (2, 2))
    if reduce == "sum":
        return product
    return product / as_sparse("sparse.mm", mat1).pattern.merged()[0].compressed(0).starts.diff().clamp(min=1)[:, None]


@op(at="sparse", complex=True)
def addmm(mat: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * mat + alpha * mat1 @ mat2."""
    return _addmm(mat, mat1, mat2, beta=beta, alpha=alpha)


@op(at="sparse", complex=True)
def sampled_addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * input + alpha * mat1 @ mat2 for dense matrices, computed only where the sparse `input` has entries."""
    name = "sparse.sampled_addmm"
    x = _matrix(name, as_sparse(name, input))
    left, right = (tuple(as_tensor_operand(name, each).shape) for each in (mat1, mat2))
    if len(left) != 2 or len(right) != 2 or left[1] != right[0] or x.shape != (left[0], right[1]):
        raise RuntimeError(f"{name}: the product of shapes {left} and {right} does not have shape {tuple(x.shape)}")
    pattern, values = merged(x)
    return x.like(_plus(name, values, _by_kernel(name, _sampled, pattern, mat1, mat2.t()), beta, alpha), pattern)
