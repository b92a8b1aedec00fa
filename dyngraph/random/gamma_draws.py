"""Logarithms of standard gamma draws, and their gradient.

Logarithms, because a draw of concentration 0.001 is usually below the smallest float64.
"""

import functools
from collections.abc import Sequence

import numpy as np

from .._core import Device, Tensor, arange, draw_each, where, with_gradient
from .._core import make_tensor as tensor
from .generators import Generator, stream_for

# The gradient is a series for draws up to `_SMALL`, and an integral cut off at exp(-_TAIL) for larger ones.
_SMALL, _TERMS = 2.0, 20
_TAIL, _NODES = 30.0, 32


def log_gamma_draws(concentration: Tensor, shape: Sequence[int], generator: Generator | None = None) -> Tensor:
    """In float64, and differentiable in the concentration."""
    alpha = concentration.double().expand(shape)
    draws = draw_each("gamma", "log_gamma", alpha, None, stream_for("gamma", alpha, generator))
    return with_gradient("gamma", draws, alpha, lambda g, x, y: g * slope(x, y))


def slope(alpha: Tensor, log_x: Tensor) -> Tensor:
    """How log x moves with alpha while its quantile stays: -(dP/d alpha) / (x p), for distribution P and density p."""
    small = log_x.exp() <= _SMALL
    # Each side sees a harmless value in place of the other's, so that a second derivative meets no NaN.
    return where(small, _by_series(alpha, where(small, log_x, 0.0)), _by_integral(alpha, where(small, 1.0, log_x)))


def _by_series(alpha: Tensor, log_x: Tensor) -> Tensor:
    """The sum over n of x**n / (alpha (alpha + 1) ... (alpha + n)) * (digamma(alpha + n + 1) - log x)."""
    alpha, log_x = alpha.unsqueeze(-1), log_x.unsqueeze(-1)
    n = arange(_TERMS, dtype=alpha.dtype, device=alpha.device)
    factors = alpha + n
    return ((n * log_x - factors.log().cumsum(-1)).exp() * ((factors + 1).digamma() - log_x)).sum(-1)


@functools.cache
def _quadrature(device: Device) -> tuple[Tensor, Tensor]:
    """Gauss and Legendre's nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    return tensor((nodes + 1) / 2, device=device), tensor(weights / 2, device=device)


def _by_integral(alpha: Tensor, log_x: Tensor) -> Tensor:
    """The integral of (log(t) - digamma(alpha)) p(t) / (x p(x)) over t = x exp(u), from x away from the bulk.

    Over all t that integral is zero, so either side of x will do; on this one the integrand keeps its sign.
    """
    alpha, log_x = alpha.unsqueeze(-1), log_x.unsqueeze(-1)
    x, offset = log_x.exp(), log_x - alpha.digamma()
    above = offset > 0
    # The exponent is below both a line and a curve, and the nearer place where one reaches -_TAIL ends the range.
    line = _TAIL / where(above, x - alpha, alpha - x).clamp(min=1e-3)
    curve = (2 * _TAIL / x).sqrt()
    end = where(above, line.minimum(curve), -line.minimum(curve + _TAIL / x)).detach()
    nodes, weights = _quadrature(alpha.device)
    u = end * nodes
    return (end * weights * (offset + u) * (alpha * u - x * u.expm1()).exp()).sum(-1)
