"""The error of each float32 function and of its gradient, against NumPy and SciPy in float64.

`python tests/accuracy.py [STRIDE] [NAME ...]` measures at every STRIDE-th float32 and prints the table in the docs.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, erf, erfc, erfinv, expit, gammaln, logit, ndtr, spherical_jn, zeta

import dyngraph as dg
import dyngraph.nn.functional as F

LARGEST, NORMAL, SUBNORMAL = (float(getattr(np.finfo("float32"), k)) for k in ("max", "tiny", "smallest_subnormal"))
# x times a gate: where the gate is subnormal, the product has only the gate's digits.
GATED = 1e-35


class Exact(NamedTuple):
    """A float64 definition and the bound on its error in ulp: of the result, or of `floor` where that is larger."""

    formula: Callable
    bound: float
    floor: float | Callable = 0


class Case(NamedTuple):
    function: Callable
    value: Exact
    slope: Exact


def single(number):
    """Options reach a float32 kernel as float32."""
    return float(np.float32(number))


def times(gate, x):
    """gate * x, with its limit where the gate vanishes at an infinite x."""
    return np.where(gate == 0, 0, gate * x)


def inside(x, low, high):
    return 1.0 * ((low < x) & (x < high))


def softplus(x):
    return np.logaddexp(0, x)


def density(x):
    return np.exp(-x * x / 2) / np.sqrt(2 * np.pi)


def tanhshrink(x):
    series = x**3 * np.polyval([62 / -2835, 17 / 315, -2 / 15, 1 / 3], x * x)
    return np.where(abs(x) < 0.02, series, x - np.tanh(x))


def gated(function, gate, gate_slope, value_bound, slope_bound, floor=GATED):
    """x * gate(x). Its slope crosses zero, so the slope's error is measured against the gate, which cancels there."""
    value = Exact(lambda x: times(gate(x), x), value_bound, floor)
    slope = Exact(lambda x: gate(x) + times(gate_slope(x), x), slope_bound, lambda x: np.maximum(gate(x), floor))
    return Case(function, value, slope)


def exponential(function, scale, alpha, rate, value_bound, slope_bound):
    value = Exact(lambda x: scale * np.where(x > 0, x, alpha * np.expm1(rate * x)), value_bound)
    slope = Exact(lambda x: scale * np.where(x > 0, 1, alpha * rate * np.exp(rate * x)), slope_bound)
    return Case(function, value, slope)


def clipped(function, low, high):
    return Case(function, Exact(lambda x: np.clip(x, low, high), 0), Exact(lambda x: inside(x, low, high), 0))


def masked(function, dropped):
    return Case(function, Exact(lambda x: np.where(dropped(x), 0, x), 0), Exact(lambda x: 1.0 - dropped(x), 0))


def stepped(function, formula):
    return Case(function, Exact(formula, 0), Exact(np.zeros_like, 0))


def power(exponent, value_bound, slope_bound):
    slope = Exact(lambda x: exponent * np.power(x, exponent - 1), slope_bound)
    return Case(lambda x: x**exponent, Exact(lambda x: np.power(x, exponent), value_bound), slope)


def gelu_tanh(x):
    return F.gelu(x, approximate="tanh")


def gelu_gate(x):
    return 2 * np.sqrt(2 / np.pi) * x * (1 + 0.044715 * x * x)


def gelu_gate_slope(x):
    return times(expit(gelu_gate(x)) * expit(-gelu_gate(x)), 2 * np.sqrt(2 / np.pi) * (1 + 3 * 0.044715 * x * x))


def hard_swish(function, value_bound, slope_bound):
    value = Exact(lambda x: times(np.clip(x + 3, 0, 6) / 6, x), value_bound)
    return Case(function, value, Exact(lambda x: np.where(abs(x) < 3, x / 3 + 0.5, x > 0), slope_bound))


def sin_pi(x):
    """Reduced exactly, so that the zeros stay zeros."""
    whole = np.rint(x)
    return np.sin(np.pi * (x - whole)) * (1 - 2 * (whole % 2))


def sinc_slope(x):
    closed = (np.cos(np.pi * (x % 2)) - sin_pi(x) / (np.pi * x)) / x
    return np.where(
        abs(x) < 1e-9, -(np.pi**2) / 3 * x, np.where(abs(x) < 1, -np.pi * spherical_jn(1, np.pi * x), closed)
    )


def trigamma(x):
    return np.where(x > 0, zeta(2, abs(x)), (np.pi / sin_pi(x)) ** 2 - zeta(2, 1 + abs(x)))


def near_roots(x):
    """Left of zero the gamma functions cross zero by cancellation, which float64 only just resolves."""
    return 1e-4 * (x < 0)


def angle(function, formula):
    return Case(function, Exact(formula, 1), Exact(lambda x: -1.5 / (2.25 + x * x), 4, 1e-31))


A, B = single(0.67), single(1.7159)
CASES = {
    "exp": Case(dg.exp, Exact(np.exp, 2), Exact(np.exp, 2)),
    "exp2": Case(dg.exp2, Exact(np.exp2, 1), Exact(lambda x: np.exp2(x) * np.log(2), 2)),
    "expm1": Case(dg.expm1, Exact(np.expm1, 2), Exact(np.exp, 2)),
    "log": Case(dg.log, Exact(np.log, 2), Exact(lambda x: 1 / x, 0.5)),
    "log2": Case(dg.log2, Exact(np.log2, 1), Exact(lambda x: 1 / (x * np.log(2)), 1)),
    "log10": Case(dg.log10, Exact(np.log10, 1), Exact(lambda x: 1 / (x * np.log(10)), 1)),
    "log1p": Case(dg.log1p, Exact(np.log1p, 2), Exact(lambda x: 1 / (1 + x), 2)),
    "sin": Case(dg.sin, Exact(np.sin, 1), Exact(np.cos, 1)),
    "cos": Case(dg.cos, Exact(np.cos, 1), Exact(lambda x: -np.sin(x), 1)),
    "tan": Case(dg.tan, Exact(np.tan, 1), Exact(lambda x: np.cos(x) ** -2, 3)),
    "asin": Case(dg.asin, Exact(np.arcsin, 2), Exact(lambda x: 1 / np.sqrt(1 - x * x), 3)),
    "acos": Case(dg.acos, Exact(np.arccos, 2), Exact(lambda x: -1 / np.sqrt(1 - x * x), 3)),
    # x * x overflows while the slope is still a subnormal number.
    "atan": Case(dg.atan, Exact(np.arctan, 2), Exact(lambda x: 1 / (1 + x * x), 3, 1e-31)),
    "sinh": Case(dg.sinh, Exact(np.sinh, 1), Exact(np.cosh, 1)),
    "cosh": Case(dg.cosh, Exact(np.cosh, 1), Exact(np.sinh, 1)),
    # These two save their result and not their input, and the result has no digits left where it nears 1.
    "tanh": Case(dg.tanh, Exact(np.tanh, 2), Exact(lambda x: np.cosh(x) ** -2, 2, 1)),
    "sigmoid": Case(dg.sigmoid, Exact(expit, 3), Exact(lambda x: expit(x) * expit(-x), 4, expit)),
    "erf": Case(dg.erf, Exact(erf, 2), Exact(lambda x: 2 / np.sqrt(np.pi) * np.exp(-x * x), 4)),
    "erfc": Case(dg.erfc, Exact(erfc, 2), Exact(lambda x: -2 / np.sqrt(np.pi) * np.exp(-x * x), 4)),
    "asinh": Case(dg.asinh, Exact(np.arcsinh, 1), Exact(lambda x: 1 / np.hypot(x, 1), 2)),
    "acosh": Case(dg.acosh, Exact(np.arccosh, 1), Exact(lambda x: 1 / np.sqrt(x * x - 1), 4)),
    "atanh": Case(dg.atanh, Exact(np.arctanh, 1), Exact(lambda x: 1 / (1 - x * x), 3)),
    # The slope is an exponential of the rounded result, and magnifies that rounding.
    "erfinv": Case(dg.erfinv, Exact(erfinv, 1), Exact(lambda x: np.sqrt(np.pi) / 2 * np.exp(erfinv(x) ** 2), 20)),
    "logit": Case(dg.logit, Exact(logit, 1), Exact(lambda x: 1 / (x * (1 - x)), 3)),
    "sinc": Case(
        dg.sinc,
        Exact(lambda x: np.where(x == 0, 1, sin_pi(x) / (np.pi * x)), 1),
        Exact(sinc_slope, 4, lambda x: np.minimum(abs(x), 1 / abs(x))),
    ),
    "lgamma": Case(
        dg.lgamma,
        Exact(lambda x: np.where(np.isinf(x), np.inf, gammaln(x)), 2, near_roots),
        Exact(digamma, 1, near_roots),
    ),
    "digamma": Case(dg.digamma, Exact(digamma, 1, near_roots), Exact(trigamma, 1)),
    "atan2(x, -1.5)": angle(lambda x: dg.atan2(x, -1.5), lambda x: np.arctan2(x, -1.5)),
    "atan2(1.5, x)": angle(lambda x: dg.atan2(1.5, x), lambda x: np.arctan2(1.5, x)),
    "hypot(x, 3)": Case(
        lambda x: x.hypot(3), Exact(lambda x: np.hypot(x, 3), 1), Exact(lambda x: x / np.hypot(x, 3), 2)
    ),
    "logaddexp(x, 0)": Case(lambda x: x.logaddexp(0), Exact(softplus, 3), Exact(expit, 3)),
    "xlogy(3, x)": Case(lambda x: dg.xlogy(3, x), Exact(lambda x: 3 * np.log(x), 3), Exact(lambda x: 3 / x, 0.5)),
    "sqrt": Case(dg.sqrt, Exact(np.sqrt, 0.5), Exact(lambda x: 0.5 / np.sqrt(x), 2)),
    "rsqrt": Case(dg.rsqrt, Exact(lambda x: 1 / np.sqrt(x), 2), Exact(lambda x: -0.5 / np.sqrt(x) ** 3, 7)),
    "reciprocal": Case(dg.reciprocal, Exact(lambda x: 1 / x, 0.5), Exact(lambda x: -1 / x**2, 3)),
    "square": Case(dg.square, Exact(np.square, 0.5), Exact(lambda x: 2 * x, 0)),
    "x ** 3": power(3, 2, 3),
    "x ** 2.5": power(2.5, 1, 3),
    "x ** -7": power(-7, 1, 5),
    "10 ** x": Case(lambda x: 10**x, Exact(lambda x: 10**x, 1), Exact(lambda x: 10**x * np.log(10), 3)),
    "abs": Case(dg.abs, Exact(np.abs, 0), Exact(np.sign, 0)),
    "ceil": stepped(dg.ceil, np.ceil),
    "floor": stepped(dg.floor, np.floor),
    "round": stepped(dg.round, np.rint),
    "relu": masked(F.relu, lambda x: x <= 0),
    "threshold": masked(partial(F.threshold, threshold=-2, value=0), lambda x: x <= -2),
    "thresholded_relu": masked(F.thresholded_relu, lambda x: x <= 1),
    "hardshrink": masked(F.hardshrink, lambda x: abs(x) <= 0.5),
    "hard_shrink": masked(F.hard_shrink, lambda x: abs(x) <= 0.5),
    "relu6": clipped(F.relu6, 0, 6),
    "brelu": clipped(F.brelu, 0, 24),
    "hardtanh": clipped(F.hardtanh, -1, 1),
    "leaky_relu": Case(
        F.leaky_relu,
        Exact(lambda x: np.maximum(x, single(0.01) * x), 0.5),
        Exact(lambda x: np.where(x > 0, 1, single(0.01)), 0),
    ),
    "softshrink": Case(
        F.softshrink,
        Exact(lambda x: np.sign(x) * np.maximum(abs(x) - 0.5, 0), 0.5),
        Exact(lambda x: 1.0 * (abs(x) > 0.5), 0),
    ),
    "hardsigmoid": Case(
        F.hardsigmoid, Exact(lambda x: np.clip(x + 3, 0, 6) / 6, 2), Exact(lambda x: inside(x, -3, 3) / 6, 0.5)
    ),
    "hard_sigmoid": Case(
        F.hard_sigmoid,
        Exact(lambda x: np.clip(single(0.2) * x + 0.5, 0, 1), 1, 0.5),
        # The pieces meet where the float32 result reaches 0 and 1.
        Exact(lambda x: single(0.2) * inside(x.astype("float32") * 0.2 + 0.5, 0, 1), 0),
    ),
    "hardswish": hard_swish(F.hardswish, 3, 2),
    "hard_swish": hard_swish(F.hard_swish, 3, 2),
    "elu": exponential(F.elu, 1, 1, 1, 2, 2),
    "celu": exponential(partial(F.celu, alpha=2), 1, 2, 0.5, 2, 2),
    "selu": exponential(F.selu, 1.0507009873554805, 1.6732632423543772, 1, 3, 3),
    "softplus": Case(F.softplus, Exact(softplus, 3), Exact(expit, 3)),
    "soft_relu": Case(
        F.soft_relu,
        Exact(lambda x: softplus(np.clip(x, -40, 40)), 3),
        Exact(lambda x: inside(x, -40, 40) * expit(x), 3),
    ),
    "logsigmoid": Case(F.logsigmoid, Exact(lambda x: -softplus(-x), 3), Exact(lambda x: expit(-x), 3)),
    "softsign": Case(
        F.softsign,
        Exact(lambda x: np.where(np.isinf(x), np.sign(x), x / (1 + abs(x))), 2),
        Exact(lambda x: (1 + abs(x)) ** -2, 5),
    ),
    "tanhshrink": Case(F.tanhshrink, Exact(tanhshrink, 6), Exact(lambda x: np.tanh(x) ** 2, 5)),
    "stanh": Case(F.stanh, Exact(lambda x: B * np.tanh(A * x), 4), Exact(lambda x: A * B / np.cosh(A * x) ** 2, 3, 1)),
    "silu": gated(F.silu, expit, lambda x: expit(x) * expit(-x), 4, 6),
    "swish": gated(partial(F.swish, beta=2), lambda x: expit(2 * x), lambda x: 2 * expit(2 * x) * expit(-2 * x), 4, 6),
    "mish": gated(F.mish, lambda x: np.tanh(softplus(x)), lambda x: expit(x) / np.cosh(softplus(x)) ** 2, 5, 12),
    "gelu": gated(F.gelu, ndtr, density, 8, 8),
    # The negative tail is the exponential of a rounded cubic, and the exponential magnifies that rounding.
    "gelu, tanh": gated(gelu_tanh, lambda x: expit(gelu_gate(x)), gelu_gate_slope, 8, 8, 0.125),
    "gelu, tanh (tail)": gated(gelu_tanh, lambda x: expit(gelu_gate(x)), gelu_gate_slope, 256, 256),
}


def edges():
    """Special values, kinks and the points where a kernel changes its method, each with its neighbours."""
    points = [0, SUBNORMAL, NORMAL, 2**-25, 2**-12, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 6, 10, 15, 18, 20, 24, 40]
    points += [87.33655, 88.72284, 89, 89.41599, 103.97208, 104, 128, 149, 150, 2**23, 2**24, LARGEST, np.inf]
    points += [*(np.pi / 2 * np.arange(1, 9)), 16367173 * 2.0**72]  # the last is nearest to a multiple of pi / 2
    bits = np.array(points, "float32").view("uint32").astype("int64")[:, None] + np.arange(-2, 3)
    positive = bits[bits >= 0].astype("uint32")
    return np.concatenate([positive, positive | 0x80000000]).view("float32")


def sweep(stride, block=2**18):
    """The edges, then every `stride`-th bit pattern, in blocks."""
    yield edges()
    for start in range(0, 2**32, stride * block):
        yield np.arange(start, min(start + stride * block, 2**32), stride).astype("uint32").view("float32")


def ulps(found, x, exact):
    """Each element's error. It is infinite where only one side is NaN."""
    wanted = exact.formula(x)
    floor = exact.floor(x) if callable(exact.floor) else exact.floor
    # An infinity counts as the number after the largest.
    found, wanted = (np.clip(each.astype("float64"), -(2.0**128), 2.0**128) for each in (found, wanted))
    _, exponent = np.frexp(np.clip(np.fmax(abs(wanted), floor), NORMAL, LARGEST))
    errors = np.ldexp(abs(found - wanted), 24 - exponent)
    return np.where(np.isnan(found) & np.isnan(wanted), 0, np.where(np.isnan(errors), np.inf, errors))


@np.errstate(all="ignore")
def worst_errors(case, stride, device="cpu"):
    """(ulp, x) for the value and for the gradient. A gradient counts wherever the value is finite."""
    worst = [(0.0, 0.0), (0.0, 0.0)]
    for block in sweep(stride):
        x = dg.tensor(block, device=device, requires_grad=True)
        y = case.function(x)
        y.backward(dg.ones_like(y))
        value, slope, points = y.detach().cpu().numpy(), x.grad.cpu().numpy(), block.astype("float64")
        both = ulps(value, points, case.value), np.where(np.isfinite(value), ulps(slope, points, case.slope), 0)
        worst = [max(old, (new.max(), points[new.argmax()])) for old, new in zip(worst, both, strict=True)]
    return worst


def main(stride="127", *names):
    print("| Function | Value, ulp | at | Gradient, ulp | at |\n|---|--:|--:|--:|--:|")
    for name in names or CASES:
        case = CASES[name]
        cells = []
        for exact, (error, x) in zip((case.value, case.slope), worst_errors(case, int(stride)), strict=True):
            mark = " \\*" if exact.floor else ""
            cells += [f"{error:.2f}{mark}", f"{x:.6g}"] if error else ["0", ""]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
