"""Activations, and the gates of recurrent cells."""

import math

from ..rows import BOTH, FLOAT, NUMBER, PRIVATE, SIGNED, activation, binary, composite, special_case, ternary, unary
from ..symbols import Symbol, where

SELU_ALPHA = 1.6732632423543772848170429916717
SELU_SCALE = 1.0507009873554804934193349852946
GELU_LINEAR = 2 * math.sqrt(2 / math.pi)
GELU_CUBIC = 0.044715 * GELU_LINEAR


def _between(x: Symbol, low: Symbol | float, high: Symbol | float, slope: Symbol | float = 1) -> Symbol:
    return where(x <= low, 0, where(x >= high, 0, slope))


def _gate_slope(gate: Symbol, rate: Symbol) -> Symbol:
    """The slope of x * sigmoid(gate), where `rate` is x times the gate's own slope."""
    return gate.sigmoid() + (gate.sigmoid() * (-gate).sigmoid()).chain(rate)


def _swish_slope(x: Symbol, beta: Symbol) -> Symbol:
    # The slope is flat beyond the clamp, in float64 too, and an overflow would spoil the next derivative.
    gate = (beta * x).clamp(-750, 750)
    return _gate_slope(gate, gate)


def _gelu_tanh_slope(x: Symbol) -> Symbol:
    x = x.clamp(-25, 25)  # as in `_swish_slope`
    return _gate_slope(x * (GELU_LINEAR + GELU_CUBIC * x.square()), x * (GELU_LINEAR + 3 * GELU_CUBIC * x.square()))


def _mish(x: Symbol) -> Symbol:
    """With e = exp(x), the gate is n / (n + 2) for n = e (e + 2). From 20 on it is 1, in float64 too."""
    e = x.clamp_max(20).exp()
    return (e * (e + 2) / (e * (e + 2) + 2)).chain(x)


def _mish_slope(x: Symbol) -> Symbol:
    """In terms of q = exp(-softplus(x)), so that no step overflows, even in float16."""
    p, q = x.sigmoid(), (-x).sigmoid()
    scale = 1 / (1 + q.square())
    return p * scale * (1 + q) + (p * (2 * q * scale).square()).chain(x)


def _negative_part(x: Symbol) -> Symbol:
    """Keeps an exponential that a select discards from overflowing, which would spoil the next derivative."""
    return where(x > 0, 0, x)


unary(
    "relu",
    "max(input, 0).",
    "math::at_least(x, T(0))",
    lambda y: where(y <= 0, 0, 1),
    SIGNED,
    BOTH,
    in_place_at="dyngraph Tensor nn.functional",
)
binary("prelu", "a, times b if negative", "choose(a > 0, a, a * b)", lambda a, b: where(a > 0, 1, b),
       lambda a: where(a > 0, 0, a), kind=FLOAT, scope=PRIVATE)  # fmt: skip
activation(
    "leaky_relu",
    "The input where it is positive, else input * negative_slope.",
    lambda x, negative_slope: where(x > 0, x, x * negative_slope),
    lambda x, negative_slope: where(x > 0, 1, negative_slope),
    negative_slope=0.01,
    in_place_at="nn.functional",
)
activation(
    "threshold",
    "The input where it exceeds `threshold`, else `value`.",
    lambda x, threshold, value: where(x <= threshold, value, x),
    lambda x, threshold: where(x <= threshold, 0, 1),
    threshold=None,
    value=None,
    at="nn.functional dyngraph",
    in_place_at="nn.functional dyngraph",
)
special_case(
    "thresholded_relu", "The input where it exceeds `threshold`, else 0.", "threshold", ("threshold", 0), threshold=1.0
)
activation(
    "hardtanh",
    "The input, kept between `min_val` and `max_val`.",
    lambda x, min_val, max_val: x.clamp(min_val, max_val),
    lambda x, min_val, max_val: _between(x, min_val, max_val),
    min_val=-1.0,
    max_val=1.0,
    in_place_at="nn.functional",
)
special_case(
    "brelu", "The input, kept between `t_min` and `t_max`.", "hardtanh", ("t_min", "t_max"), t_min=0.0, t_max=24.0
)
special_case("relu6", "The input, kept between 0 and `threshold`.", "hardtanh", (0, "threshold"), threshold=6.0, at="")
activation(
    "hardshrink",
    "The input where its magnitude exceeds `lambd`, else 0.",
    lambda x, lambd: where(x.abs() <= lambd, 0, x),
    lambda x, lambd: where(x.abs() <= lambd, 0, 1),
    lambd=0.5,
    at="nn.functional dyngraph Tensor",
)
special_case(
    "hard_shrink",
    "The input where its magnitude exceeds `threshold`, else 0.",
    "hardshrink",
    ("threshold",),
    threshold=0.5,
)
activation(
    "softshrink",
    "The input, moved toward zero by at most `lambd`.",
    lambda x, lambd: x - x.clamp(-lambd, lambd),
    lambda x, lambd: where(x.abs() <= lambd, 0, 1),
    lambd=0.5,
)
activation(
    "hard_sigmoid",
    "slope * input + offset, kept between 0 and 1.",
    lambda x, slope, offset: (slope * x + offset).clamp(0, 1),
    lambda x, slope, offset: _between(slope * x + offset, 0, 1, slope),
    slope=0.2,
    offset=0.5,
)
activation(
    "hardsigmoid", "relu6(input + 3) / 6.", lambda x: (x + 3).clamp(0, 6) / 6, lambda x: _between(x, -3, 3, 1 / 6)
)
activation(
    "hard_swish",
    "input * clamp(input + offset, 0, threshold) / scale.",
    lambda x, threshold, scale, offset: ((x + offset).clamp(0, threshold) / scale).chain(x),
    lambda x, threshold, scale, offset: where(
        x + offset <= 0, 0, where(x >= threshold - offset, threshold / scale, (2 * x + offset) / scale)
    ),
    threshold=6.0,
    scale=6.0,
    offset=3.0,
)
activation(
    "hardswish",
    "input * relu6(input + 3) / 6.",
    lambda x: x.hardsigmoid().chain(x),
    lambda x: where(x <= -3, 0, where(x >= 3, 1, (x + 1.5) * (1 / 3))),
)
activation(
    "elu",
    "The input where it is positive, else alpha * (exp(input) - 1).",
    lambda x, alpha: where(x > 0, x, alpha * x.expm1()),
    lambda x, alpha: where(x > 0, 1, alpha * _negative_part(x).exp()),
    alpha=1.0,
    in_place_at="nn.functional",
)
activation(
    "celu",
    "The input where it is positive, else alpha * (exp(input / alpha) - 1).",
    lambda x, alpha: where(x > 0, x, alpha * (x / alpha).expm1()),
    lambda x, alpha: where(x > 0, 1, (_negative_part(x) / alpha).exp()),
    alpha=1.0,
    at="nn.functional dyngraph",
    in_place_at="nn.functional dyngraph",
)
activation(
    "selu",
    "The self-normalising scaled ELU.",
    lambda x: where(x > 0, SELU_SCALE * x, SELU_SCALE * SELU_ALPHA * x.expm1()),
    lambda x: where(x > 0, SELU_SCALE, SELU_SCALE * SELU_ALPHA * _negative_part(x).exp()),
    at="nn.functional dyngraph",
    in_place_at="nn.functional dyngraph",
)
activation(
    "softplus",
    "log(1 + exp(beta * input)) / beta; the input itself where beta * input exceeds `threshold`.",
    lambda x, beta, threshold: where(beta * x > threshold, x, (beta * x).log1p_exp() * (1 / beta)),
    lambda x, beta, threshold: where(beta * x > threshold, 1, (beta * x).sigmoid()),
    beta=1.0,
    threshold=20.0,
    autocast="float32 on cuda",
)
activation(
    "soft_relu",
    "softplus of the input, which is first kept within `threshold` of zero.",
    lambda x, threshold: x.clamp(-threshold, threshold).log1p_exp(),
    lambda x, threshold: _between(x, -threshold, threshold, x.sigmoid()),
    threshold=40.0,
)
activation("logsigmoid", "log(sigmoid(input)).", lambda x: -(-x).log1p_exp(), lambda x: (-x).sigmoid())
activation(
    "softsign",
    "input / (1 + |input|).",
    lambda x: where(x.isinf(), x.sign(), x / (1 + x.abs())),
    lambda x: (1 / (1 + x.abs())).square(),
)
activation(
    "tanhshrink", "input - tanh(input).", "math::tanh_shrink(x)", lambda x: x.tanh().square(), aliases="tanh_shrink"
)
activation(
    "stanh",
    "scale_b * tanh(scale_a * input).",
    lambda x, scale_a, scale_b: scale_b * (scale_a * x).tanh(),
    lambda x, scale_a, scale_b: scale_a * scale_b * (1 - (scale_a * x).tanh().square()),
    scale_a=0.67,
    scale_b=1.7159,
)
activation("silu", "input * sigmoid(input).", lambda x: x.sigmoid().chain(x), lambda x: _gate_slope(x, x))
activation(
    "swish",
    "input * sigmoid(beta * input).",
    lambda x, beta: (beta * x).sigmoid().chain(x),
    _swish_slope,
    beta=1.0,
)
activation("mish", "input * tanh(softplus(input)).", _mish, _mish_slope)
unary(
    "gelu",
    "x P(Z < x)",
    lambda x: x.normal_cdf().chain(x),
    lambda x: x.normal_cdf() + x.gaussian().chain(x) * math.tau**-0.5,
    scope=PRIVATE,
)
unary(
    "gelu_tanh",
    "GELU's tanh approximation, written as a sigmoid so that the negative tail keeps its digits",
    lambda x: (x * (GELU_LINEAR + GELU_CUBIC * x.square())).sigmoid().chain(x),
    _gelu_tanh_slope,
    scope=PRIVATE,
)

# The gates of recurrent cells


def _sigmoid_slope(x: Symbol) -> Symbol:
    return x.sigmoid() * (1 - x.sigmoid())


binary("gated_tanh", "sigmoid(a) tanh(b)", lambda a, b: a.sigmoid() * b.tanh(), lambda a, y: y * (1 - a.sigmoid()),
       lambda a, b: a.sigmoid() * (1 - b.tanh().square()), kind=FLOAT, scope=PRIVATE)  # fmt: skip
ternary("gated_sum", "sigmoid(a) b + c", lambda a, b, c: a.sigmoid() * b + c, lambda a, b: _sigmoid_slope(a) * b,
        lambda a: a.sigmoid(), 1, kind=FLOAT)  # fmt: skip
ternary("gated_mix", "b + sigmoid(a) (c - b)", lambda a, b, c: b + a.sigmoid() * (c - b),
        lambda a, b, c: _sigmoid_slope(a) * (c - b), lambda a: 1 - a.sigmoid(), lambda a: a.sigmoid(),
        kind=FLOAT)  # fmt: skip

composite("integer_threshold", lambda a, b, c: where(a <= b, c, a), NUMBER)
