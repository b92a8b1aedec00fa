"""Products with a term added."""

from libc.stdint cimport int64_t

from ...dtypes cimport BOOL, is_complex, is_inexact
from ...layout cimport broadcasts_to
from ...tensor cimport Scope, Tensor, as_operand, needs_grad, protect

from .. import define
from ..define import checks
from .matmul import linear


cdef inline int rank(Tensor tensor) noexcept:
    return tensor.view.layout.shape.ndim


cdef inline int64_t size(Tensor tensor, int dim) noexcept:
    return tensor.view.layout.shape.sizes[dim]


cdef int check_terms(str op, object input, object a, object b) except -1:
    if not as_operand(op, input).view.dtype == as_operand(op, a).view.dtype == as_operand(op, b).view.dtype:
        checks.check_same_dtype(op, input, a, b)
    return 0


cdef Tensor added(str op, int a_rank, int b_rank, object given, object left, object right, object beta, object alpha):
    cdef Scope scope
    protect(&scope, given, left, right)
    check_terms(op, given, left, right)
    cdef Tensor input = given, a = left, b = right
    if (
        rank(a) != a_rank or rank(b) != b_rank or size(a, a_rank - 1) != size(b, a_rank - 2)
        or (a_rank == 3 and size(a, 0) != size(b, 0))
    ):
        shapes = f"{tuple(a.shape)} and {tuple(b.shape)}"
        raise RuntimeError(f"{op}: expected a {a_rank}-d and a {b_rank}-d factor that fit, got shapes {shapes}")
    if type(beta) is not int or type(alpha) is not int:
        if not is_inexact(input.view.dtype) and (checks.is_floating(beta) or checks.is_floating(alpha)):
            raise RuntimeError(f"{op}: integer operands need integer factors, got beta={beta!r} and alpha={alpha!r}")
        if not is_complex(input.view.dtype) and checks.is_complex(beta):
            raise RuntimeError(f"{op}: real operands need a real beta, got the complex number {beta}")
    if b_rank == 2 and rank(input) == 1 and size(input, 0) == size(b, 1) and is_one(beta) and is_one(alpha):
        return linear(a, b.t(), input)
    cdef Tensor product = a @ b
    if not broadcasts_to(&input.view.layout.shape, &product.view.layout.shape):
        raise RuntimeError(f"{op}: an input of shape {tuple(input.shape)} does not fit {tuple(product.shape)}")
    if beta == 0:
        # The input is not read, so it may be uninitialised.
        if not needs_grad(input) and input.view.backend == product.view.backend:
            return product if is_one(alpha) else product * alpha
        input = input.masked_fill(input.new_ones((), dtype="bool"), 0)
    elif beta != 1:
        input = input * beta
    if is_one(alpha):
        return input + product
    return input.add(product, alpha=alpha) if is_inexact(input.view.dtype) else input + product * alpha


cdef inline bint is_one(object factor) except -1:
    return (type(factor) is int or type(factor) is float) and factor == 1


@define.op(in_place=True, out=True, autocast="low", complex=True)
def addmm(input, mat1, mat2, *, beta=1, alpha=1):
    """beta * input + alpha * mm(mat1, mat2)."""
    return added("addmm", 2, 2, input, mat1, mat2, beta, alpha)


@define.op(in_place=True, out=True, autocast="low on cuda", complex=True)
def addmv(input, mat, vec, *, beta=1, alpha=1):
    """beta * input + alpha * mv(mat, vec)."""
    return added("addmv", 2, 1, input, mat, vec, beta, alpha)


@define.op(in_place=True, out=True, autocast="low", complex=True)
def baddbmm(input, batch1, batch2, *, beta=1, alpha=1):
    """beta * input + alpha * bmm(batch1, batch2)."""
    return added("baddbmm", 3, 3, input, batch1, batch2, beta, alpha)


@define.op(in_place=True, out=True, autocast="low on cuda", complex=True)
def addr(input, vec1, vec2, *, beta=1, alpha=1):
    """beta * input + alpha * outer(vec1, vec2)."""
    check_terms("addr", input, vec1, vec2)
    if rank(vec1) != 1 or rank(vec2) != 1:
        raise RuntimeError(f"addr: expected two vectors, got shapes {tuple(vec1.shape)} and {tuple(vec2.shape)}")
    if (<Tensor>input).view.dtype == BOOL:
        return added("addr", 2, 2, input.int(), vec1.int()[:, None], vec2.int()[None], beta != 0, alpha != 0).bool()
    return added("addr", 2, 2, input, vec1.unsqueeze(1), vec2.unsqueeze(0), beta, alpha)


@define.op(in_place=True, out=True, autocast="low", complex=True)
def addbmm(input, batch1, batch2, *, beta=1, alpha=1):
    """beta * input + alpha * bmm(batch1, batch2).sum(0)."""
    check_terms("addbmm", input, batch1, batch2)
    if rank(batch1) != 3 or rank(batch2) != 3 or batch1.shape[::2] != batch2.shape[:2]:
        raise RuntimeError(f"addbmm: shapes {tuple(batch1.shape)} and {tuple(batch2.shape)} are no batches that fit")
    return added("addbmm", 2, 2, input, batch1.transpose(0, 1).flatten(1), batch2.flatten(0, 1), beta, alpha)
