"""Vector norms, which overflow only if their true value does."""

import math
from collections.abc import Callable

from ...signatures import Dims, DTypeLike
from ...tensor import Tensor
from ...upcalls import UPWARD
from ..define import op
from ..define.checks import as_inexact_operand, widened
from ..pointwise.operation import OPERATIONS
from ..pointwise.where import where
from ..shape.complex_views import view_as_real
from .axes import Axes, all_finite
from .extremes import reduce_extreme

# A float64 total of squares below this may have lost digits to underflow, and the power of two that brings it back.
_FAINT, _RESCUE = 1e-280, 2.0**600
_ONLY_FROM, _L1_GRADIENT, _L2_GRADIENT, _LP_GRADIENT = (
    OPERATIONS[name].run for name in ("only_from", "l1_gradient", "l2_gradient", "lp_gradient")
)


def is_sound(total: Tensor, root: bool) -> bool:
    """Whether a total of squares, or its root, has surely neither overflowed nor lost digits.

    The squares are added in float64, which has room for those of any other dtype.
    """
    return total.element_size() < 8 or all_finite(_ONLY_FROM(total, None, None, (_FAINT**0.5 if root else _FAINT,)))


def rescued(axes: Axes, terms: Tensor, rough: Tensor, divisor: float, root: bool) -> Tensor:
    """The divided sum of the squares of `terms` or its root, where a first attempt has given `rough`."""
    faint = math.sqrt(_FAINT) if root else _FAINT
    scale = where(rough.isinf(), 1 / _RESCUE, where(rough < faint, _RESCUE, rough.new_ones(())))
    scaled = axes.fold_row("sum_of_squares", "mul", (terms, scale), None, divisor, root)
    return scaled / scale if root else scaled / scale / scale


def over_parts(axes: Axes, input: Tensor) -> tuple[Axes, Tensor]:
    """A complex tensor as a real one, with the new last dimension among those that are reduced and kept."""
    parts = view_as_real(input)
    return Axes(axes.op, parts, None if axes.dims is None else (*axes.dims, -1), True), parts


def _euclidean(axes: Axes, input: Tensor) -> Tensor:
    if input.is_complex():
        return axes.finished(_euclidean(*over_parts(axes, input)).squeeze(-1))
    length = axes.fold("sum_of_squares", input, None, 1, True)
    if not is_sound(length, True):
        length = rescued(axes, input, length, 1, True)
    return axes.finished(length, input, lambda g, x, y: _L2_GRADIENT(x, axes.kept(y), axes.kept(g)))


def norm_from_powers(peak: Tensor, p: float, total: Callable[[Tensor], Tensor]) -> Tensor:
    """The p-norm, from its dominant magnitude and `total(scale)`, the sum of the powers of magnitudes over a scale."""
    scale = where(peak.isfinite() & (peak > 0), peak, 1)
    return where(peak.eq(0), 0, total(scale).pow(1 / p) * scale)


def _general(axes: Axes, input: Tensor, p: float) -> Tensor:
    kind = "maximum" if p > 0 else "minimum"
    if math.isinf(p):
        return reduce_extreme(axes, kind, input.abs())
    # Scaled by the dominant element, the powers cannot overflow.
    peak = axes.fold_row(kind, "abs", (input,))
    length = norm_from_powers(peak, p, lambda scale: axes.fold_row("sum", "relative_power", (input, scale), param=p))
    return axes.finished(length, input, lambda g, x, y: _LP_GRADIENT(x, axes.kept(y), axes.kept(g), (p,)))


@op(out=True, autocast="float32 on cuda", complex=True)
def norm(
    input: Tensor, p: float | str | None = "fro", dim: Dims = None, keepdim: bool = False, dtype: DTypeLike = None
) -> Tensor:
    """The vector p-norm over some dimensions, or all; with "nuc", the sum of the singular values over two."""
    axes = Axes("norm", input, dim, keepdim)
    if dtype is not None or not input.is_floating_point():
        input = as_inexact_operand("norm", input.to(dtype=dtype))
    if p is None or p in ("fro", 2):
        return _euclidean(axes, input)
    if isinstance(p, str):
        if p != "nuc":
            raise RuntimeError(f"norm: p must be a number, 'fro' or 'nuc', got {p!r}")
        nuclear: Tensor = UPWARD.nuclear_norm(input, axes.dims or range(input.ndim), keepdim)
        return nuclear
    input = input.abs() if input.is_complex() else input
    if p == 0:
        return axes.finished(axes.fold_row("sum", "is_nonzero", (input,), input.dtype))
    if p == 1:
        return axes.finished(axes.fold("sum_of_magnitudes", input), input, lambda g, x: _L1_GRADIENT(x, axes.kept(g)))
    if input.numel() == 0:
        if p < 0 and axes.count == 0:
            raise RuntimeError(
                f"norm: p={p} needs elements, and shape {tuple(input.shape)} has none at dim={axes.dims}"
            )
        return input.sum(axes.dims, keepdim)
    return _general(axes, widened(input), p).to(input.dtype)
