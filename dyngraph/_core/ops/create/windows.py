"""Window functions, which taper a signal's ends."""

import math
import operator
from collections.abc import Callable

from ...dtypes import as_dtype, get_default_dtype
from ...signatures import DeviceLike, DTypeLike
from ...tensor import Tensor
from ..define import op
from ..pointwise.operation import OPERATIONS
from .constructors import count_up


def _window(name: str, doc: str, height: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`height` takes the position from 0 to 1, and the window's own parameters."""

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
        positions = count_up(name, window_length, device).double() / (window_length - (not periodic))
        values = height(positions, *parameters, **named)
        return (values.fill_(1) if window_length == 1 else values).to(dtype).requires_grad_(requires_grad)

    window.__name__ = window.__qualname__ = name
    window.__doc__ = f"{doc} A `periodic` one is the symmetric one of the next length, without its last point."
    return op(window, at="dyngraph")


def _cosine(t: Tensor, turns: int = 1) -> Tensor:
    return (t * (turns * math.tau)).cos()


hann_window = _window("hann_window", "A raised cosine.", lambda t: 0.5 - 0.5 * _cosine(t))
hamming_window = _window(
    "hamming_window", "alpha - beta * cos.", lambda t, alpha=0.54, beta=0.46: alpha - beta * _cosine(t)
)
blackman_window = _window(
    "blackman_window", "A sum of two cosines.", lambda t: 0.42 - 0.5 * _cosine(t) + 0.08 * _cosine(t, 2)
)
bartlett_window = _window("bartlett_window", "A triangle.", lambda t: 1 - (2 * t - 1).abs())


def _kaiser(t: Tensor, beta: float = 12.0) -> Tensor:
    """By the scaled Bessel function, since i0 itself overflows for a large beta."""
    peak = t.new_full((), abs(beta))
    x = 2 * peak * (t * (1 - t)).sqrt()
    scaled = OPERATIONS["scaled_bessel_i"].run
    return scaled(x, 0, 0) / scaled(peak, 0, 0) * (x - peak).exp()


kaiser_window = _window("kaiser_window", "A bell of Bessel's i0, which narrows as beta grows.", _kaiser)
