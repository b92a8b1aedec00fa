"""Windows of `M` points. One that is not `sym` is periodic: the symmetric one of M + 1 points, without its last."""

import math
import operator
from collections.abc import Callable, Iterable

from .._core import (
    DeviceLike,
    DTypeLike,
    Tensor,
    arange,
    as_dtype,
    get_default_dtype,
    kaiser_heights,
    mirrored_window,
    op,
)

__all__ = [
    "bartlett", "blackman", "cosine", "exponential", "gaussian", "general_cosine", "general_hamming", "hamming", "hann",
    "kaiser", "nuttall",
]  # fmt: skip

# The heights at these distances from the middle, in a window whose ends are this far apart.
_Heights = Callable[[Tensor, int], Tensor]


def _window(
    op: str,
    heights: _Heights,
    M: int,
    sym: bool,
    dtype: DTypeLike,
    device: DeviceLike,
    requires_grad: bool,
    centred: bool = True,
) -> Tensor:
    dtype = get_default_dtype() if dtype is None else as_dtype(dtype, op)
    if operator.index(M) < 0 or dtype.name not in ("float32", "float64"):
        raise ValueError(f"{op}: expected M >= 0 and float32 or float64, got {M} and {dtype.name}")
    span = M - 1 if sym or M == 1 else M
    if centred:
        values = mirrored_window(lambda n: heights(n.sub_(span / 2), span), M, max(span, 0), dtype, device)
    else:
        values = heights(arange(M, dtype="float64", device=device).sub_(span / 2), span).to(dtype)
    return values.requires_grad_(requires_grad)


def _cosines(*weights: float) -> _Heights:
    def heights(x: Tensor, span: int) -> Tensor:
        if span == 0:
            return x.new_ones(x.shape)
        total = x.new_full(x.shape, weights[0])
        for k, weight in enumerate(weights[1:], 1):
            total += x.mul(k * math.tau / span).cos_().mul_(weight)
        return total

    return heights


@op(at="signal.windows")
def general_cosine(
    M: int,
    *,
    a: Iterable[float],
    sym: bool = True,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """A sum of cosines about the middle, where `a[k]` weighs the one of k periods."""
    if not isinstance(a, Iterable):
        raise TypeError(f"general_cosine: a must be a sequence of weights, got {type(a).__name__}")
    if not (weights := list(a)):
        raise ValueError("general_cosine: a must have at least one weight")
    return _window("general_cosine", _cosines(*weights), M, sym, dtype, device, requires_grad)


@op(at="signal.windows")
def general_hamming(
    M: int,
    *,
    alpha: float = 0.54,
    sym: bool = True,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """alpha, plus a cosine of weight 1 - alpha."""
    return _window("general_hamming", _cosines(alpha, 1 - alpha), M, sym, dtype, device, requires_grad)


@op(at="signal.windows")
def hamming(
    M: int, *, sym: bool = True, dtype: DTypeLike = None, device: DeviceLike = None, requires_grad: bool = False
) -> Tensor:
    """A raised cosine that ends at 0.08."""
    return _window("hamming", _cosines(0.54, 0.46), M, sym, dtype, device, requires_grad)


@op(at="signal.windows")
def hann(
    M: int, *, sym: bool = True, dtype: DTypeLike = None, device: DeviceLike = None, requires_grad: bool = False
) -> Tensor:
    """A raised cosine that ends at 0."""
    return _window("hann", _cosines(0.5, 0.5), M, sym, dtype, device, requires_grad)


@op(at="signal.windows")
def blackman(
    M: int, *, sym: bool = True, dtype: DTypeLike = None, device: DeviceLike = None, requires_grad: bool = False
) -> Tensor:
    """A constant and two cosines."""
    return _window("blackman", _cosines(0.42, 0.5, 0.08), M, sym, dtype, device, requires_grad)


@op(at="signal.windows")
def nuttall(
    M: int, *, sym: bool = True, dtype: DTypeLike = None, device: DeviceLike = None, requires_grad: bool = False
) -> Tensor:
    """A constant and three cosines, with very low side lobes."""
    heights = _cosines(0.3635819, 0.4891775, 0.1365995, 0.0106411)
    return _window("nuttall", heights, M, sym, dtype, device, requires_grad)


@op(at="signal.windows")
def cosine(
    M: int, *, sym: bool = True, dtype: DTypeLike = None, device: DeviceLike = None, requires_grad: bool = False
) -> Tensor:
    """Half a period of a cosine."""

    def heights(x: Tensor, span: int) -> Tensor:
        return (x * math.pi / (span + 1)).cos()

    return _window("cosine", heights, M, sym, dtype, device, requires_grad)


@op(at="signal.windows")
def bartlett(
    M: int, *, sym: bool = True, dtype: DTypeLike = None, device: DeviceLike = None, requires_grad: bool = False
) -> Tensor:
    """A triangle."""

    def heights(x: Tensor, span: int) -> Tensor:
        return x.div_(span / 2).add_(1) if span else x.fill_(1)

    return _window("bartlett", heights, M, sym, dtype, device, requires_grad)


@op(at="signal.windows")
def kaiser(
    M: int,
    *,
    beta: float = 12.0,
    sym: bool = True,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """A bell of Bessel's i0, which narrows as beta grows."""
    if beta < 0:
        raise ValueError(f"kaiser: beta must not be negative, got {beta}")

    def heights(x: Tensor, span: int) -> Tensor:
        return kaiser_heights(x.add_(span / 2).div_(span), beta) if span else x.fill_(1)

    return _window("kaiser", heights, M, sym, dtype, device, requires_grad)


@op(at="signal.windows")
def gaussian(
    M: int,
    *,
    std: float = 1.0,
    sym: bool = True,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """A Gaussian bell, with a standard deviation of `std` points."""
    if std <= 0:
        raise ValueError(f"gaussian: std must be positive, got {std}")

    def heights(x: Tensor, span: int) -> Tensor:
        return (-0.5 * (x / std).square()).exp()

    return _window("gaussian", heights, M, sym, dtype, device, requires_grad)


@op(at="signal.windows")
def exponential(
    M: int,
    *,
    center: float | None = None,
    tau: float = 1.0,
    sym: bool = True,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """exp(-|n - center| / tau). The centre is the middle by default, and always in a symmetric window."""
    if tau <= 0:
        raise ValueError(f"exponential: tau must be positive, got {tau}")
    if sym and center is not None:
        raise ValueError(f"exponential: center={center} needs sym=False")

    def heights(x: Tensor, span: int) -> Tensor:
        return ((x if center is None else x + (span / 2 - center)).abs() / -tau).exp()

    return _window("exponential", heights, M, sym, dtype, device, requires_grad, center is None)
