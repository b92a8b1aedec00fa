"""Vector norms, which overflow only if their true value does."""

import math

from ...layout import normalize_dims
from ...signatures import Dims, DTypeLike
from ...tensor import Tensor
from ...upcalls import UPWARD
from ..define import op
from ..define.checks import as_inexact_operand, surely_all, widened
from ..pointwise.operation import chain
from ..pointwise.where import where
from ..tape.function import with_gradient
from .dims import checked_dims, drop_reduced, over_parts
from .extremes import reduce_extreme
from .sum import reduce_unrecorded

# A float64 total of squares below this may have lost digits to underflow, and the power of two that brings it back.
_FAINT, _RESCUE = 1e-280, 2.0**600


def sum_of_squares(op: str, input: Tensor, dims: Dims, divisor: float, root: bool) -> Tensor:
    """The divided sum of squares or its root, unrecorded. It overflows or vanishes only if the true value does."""
    # The squares are added in float64, which has room for those of any other dtype.
    rough = reduce_unrecorded(op, "sum_of_squares", input, dims, True, None, divisor, root)
    if input.element_size() < 8 or divisor == 0:
        return rough
    faint = math.sqrt(_FAINT) if root else _FAINT
    if not input.is_cuda and surely_all(rough.clamp(faint, 1e308).eq(rough)):
        return rough
    scale = where(rough.isinf(), 1 / _RESCUE, where(rough < faint, _RESCUE, rough.new_ones(())))
    scaled = reduce_unrecorded(op, "sum_of_squares", input.detach() * scale, dims, True, None, divisor, root)
    return scaled / scale if root else scaled / scale / scale


def root_of_squares(op: str, input: Tensor, dims: Dims, divisor: float) -> Tensor:
    """At zero the gradient is 0."""
    if input.is_complex():
        return root_of_squares(op, *over_parts(input, dims), divisor).squeeze(-1)

    def gradient(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return chain(where(y.eq(0), 0, g / divisor), x / where(y.eq(0), 1, y))

    return with_gradient(op, sum_of_squares(op, input, dims, divisor, True), input, gradient)


@op(out=True, autocast="float32 on cuda", complex=True)
def norm(
    input: Tensor, p: float | str | None = "fro", dim: Dims = None, keepdim: bool = False, dtype: DTypeLike = None
) -> Tensor:
    """The vector p-norm over some dimensions, or all; with "nuc", the sum of the singular values over two."""
    dims = checked_dims("norm", input, dim)
    input = as_inexact_operand("norm", input.to(dtype=dtype))
    if p is None or p in ("fro", 2):
        return drop_reduced("norm", root_of_squares("norm", input, dims, 1), dims, keepdim)
    if isinstance(p, str):
        if p != "nuc":
            raise RuntimeError(f"norm: p must be a number, 'fro' or 'nuc', got {p!r}")
        nuclear: Tensor = UPWARD.nuclear_norm(input, range(input.ndim) if dims is None else dims, keepdim)
        return nuclear
    input = input.abs() if input.is_complex() else input
    if p == 0:
        return input.ne(0).sum(dims, keepdim).to(input.dtype)
    if p == 1:
        total = reduce_unrecorded("norm", "sum_of_magnitudes", input, dims, True)
        return drop_reduced("norm", with_gradient("norm", total, input, lambda g, x: chain(x.sign(), g)), dims, keepdim)
    if input.numel() == 0:
        if p < 0 and not all(map(input.size, normalize_dims("norm", dims, input.ndim))):
            raise RuntimeError(f"norm: p={p} needs elements, and shape {tuple(input.shape)} has none at dim={dims}")
        return input.sum(dims, keepdim)
    sizes = widened(input).abs()
    peak = reduce_extreme("norm", "maximum" if p > 0 else "minimum", sizes, dims, True)
    if math.isinf(p):
        return drop_reduced("norm", peak, dims, keepdim).to(input.dtype)
    # Scaled by the dominant element, the powers cannot overflow.
    scale = where(peak.isfinite() & (peak > 0), peak.detach(), 1)
    total = (sizes / scale).pow(p).sum(dims, True)
    return drop_reduced("norm", where(peak.eq(0), 0, total.pow(1 / p) * scale), dims, keepdim).to(input.dtype)
