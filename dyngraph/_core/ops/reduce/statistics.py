"""Reductions beyond sums and means: extremes, products, norms, variances."""

import builtins
import math
from collections.abc import Sequence
from typing import Any, overload

from ...layout import normalize_dim, normalize_dims
from ...signatures import Dims, DTypeLike, MinAndMax, ValuesAndIndices
from ...tensor import Tensor
from ...upcalls import UPWARD
from ..define import op
from ..define.checks import as_float_operand, as_tensor_operand, floated, widened
from ..pointwise.arithmetic import where
from ..pointwise.operation import OPERATIONS, chain
from ..sort.order import extreme_positions, running_sums
from ..tape.function import with_gradient
from .sum import reduce

# A float64 total of squares below this may have lost digits to underflow, and the power of two that brings it back.
_FAINT, _RESCUE = 1e-280, 2.0**600


def _frozen(op: str, input: Tensor, dim: Dims) -> Dims:
    """Checked dimensions that a gradient may read later, whatever becomes of the caller's list."""
    dims = normalize_dims(op, dim, as_tensor_operand(op, input).ndim)
    return None if dim is None else dims


def _dropped(op: str, kept: Tensor, dims: Dims, keepdim: bool) -> Tensor:
    # `x.amax(0, 1)` was meant to name two dimensions.
    if not isinstance(keepdim, bool):
        raise TypeError(f"{op}: keepdim must be True or False, got {keepdim!r}")
    return kept if keepdim else kept.squeeze(dims)


def _extreme(op: str, kind: str, input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    dims = _frozen(op, input, dim)

    def gradient(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
        ties = x.eq(y) | x.isnan()
        return where(ties, g / ties.sum(dims, True), 0)

    return _dropped(op, with_gradient(op, reduce(op, kind, input, dims, True), input, gradient), dims, keepdim)


@op(out=True)
def amax(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The maximum over some dimensions, or all. Ties share the gradient."""
    return _extreme("amax", "maximum", input, dim, keepdim)


@op(out=True)
def amin(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The minimum over some dimensions, or all. Ties share the gradient."""
    return _extreme("amin", "minimum", input, dim, keepdim)


@op(out=True)
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> MinAndMax[Tensor]:
    """`amin` and `amax`."""
    return MinAndMax(*(_extreme("aminmax", kind, input, dim, keepdim) for kind in ("minimum", "maximum")))


def _position(op: str, input: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    if dim is None:
        flat = extreme_positions(op, as_tensor_operand(op, input).detach().reshape(-1), 0, op == "argmax")
        return flat.reshape((1,) * input.ndim if keepdim else ())
    return _dropped(op, extreme_positions(op, input, dim, op == "argmax"), dim, keepdim)


@op(out=True)
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Where the first maximum lies along a dimension, or in the flattened tensor."""
    return _position("argmax", input, dim, keepdim)


@op(out=True)
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Where the first minimum lies along a dimension, or in the flattened tensor."""
    return _position("argmin", input, dim, keepdim)


def _max_or_min(
    op: str, kind: str, input: Tensor, dim: Tensor | int | None, keepdim: bool, other: Tensor | None
) -> Any:
    if other is not None:
        if dim is not None:
            raise TypeError(f"{op}: give either dim={dim} or other")
        dim = as_tensor_operand(op, other)
    if isinstance(dim, Tensor):
        return OPERATIONS[kind].run(input, dim)
    if dim is None:
        return _extreme(op, kind, input, None, keepdim)
    positions = extreme_positions(op, input, dim, op == "max")
    return ValuesAndIndices(
        _dropped(op, input.gather(dim, positions), dim, keepdim), _dropped(op, positions, dim, keepdim)
    )


@overload
def max(input: Tensor, dim: Tensor | None = None, keepdim: bool = False, *, other: Tensor | None = None) -> Tensor: ...
@overload
def max(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices[Tensor]: ...
@op(out=True)
def max(
    input: Tensor,
    dim: Tensor | int | None = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
) -> Any:
    """The maximum of all elements; (values, indices) along a dimension; or, given a tensor, `maximum`."""
    return _max_or_min("max", "maximum", input, dim, keepdim, other)


@overload
def min(input: Tensor, dim: Tensor | None = None, keepdim: bool = False, *, other: Tensor | None = None) -> Tensor: ...
@overload
def min(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices[Tensor]: ...
@op(out=True)
def min(
    input: Tensor,
    dim: Tensor | int | None = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
) -> Any:
    """The minimum of all elements; (values, indices) along a dimension; or, given a tensor, `minimum`."""
    return _max_or_min("min", "minimum", input, dim, keepdim, other)


def _truth(op: str, kind: str, input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    truths = as_tensor_operand(op, input).bool()
    if isinstance(dim, Sequence) and not dim:
        result = truths.clone()
    else:
        result = _dropped(op, reduce(op, kind, truths, dim, True), dim, keepdim)
    # As in PyTorch, where uint8 once was the type of masks.
    return result.byte() if input.dtype.name == "uint8" else result


@op(out=True)
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether any element is not zero, over some dimensions or all."""
    return _truth("any", "sum", input, dim, keepdim)


@op(out=True)
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether no element is zero, over some dimensions or all."""
    return _truth("all", "product", input, dim, keepdim)


def accumulating(op: str, input: Tensor, dtype: DTypeLike) -> Tensor:
    """The input in the dtype of a sum or product: the given one, or else int64 for integers and bools."""
    if dtype is None and not as_tensor_operand(op, input).is_floating_point():
        dtype = "int64"
    return as_tensor_operand(op, input).to(dtype=dtype)


def others_products(x: Tensor) -> Tensor:
    """For each element, the product of the others in the last dimension, by a tree of products and no division."""
    count = x.size(-1)
    if count <= 1:
        return x.new_ones(x.shape)
    pairs = x.new_ones(*x.shape[:-1], count + count % 2)
    pairs[..., :count] = x
    pairs = pairs.unflatten(-1, (pairs.size(-1) // 2, 2))
    outside = others_products(pairs[..., 0] * pairs[..., 1])
    return (outside.unsqueeze(-1) * pairs[..., ::-1]).flatten(-2)[..., :count]


@op(out=True, autocast="float32")
def prod(
    input: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike = None,
) -> Tensor:
    """The product along a dimension, or of all elements."""
    input = accumulating("prod", input, dtype)
    along = None if dim is None else normalize_dim("prod", dim, input.ndim)

    def gradient(g: Tensor, x: Tensor) -> Tensor:
        if along is None or x.ndim == 0:
            return chain(g, others_products(x.reshape(-1)).reshape(x.shape))
        return chain(g, others_products(x.transpose(along, -1)).transpose(along, -1))

    product = reduce("prod", "product", input, along, True)
    return _dropped("prod", with_gradient("prod", product, input, gradient), along, keepdim)


@op(in_place=True, out=True, autocast="float32 on cuda")
def cumsum(input: Tensor, dim: int | None = None, *, dtype: DTypeLike = None) -> Tensor:
    """The running sums along a dimension."""
    input = accumulating("cumsum", input, dtype)
    along = normalize_dim("cumsum", dim, input.ndim)
    sums = running_sums("cumsum", input, along)
    return with_gradient("cumsum", sums, input, lambda g: cumsum(g.flip(along), along).flip(along))


def _squares(op: str, input: Tensor, dims: Dims, divisor: float, root: bool) -> Tensor:
    """The divided sum of squares or its root, unrecorded. It overflows or vanishes only if the true value does."""
    # The squares are added in float64, which has room for those of any other dtype.
    rough = reduce(op, "sum_of_squares", input, dims, True, None, divisor, root)
    if input.element_size() < 8 or divisor == 0:
        return rough
    faint = math.sqrt(_FAINT) if root else _FAINT
    if not input.is_cuda and rough.clamp(faint, 1e308).eq(rough).all():
        return rough
    scale = where(rough.isinf(), 1 / _RESCUE, where(rough < faint, _RESCUE, rough.new_ones(())))
    scaled = reduce(op, "sum_of_squares", input.detach() * scale, dims, True, None, divisor, root)
    return scaled / scale if root else scaled / scale / scale


def _root_of_squares(op: str, input: Tensor, dims: Dims, divisor: float) -> Tensor:
    """At zero the gradient is 0."""

    def gradient(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return chain(where(y.eq(0), 0, g / divisor), x / where(y.eq(0), 1, y))

    return with_gradient(op, _squares(op, input, dims, divisor, True), input, gradient)


@op(out=True, autocast="float32 on cuda")
def norm(
    input: Tensor, p: float | str | None = "fro", dim: Dims = None, keepdim: bool = False, dtype: DTypeLike = None
) -> Tensor:
    """The vector p-norm over some dimensions, or all; with "nuc", the sum of the singular values over two."""
    dims = _frozen("norm", input, dim)
    input = as_float_operand("norm", input.to(dtype=dtype))
    if p is None or p in ("fro", 2):
        return _dropped("norm", _root_of_squares("norm", input, dims, 1), dims, keepdim)
    if isinstance(p, str):
        if p != "nuc":
            raise RuntimeError(f"norm: p must be a number, 'fro' or 'nuc', got {p!r}")
        nuclear: Tensor = UPWARD.nuclear_norm(input, range(input.ndim) if dims is None else dims, keepdim)
        return nuclear
    if p == 0:
        return input.ne(0).sum(dims, keepdim).to(input.dtype)
    if p == 1:
        total = reduce("norm", "sum_of_magnitudes", input, dims, True)
        return _dropped("norm", with_gradient("norm", total, input, lambda g, x: chain(x.sign(), g)), dims, keepdim)
    if input.numel() == 0:
        if p < 0 and not builtins.all(map(input.size, normalize_dims("norm", dims, input.ndim))):
            raise RuntimeError(f"norm: p={p} needs elements, and shape {tuple(input.shape)} has none at dim={dims}")
        return input.sum(dims, keepdim)
    sizes = widened(input).abs()
    peak = _extreme("norm", "maximum" if p > 0 else "minimum", sizes, dims, True)
    if math.isinf(p):
        return _dropped("norm", peak, dims, keepdim).to(input.dtype)
    # Scaled by the dominant element, the powers cannot overflow.
    scale = where(peak.isfinite() & (peak > 0), peak.detach(), 1)
    total = (sizes / scale).pow(p).sum(dims, True)
    return _dropped("norm", where(peak.eq(0), 0, total.pow(1 / p) * scale), dims, keepdim).to(input.dtype)


def _centred(op: str, input: Tensor, dim: Dims, unbiased: bool | None, correction: float | None) -> tuple[Any, ...]:
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    if unbiased is not None and correction is not None:
        raise TypeError(f"{op}: give either unbiased={unbiased} or correction={correction}")
    if correction is None:
        correction = 1 if unbiased is None or unbiased else 0
    dims = _frozen(op, as_float_operand(op, input), dim)
    count = math.prod(input.size(axis) for axis in normalize_dims(op, dims, input.ndim))
    wide = widened(input)
    # Halved, since a distance from the mean can be twice the largest float. A quarter of the divisor makes up for it.
    centred = (wide.mean(dims, True) * -0.5).add(wide, alpha=0.5)
    # The mean was rounded, which matters when the spread is of that size: a constant must give exactly zero.
    return centred - centred.detach().mean(dims, True), dims, builtins.max(count - correction, 0) / 4


@op(out=True)
def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The variance over some dimensions, or all. The divisor is their size less `correction`, which is 1 by default."""
    centred, dims, divisor = _centred("var", input, dim, unbiased, correction)
    spread = _squares("var", centred, dims, divisor, False)
    spread = with_gradient("var", spread, centred, lambda g, x: chain(g * 2 / divisor, x))
    return _dropped("var", spread, dims, keepdim).to(input.dtype)


@op(out=True)
def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The square root of `var`."""
    centred, dims, divisor = _centred("std", input, dim, unbiased, correction)
    return _dropped("std", _root_of_squares("std", centred, dims, divisor), dims, keepdim).to(input.dtype)


@op(out=True, autocast="float32 on cuda")
def logsumexp(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """log(sum(exp(input))) over some dimensions, without overflow. A row of -inf gives -inf and a zero gradient."""
    dims = _frozen("logsumexp", input, dim)
    input = floated("logsumexp", input)
    values = widened(input.detach())
    peak = amax(values, dims, True) if input.numel() else values.new_zeros(())
    peak = where(peak.isinf(), 0, peak)
    result = ((values - peak).exp().sum(dims, True).log() + peak).to(input.dtype)

    def gradient(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
        # Beside a large mask such as -1e9 the logarithm is rounded away in y, so the shares are normalised again.
        shares = (widened(x) - where(y.eq(-math.inf), 0, y.detach())).exp()
        total = shares.sum(dims, True)
        return chain(g / where(total > 0, total, 1), shares)

    return _dropped("logsumexp", with_gradient("logsumexp", result, input, gradient), dims, keepdim)
