"""Exponentials, logarithms, trigonometric and hyperbolic functions."""

import math

from ..rows import FLOAT, PRIVATE, binary, routines, ternary, unary
from ..symbols import Symbol, where, whole

unary("exp", "e ** input.", "math::exp(x)", lambda y: y, in_place_at="dyngraph Tensor", autocast="float32 on cuda")
unary("exp2", "2 ** input.", "math::exp2(x)", lambda y: y * math.log(2))
unary("expm1", "exp(input) - 1, accurate near zero.", "math::expm1(x)", lambda x: x.exp(), autocast="float32 on cuda")
unary(
    "log",
    "The natural logarithm.",
    "math::log(x)",
    lambda x: 1 / x,
    in_place_at="dyngraph Tensor",
    autocast="float32 on cuda",
)
unary("log2", "The logarithm to base 2.", "math::log2(x)", lambda x: math.log2(math.e) / x, autocast="float32 on cuda")
unary(
    "log10", "The logarithm to base 10.", "math::log10(x)", lambda x: math.log10(math.e) / x, autocast="float32 on cuda"
)
unary(
    "log1p", "log(1 + input), accurate near zero.", "math::log1p(x)", lambda x: 1 / (1 + x), autocast="float32 on cuda"
)
unary("sin", "The sine.", "math::sin(x)", lambda x: x.cos())
unary("cos", "The cosine.", "math::cos(x)", lambda x: -x.sin())
unary("tan", "The tangent.", "math::tan(x)", lambda y: 1 + y.square(), autocast="float32 on cuda")
unary(
    "asin",
    "The inverse sine.",
    "math::asin(x)",
    lambda x: ((1 - x) * (1 + x)).rsqrt(),
    aliases="arcsin",
    autocast="float32 on cuda",
)
unary(
    "acos",
    "The inverse cosine.",
    "math::acos(x)",
    lambda x: -((1 - x) * (1 + x)).rsqrt(),
    aliases="arccos",
    autocast="float32 on cuda",
)
unary("atan", "The inverse tangent.", "math::atan(x)", lambda x: 1 / (1 + x.square()), aliases="arctan")
unary("sinh", "The hyperbolic sine.", "math::sinh(x)", lambda x: x.cosh(), autocast="float32 on cuda")
unary("cosh", "The hyperbolic cosine.", "math::cosh(x)", lambda x: x.sinh(), autocast="float32 on cuda")
unary(
    "tanh",
    "The hyperbolic tangent.",
    "math::tanh(x)",
    lambda g, y: whole(g.tanh_gradient(y)),
    in_place_at="dyngraph Tensor",
)
unary(
    "sigmoid",
    "1 / (1 + exp(-input)).",
    "math::sigmoid(x)",
    lambda g, y: whole(g.sigmoid_gradient(y)),
    in_place_at="dyngraph Tensor",
)
# Networks that are differentiated again spend their time here, so these gradients are recorded as one operation each.
binary("tanh_gradient", "a (1 - b^2)", lambda a, b: a.chain(1 - b.square()), lambda g, b: whole(g.tanh_gradient(b)),
       lambda g, a, b: whole(g.tanh_curvature(a, b)), kind=FLOAT, scope=PRIVATE)  # fmt: skip
ternary("tanh_curvature", "-2 a b c", lambda a, b, c: a.chain_both(b).chain(-2 * c),
        lambda g, b, c: whole(g.tanh_curvature(b, c)), lambda g, a, c: whole(g.tanh_curvature(a, c)),
        lambda g, a, b: whole(g.chain_both(a).chain_both(b) * -2), kind=FLOAT)  # fmt: skip
binary("sigmoid_gradient", "a b (1 - b)", lambda a, b: a.chain(b * (1 - b)), lambda g, b: whole(g.sigmoid_gradient(b)),
       lambda g, a, b: whole(g.chain_both(a).chain(1 - 2 * b)), kind=FLOAT, scope=PRIVATE)  # fmt: skip
unary("log1p_exp", "log(1 + exp(x))", "math::log1p_exp(x)", lambda x: x.sigmoid(), scope=PRIVATE)


def _over_length(side: Symbol, length: Symbol) -> Symbol:
    """side / length, and 0 at the origin."""
    return side / where(length.eq(0), 1, length)


def _turning(side: Symbol, a: Symbol, b: Symbol) -> Symbol:
    """side / (a^2 + b^2), without forming the squares."""
    return where(a.hypot(b).eq(0), 0, _over_length(_over_length(side, a.hypot(b)), a.hypot(b)))


def _lead(a: Symbol, b: Symbol) -> Symbol:
    """a - b, whose sigmoid is a's share. Two -inf get nothing, as in logsumexp; two +inf get a half each."""
    return where(a.isinf(), where(a.eq(b), a.clamp_max(0), a - b), a - b)


def _sinc_slope(x: Symbol) -> Symbol:
    """Near zero the closed form cancels, so the Taylor series stands in."""
    square = x.clamp(-0.5, 0.5).square()
    series: Symbol | float = 0
    for k in range(11, 0, -1):
        series = square * series + 2 * k * (-(math.pi**2)) ** k / math.factorial(2 * k + 1)
    return where(x.abs() < 0.5, x * series, (x.cos_pi() - x.sinc()) / where(x.abs() < 0.5, 1, x))


binary("hypot", "sqrt(input^2 + other^2), without overflow.", "math::hypot(a, b)",
       lambda a, y: where(y.eq(0), 0, _over_length(a, y)), lambda b, y: where(y.eq(0), 0, _over_length(b, y)),
       kind=FLOAT)  # fmt: skip
binary(
    "atan2",
    "The angle of the point (other, input).",
    "math::atan2(a, b)",
    lambda a, b: _turning(b, a, b),
    lambda a, b: _turning(-a, a, b),
    kind=FLOAT,
    aliases="arctan2",
)
binary("logaddexp", "log(exp(input) + exp(other)), without overflow.", "math::logaddexp(a, b)",
       lambda a, b: _lead(a, b).sigmoid(), lambda a, b: _lead(b, a).sigmoid(), kind=FLOAT)  # fmt: skip
binary("logaddexp2", "log2(2^a + 2^b)", "math::logaddexp2(a, b)", lambda a, b: (_lead(a, b) * math.log(2)).sigmoid(),
       lambda a, b: (_lead(b, a) * math.log(2)).sigmoid(), kind=FLOAT, scope=PRIVATE)  # fmt: skip
binary("xlogy", "input * log(other), or 0 if the input is.", "choose((a == 0) & (b == b), T(0), a * math::log(b))",
       lambda a, b: where(a.eq(0), where(b <= 0, 1, b), b).log(),
       lambda a, b: a / where(a.eq(0), where(b.eq(0), 1, b), b), kind=FLOAT)  # fmt: skip
binary("xlog1py", "a log(1 + b)", "choose((a == 0) & (b == b), T(0), a * math::log1p(b))",
       lambda a, b: where(a.eq(0), where(b <= -1, 0, b), b).log1p(),
       lambda a, b: a / where(a.eq(0), where(b.eq(-1), 1, 1 + b), 1 + b), kind=FLOAT, scope=PRIVATE)  # fmt: skip
unary("asinh", "The inverse hyperbolic sine.", "math::asinh(x)", lambda x: 1 / x.hypot(1), aliases="arcsinh")
unary(
    "acosh",
    "The inverse hyperbolic cosine.",
    "math::acosh(x)",
    lambda x: (x - 1).rsqrt() / (x + 1).sqrt(),
    aliases="arccosh",
)
unary(
    "atanh", "The inverse hyperbolic tangent.", "math::atanh(x)", lambda x: 1 / ((1 - x) * (1 + x)), aliases="arctanh"
)
unary("logit", "log(x / (1 - x))", "math::logit(x)", lambda x: 1 / (x * (1 - x)), scope=PRIVATE)
unary("sinc", "sin(pi input) / (pi input), and 1 at 0.", "math::sinc(x)", _sinc_slope)
unary("cos_pi", "cos(pi x)", "math::half_turns(x).cos.high", lambda x: x * x.sinc() * -(math.pi**2), scope=PRIVATE)

routines("sin cos tan", "quick::{}(x)")
routines("exp2 log2 log10 asin acos atan atan2 sinh cosh asinh acosh atanh logit logaddexp")
routines("sinc cos_pi logaddexp2", wide=True)
