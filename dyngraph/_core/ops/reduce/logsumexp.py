"""The logarithm of a sum of exponentials."""

import math

from ...signatures import Dims
from ...tensor import Tensor
from ..define import op
from ..define.checks import floated, widened
from ..pointwise.operation import chain
from ..pointwise.where import where
from ..tape.function import with_gradient
from .dims import checked_dims, drop_reduced
from .extremes import amax


@op(out=True, autocast="float32 on cuda", complex=True)
def logsumexp(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """log(sum(exp(input))) over some dimensions, without overflow. A row of -inf gives -inf and a zero gradient."""
    dims = checked_dims("logsumexp", input, dim)
    input = floated("logsumexp", input)
    values = widened(input.detach())
    peak = amax(values.real, dims, True) if input.numel() else values.real.new_zeros(())
    peak = where(peak.isinf(), 0, peak)
    result = ((values - peak).exp().sum(dims, True).log() + peak).to(input.dtype)

    def gradient(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
        if x.is_complex():
            return chain(g, (x - where(y.real.eq(-math.inf), 0, y)).exp().conj())
        # Beside a large mask such as -1e9 the logarithm is rounded away in y, so the shares are normalised again.
        shares = (widened(x) - where(y.eq(-math.inf), 0, y.detach())).exp()
        total = shares.sum(dims, True)
        return chain(g / where(total > 0, total, 1), shares)

    return drop_reduced("logsumexp", with_gradient("logsumexp", result, input, gradient), dims, keepdim)
