"""Quantiles, which are read off the sorted values."""

from ...layout import normalize_dim
from ...tensor import Tensor
from ..define import op
from ..define.checks import as_float_operand, require
from ..index.indices import with_a_dimension
from ..pointwise.where import where

ROUNDINGS = {"lower": "floor", "higher": "ceil", "nearest": "round"}
INTERPOLATIONS = ("linear", "midpoint", *ROUNDINGS)


def _fractions(op: str, q: Tensor | float, lines: Tensor) -> Tensor:
    """Checked, in a dtype that can count the line."""
    dtype = "float64" if lines.dtype.name == "float64" or lines.size(-1) > 2**24 else "float32"
    if not isinstance(q, Tensor):
        if q is None:
            raise TypeError(f"{op}: q must be a number or a tensor, got None")
        if not 0 <= q <= 1:
            raise RuntimeError(f"{op}: q must be between 0 and 1, got {q}")
        return lines.new_full((), q, dtype=dtype)
    if as_float_operand(op, q).ndim > 1:
        raise RuntimeError(f"{op}: q must be a number or a vector, got shape {tuple(q.shape)}")
    valid = (q >= 0) & (q <= 1)
    require(valid, RuntimeError, f"{op}: q must be between 0 and 1", q.tolist)
    # A GPU goes on until its next wait, so a bad fraction must not become a bad index.
    return where(valid, q, 0).to(lines.device, dtype)


def _quantile(
    op: str, input: Tensor, q: Tensor | float, dim: int | None, keepdim: bool, interpolation: str, skip_nan: bool
) -> Tensor:
    if interpolation not in INTERPOLATIONS:
        raise RuntimeError(f"{op}: interpolation must be one of {INTERPOLATIONS}, got {interpolation!r}")
    if as_float_operand(op, input).numel() == 0:
        raise RuntimeError(f"{op}: a tensor of shape {tuple(input.shape)} has no elements")
    axis = None if dim is None else normalize_dim(op, dim, input.ndim)
    lines = input.reshape(-1) if axis is None else with_a_dimension(input).movedim(axis, -1)
    fractions, ordered, last = _fractions(op, q, lines), lines.sort().values, lines.size(-1) - 1
    nans = ordered.isnan().sum(-1, True)
    ranks = fractions.reshape(-1) * (last - nans).clamp_min(0)
    if not skip_nan:
        ranks = where(nans > 0, last, ranks)

    def at(ranks: Tensor) -> Tensor:
        return ordered.gather(-1, ranks.long())

    if interpolation in ("linear", "midpoint"):
        below, above = at(ranks.floor()), at(ranks.ceil())
        between = below.lerp(above, ranks.frac().to(input.dtype) if interpolation == "linear" else 0.5)
        # Next to an infinity the answer is that infinity, where `lerp` would give NaN.
        result = where(below.isinf() | above.isinf(), (below + above).detach(), between)
    else:
        result = at(getattr(ranks, ROUNDINGS[interpolation])())
    kept = tuple(1 if axis in (None, each) else size for each, size in enumerate(input.shape))
    return result.movedim(-1, 0).contiguous().view(fractions.shape + (kept if keepdim else lines.shape[:-1]))


@op(out=True, autocast="float32 on cpu")
def quantile(
    input: Tensor, q: Tensor | float, dim: int | None = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Tensor:
    """The value a fraction `q` of the way through the sorted elements. A vector `q` adds a first dimension."""
    return _quantile("quantile", input, q, dim, keepdim, interpolation, False)


@op(out=True, autocast="float32 on cpu")
def nanquantile(
    input: Tensor, q: Tensor | float, dim: int | None = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Tensor:
    """`quantile` of the elements that are not NaN."""
    return _quantile("nanquantile", input, q, dim, keepdim, interpolation, True)
