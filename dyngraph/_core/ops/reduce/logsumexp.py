"""The logarithm of a sum of exponentials."""

import math

from ...signatures import Dims
from ...tensor import Tensor, is_recording
from ..define import op
from ..define.checks import floated
from ..pointwise.operation import OPERATIONS, chain
from ..pointwise.where import where
from .axes import Axes

_RELATIVE_EXP, _LOG_TOTAL, _GRADIENT = (
    OPERATIONS[name].run for name in ("relative_exp", "log_total", "logsumexp_gradient")
)


def _of_complex(axes: Axes, input: Tensor) -> Tensor:
    values = input.detach()
    peak = axes.fold("maximum", values.real) if axes.count else values.real.new_zeros(())
    peak = where(peak.isinf(), 0, peak)

    def gradient(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return chain(axes.kept(g), (x - axes.kept(where(y.real.eq(-math.inf), 0, y))).exp().conj())

    return axes.finished((values - peak).exp().sum(axes.dims, True).log() + peak, input, gradient)


@op(out=True, autocast="float32 on cuda", complex=True)
def logsumexp(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """log(sum(exp(input))) over some dimensions, without overflow. A row of -inf gives -inf and a zero gradient."""
    axes = Axes("logsumexp", input, dim, keepdim)
    if not input.is_floating_point():
        if input.is_complex():
            return _of_complex(axes, input)
        input = floated("logsumexp", input)
    peak = axes.fold("maximum" if axes.count else "sum", input)
    total = axes.fold_row("sum", "relative_exp", (input, peak))

    def gradient(g: Tensor, x: Tensor) -> Tensor:
        # Beside a large mask such as -1e9 the logarithm is rounded away in the result, so the total normalises.
        shares = _RELATIVE_EXP(x.to(total.dtype), peak).sum(axes.dims, True) if is_recording() else total
        return _GRADIENT(x, peak, axes.kept(g) / where(shares > 0, shares, 1))

    return axes.finished(_LOG_TOTAL(total, peak).to(input.dtype), input, gradient)
