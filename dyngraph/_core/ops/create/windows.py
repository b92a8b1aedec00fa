"""Window functions, which taper a signal's ends."""

import math
import operator
from collections.abc import Callable

from ...dtypes import DType, as_dtype, get_default_dtype
from ...signatures import DeviceLike, DTypeLike
from ...tensor import Tensor
from ..define import op
from ..pointwise.operation import OPERATIONS
from .ranges import arange


def mirrored_window(
    heights: Callable[[Tensor], Tensor], length: int, span: int, dtype: DType, device: DeviceLike
) -> Tensor:
    """The first `length` points of a symmetric window whose ends are `span` apart.

    `heights` gets the float64 positions up to the middle, and may overwrite them.
    """
    half = heights(arange(min(span // 2 + 1, length), dtype="float64", device=device))
    result = half.new_empty(length, dtype=dtype)
    result[: len(half)] = half
    if length > len(half):
        result[len(half) :] = half[span + 1 - length : span + 1 - len(half)][::-1]
    return result


def _window(name: str, doc: str, height: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`height` takes the position from 0 to 1/2, which it may overwrite, and the window's own parameters."""

    def window(
        window_length: int,
        periodic: bool = True,
        *parameters: float,
        dtype: DTypeLike = None,
        device: DeviceLike = None,
        requires_grad: bool = False,
        **named: float,
    ) -> Tensor:
        dtype = get_default_dtype() if dtype is None else as_dtype(dtype, name)
        if operator.index(window_length) < 0 or not dtype.is_floating_point:
            raise RuntimeError(f"{name}: expected a length >= 0 and a float dtype, got {window_length}, {dtype.name}")
        span = window_length - (not periodic)
        values = mirrored_window(
            lambda n: height(n.div_(span), *parameters, **named), window_length, max(span, 0), dtype, device
        )
        return (values.fill_(1) if window_length == 1 else values).requires_grad_(requires_grad)

    window.__name__ = window.__qualname__ = name
    window.__doc__ = f"{doc} A `periodic` one is the symmetric one of the next length, without its last point."
    return op(window, at="dyngraph")


def _raised_cosine(t: Tensor, alpha: float = 0.54, beta: float = 0.46) -> Tensor:
    return t.mul_(math.tau).cos_().mul_(-beta).add_(alpha)


def _blackman(t: Tensor) -> Tensor:
    ripple = t.mul(2 * math.tau).cos_().mul_(0.08)
    return _raised_cosine(t, 0.42, 0.5).add_(ripple)


hann_window = _window("hann_window", "A raised cosine.", lambda t: _raised_cosine(t, 0.5, 0.5))
hamming_window = _window("hamming_window", "alpha - beta * cos.", _raised_cosine)
blackman_window = _window("blackman_window", "A sum of two cosines.", _blackman)
bartlett_window = _window("bartlett_window", "A triangle.", lambda t: t.mul_(2))


def kaiser_heights(t: Tensor, beta: float = 12.0) -> Tensor:
    """By the scaled Bessel function, since i0 itself overflows for a large beta."""
    peak = t.new_full((), abs(beta))
    x = 2 * peak * (t * (1 - t)).sqrt()
    scaled = OPERATIONS["scaled_bessel_i"].run
    return scaled(x, 0, 0) / scaled(peak, 0, 0) * (x - peak).exp()


kaiser_window = _window("kaiser_window", "A bell of Bessel's i0, which narrows as beta grows.", kaiser_heights)
