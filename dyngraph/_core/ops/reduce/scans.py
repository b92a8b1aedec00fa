"""Running products, extremes and log-sums, all by one parallel scan; and differences, which undo running sums."""

import math
import operator
from collections.abc import Callable

from ...dtypes import promote_types
from ...layout import normalize_dim
from ...signatures import DTypeLike, ValuesAndIndices
from ...tensor import Tensor
from ..define import op
from ..define.checks import as_inexact_operand, as_tensor_operand, in_double, is_inexact, widened
from ..define.kernels import call_kernel
from ..index.indices import with_a_dimension
from ..pointwise.operation import chain
from ..pointwise.where import where
from ..shape.cat import cat, stack
from ..shape.complex_views import view_as_complex, view_as_real
from ..sort.order import running_sums
from ..tape.function import with_gradient
from .prod import accumulating
from .slabs import in_slabs


def scan(combine: Callable[..., tuple[Tensor, ...]], *items: Tensor) -> tuple[Tensor, ...]:
    """Running results, along the first dimension, of an associative `combine(*earlier, *later)`.

    Neighbours are combined and the pairs are scanned: linear work in a logarithmic number of operations, and a graph
    through which gradients of any order flow.
    """
    count = len(items[0])
    if count < 2:
        return tuple(item.clone() for item in items)
    odd = scan(combine, *combine(*(item[:-1:2] for item in items), *(item[1::2] for item in items)))
    even = combine(*(done[: (count - 1) // 2] for done in odd), *(item[2::2] for item in items))
    results = tuple(item.new_empty(item.shape) for item in items)
    for result, item, at_odd, at_even in zip(results, items, odd, even, strict=True):
        result[0], result[1::2], result[2::2] = item[0], at_odd, at_even
    return results


def _along(op: str, input: Tensor, dim: int, run: Callable[[Tensor], Tensor]) -> Tensor:
    axis = normalize_dim(op, dim, as_tensor_operand(op, input).ndim)
    return run(with_a_dimension(input).transpose(0, axis)).transpose(0, axis).contiguous().reshape(input.shape)


@op(in_place=True, out=True, autocast="float32 on cuda", complex=True)
def cumsum(input: Tensor, dim: int | None = None, *, dtype: DTypeLike = None) -> Tensor:
    """The running sums along a dimension."""
    input = accumulating("cumsum", input, dtype)
    along = normalize_dim("cumsum", dim, input.ndim)
    if input.is_complex():
        return view_as_complex(cumsum(view_as_real(with_a_dimension(input)), along)).reshape(input.shape)
    sums = running_sums("cumsum", input, along)
    return with_gradient("cumsum", sums, input, lambda g: cumsum(g.flip(along), along).flip(along))


def _running_products(x: Tensor) -> Tensor:
    if not is_inexact(x):
        return scan(lambda a, b: (a * b,), x)[0]
    # After a zero, `chain` keeps a stretch that overflows from making a NaN. Only a factor that is not finite may.
    (products,) = scan(lambda a, b: (chain(a, b),), x.to(promote_types(x.dtype, "float64"), copy=True))
    return where(products.eq(0) & (x.isfinite().logical_not().cumsum(0) > 0), math.nan, products).to(x.dtype)


@op(in_place=True, out=True, autocast="float32 on cuda", complex=True)
def cumprod(input: Tensor, dim: int, *, dtype: DTypeLike = None) -> Tensor:
    """The running products along a dimension. Gradients involve no division, so they are exact at zeros."""
    return _along("cumprod", accumulating("cumprod", input, dtype), dim, _running_products)


def _running_extreme(op: str, input: Tensor, dim: int, largest: bool) -> ValuesAndIndices[Tensor]:
    def positions(x: Tensor) -> Tensor:
        lines = (widened(x) if x.is_floating_point() else x.long()).transpose(0, -1).contiguous()
        found = lines.new_empty(lines.shape, dtype="int64")
        call_kernel("running_extreme", found, lines, largest)
        return found.transpose(0, -1)

    if as_tensor_operand(op, input).is_complex():
        raise RuntimeError(f"{op}: complex numbers have no order, got {input.dtype.name}")
    indices = _along(op, input.detach(), dim, lambda x: in_slabs(positions, x, 0))
    return ValuesAndIndices(input.gather(dim, indices), indices)


@op(out=True)
def cummax(input: Tensor, dim: int) -> ValuesAndIndices[Tensor]:
    """The running maxima along a dimension, and where each was last seen."""
    return _running_extreme("cummax", input, dim, largest=True)


@op(out=True)
def cummin(input: Tensor, dim: int) -> ValuesAndIndices[Tensor]:
    """The running minima along a dimension, and where each was last seen."""
    return _running_extreme("cummin", input, dim, largest=False)


@op(out=True, complex=True)
def logcumsumexp(input: Tensor, dim: int) -> Tensor:
    """log(cumsum(exp(input))) without overflow. An element of -inf gets a zero gradient."""

    def add(a: Tensor, b: Tensor) -> tuple[Tensor]:
        return (a.logaddexp(b) if a.is_complex() else stack([a, b]).logsumexp(0),)

    def run(x: Tensor) -> Tensor:
        wide = where(x.eq(-math.inf), -math.inf, in_double(x))
        return scan(add, wide)[0].to(x.dtype)

    return _along("logcumsumexp", as_inexact_operand("logcumsumexp", input), dim, run)


@op(out=True, complex=True)
def diff(
    input: Tensor, n: int = 1, dim: int = -1, prepend: Tensor | None = None, append: Tensor | None = None
) -> Tensor:
    """Each element less the one before it along a dimension, `n` times over, after adding the two ends."""
    if as_tensor_operand("diff", input).ndim == 0 or operator.index(n) < 0:
        raise RuntimeError(f"diff: expected a dimension and n >= 0, got shape {tuple(input.shape)} and n={n}")
    axis = normalize_dim("diff", dim, input.ndim)
    if n == 0:
        return input.clone()
    result = cat([part for part in (prepend, input, append) if part is not None], axis)
    for count in range(result.size(axis) - 1, -1, -1)[:n]:
        later, earlier = result.narrow(axis, 1, count), result.narrow(axis, 0, count)
        result = later.ne(earlier) if result.dtype.name == "bool" else later - earlier
    return result
