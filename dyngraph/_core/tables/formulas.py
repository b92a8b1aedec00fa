"""The table of pointwise operations. A row yields its kernels, gradients, function, methods, stub and docstring.

A value may call the rows above it, and a slope any row without params. `a.chain(b)` is `a * b`, but zero where `a`
is zero, even if `b` is infinite.
"""

import math

from .complex import add_complex_rows
from .rows import ROWS, SPECIAL_CASES, Kind, Scope, activation, binary, special_case, ternary, unary
from .symbols import Symbol, in_turn, where

__all__ = ["ROWS", "SPECIAL_CASES"]

FLOAT, NUMBER, SIGNED, INTEGER, PREDICATE, SELECT, CHOICE, ARITHMETIC = Kind
BOTH, PRIVATE = Scope.BOTH, Scope.PRIVATE

# Arithmetic

binary("add", "a + b", "a + b", 1, 1, scope=PRIVATE)
binary("sub", "a - b", "a - b", 1, -1, kind=SIGNED, scope=PRIVATE)
binary("mul", "input * other.", "a * b", lambda b: b, lambda a: a, aliases="multiply")
binary("div", "a / b", "a / b", lambda b: 1 / b, lambda a, b: in_turn(-(a / b), 1 / b), kind=FLOAT, scope=PRIVATE)
# It differentiates as a plain product, but a zero `a` still stops an incoming gradient `g` that is not finite.
binary("chain", "a * b, or 0 if a is", "choose(a == 0, T(0), a * b)", lambda b: b,
       lambda g, a: where(a.eq(0), where(g.isfinite(), a, 0), a), scope=PRIVATE)  # fmt: skip


def _divisor_slope(g: Symbol, a: Symbol, b: Symbol) -> Symbol:
    slope = in_turn(-a.chain_div(b), 1 / b)
    return where(a.eq(0), where(g.isfinite(), slope, 0), slope)


binary("chain_div", "a / b, or 0 if a is", "choose(a == 0, T(0), a / b)", lambda b: 1 / b, _divisor_slope, kind=FLOAT,
       scope=PRIVATE)  # fmt: skip
binary("add_scaled", "a + alpha b", "a + alpha * b", 1, lambda alpha: alpha, scope=PRIVATE, alpha=None)
binary("floor_divide", "a // b", "math::floor_divide(a, b)", 0, 0, kind=SIGNED, scope=PRIVATE)
binary("trunc_divide", "a / b, toward zero", "math::trunc_divide(a, b)", 0, 0, kind=SIGNED, scope=PRIVATE)
binary("remainder", "a % b", "math::remainder(a, b)", 1, lambda a, b: -a.floor_divide(b), kind=SIGNED, scope=PRIVATE)
binary("fmod", "C's a % b", "math::fmod(a, b)", 1, lambda a, b: -a.trunc_divide(b), kind=SIGNED, scope=PRIVATE)
binary(
    "pow",
    "a ** b",
    "math::pow(a, b)",
    lambda a, b: b.chain(a.pow(where(b.eq(0), where(a.eq(0), 1, b - 1), b - 1))),
    lambda a, b, y: y * where(a.eq(0), where(b >= 0, 1, a), a).log(),
    scope=PRIVATE,
)
unary("neg", "-input.", "-x", -1, SIGNED, aliases="negative", in_place_at="dyngraph Tensor")
unary(
    "abs",
    "The magnitude.",
    "math::fabs(x)",
    lambda x: where(x > 0, 1, where(x < 0, -1, 0)),
    SIGNED,
    aliases="absolute __abs__",
    in_place_at="dyngraph Tensor",
)
unary("sign", "-1, 0 or 1 by the sign; 0 for NaN.", "choose(x > 0, T(1), choose(x < 0, T(-1), T(0)))", 0, NUMBER)
unary("sgn", "input / |input|, and 0 at 0. For a real number that is `sign`.", lambda x: x.sign(), 0, NUMBER)
unary("angle", "The angle from the positive real axis, from -pi to pi.",
      "choose(x < 0, T(wide::PI), choose(x != x, x, T(0)))", 0)  # fmt: skip
unary("conj_physical", "The complex conjugate.", "x", 1, NUMBER, in_place_at="dyngraph Tensor")
unary(
    "square",
    "input * input.",
    "x * x",
    lambda x: 2 * x,
    ARITHMETIC,
    in_place_at="dyngraph Tensor",
    autocast="float32 on cuda",
)
unary("cube", "x ** 3", "x * x * x", lambda x: 3 * x.square(), NUMBER, PRIVATE)
unary(
    "reciprocal",
    "1 / input.",
    "1 / x",
    lambda y: in_turn(-y, y),
    in_place_at="dyngraph Tensor",
    autocast="float32 on cuda",
)
unary("sqrt", "The square root.", "math::sqrt(x)", lambda y: 0.5 / y, in_place_at="dyngraph Tensor")
unary(
    "rsqrt",
    "1 / sqrt(input).",
    "1 / math::sqrt(x)",
    lambda y: in_turn(-0.5 * y, y, y),
    in_place_at="dyngraph Tensor",
    autocast="float32 on cuda",
)
unary("floor", "Round down.", "math::floor(x)", 0, SIGNED)
unary("ceil", "Round up.", "math::ceil(x)", 0, SIGNED)
unary("trunc", "Round toward zero.", "math::trunc(x)", 0, SIGNED, aliases="fix")
unary("round", "to the nearest, halves to even", "math::rint(x)", 0, SIGNED, PRIVATE)
unary("frac", "The fractional part, with the sign of the input.", "x - math::trunc(x)", 1)
ternary("addcmul", "a + value b c", "a + value * b * c", 1, lambda c, value: value * c, lambda b, value: value * b,
        kind=SIGNED, value=None)  # fmt: skip
ternary("addcdiv", "a + value b / c", "a + value * b / c", 1, lambda c, value: in_turn(value, 1 / c),
        lambda b, c, value: in_turn(-value * (b / c), 1 / c), kind=FLOAT, value=None)  # fmt: skip
ternary("lerp", "from a to b", "choose(c < T(0.5), a + c * (b - a), b - (b - a) * (1 - c))", lambda c: 1 - c,
        lambda c: c, lambda a, b: b - a, kind=FLOAT)  # fmt: skip

# Comparison and logic

_SPELLED_OUT = {"ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"}
for _name, _sign in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    binary(_name, f"Whether input {_sign} other.", f"a {_sign} b", kind=PREDICATE, operators=f"__{_name}__",
           aliases=_SPELLED_OUT.get(_name, ""))  # fmt: skip
for _name, _sign in {"and": "&", "or": "|", "xor": "^"}.items():
    binary(f"bitwise_{_name}", f"input {_sign} other.", f"a {_sign} b", kind=INTEGER,
           operators=f"__{_name}__ __r{_name}__ __i{_name}__")  # fmt: skip
    binary(f"logical_{_name}", f"(input != 0) {_sign} (other != 0).", f"(a != 0) {_sign} (b != 0)", kind=PREDICATE)
unary("bitwise_not", "~x", "~x", kind=INTEGER, scope=PRIVATE)
unary("logical_not", "Whether the input is zero.", "x == 0", kind=PREDICATE)
unary("isnan", "Whether the input is NaN.", "x != x", kind=PREDICATE)
unary("isinf", "Whether the input is infinite.", "math::fabs(x) == math::INF", kind=PREDICATE)
unary("isfinite", "Whether the input is neither infinite nor NaN.", "math::fabs(x) < math::INF", kind=PREDICATE)

# Selection. At a tie or a bound the slopes still add up to one.

ternary("where", "b if a, else c", "choose(a != 0, b, c)", 0, lambda a: where(a, 1, 0), lambda a: where(a, 0, 1),
        kind=SELECT)  # fmt: skip


def _wins(a: Symbol, b: Symbol) -> Symbol:
    return where(a < b, 0, where(a.eq(b), 0.5, 1))


binary("maximum", "The larger; NaN if either is.", "math::maximum(a, b)", _wins, lambda a, b: _wins(b, a),
       kind=CHOICE)  # fmt: skip
binary("minimum", "The smaller; NaN if either is.", "math::minimum(a, b)", lambda a, b: _wins(b, a), _wins,
       kind=CHOICE)  # fmt: skip
binary(
    "clamp_min",
    "Raise the input to at least `other`.",
    "math::maximum(a, b)",
    lambda a, b: where(a >= b, 1, 0),
    lambda a, b: where(a < b, 1, 0),
    kind=CHOICE,
    in_place_at="dyngraph Tensor",
    keywords={"min": "other"},
)
binary(
    "clamp_max",
    "Lower the input to at most `other`.",
    "math::minimum(a, b)",
    lambda a, b: where(a <= b, 1, 0),
    lambda a, b: where(a > b, 1, 0),
    kind=CHOICE,
    in_place_at="dyngraph Tensor",
    keywords={"max": "other"},
)
ternary(
    "clamp",
    "a, kept between b and c",
    "math::minimum(math::maximum(a, b), c)",
    lambda a, b, c: where(a >= b, where(a <= c, 1, 0), 0),
    lambda a, b, c: where(a < b, where(b <= c, 1, 0), 0),
    lambda a, b, c: where(a.maximum(b) > c, 1, 0),
    kind=CHOICE,
)

# Transcendental functions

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
    lambda y: 1 - y.square(),
    in_place_at="dyngraph Tensor",
)
unary(
    "sigmoid",
    "1 / (1 + exp(-input)).",
    "math::sigmoid(x)",
    lambda y: y * (1 - y),
    in_place_at="dyngraph Tensor",
)
unary("erf", "The error function.", "math::erf(x)", lambda x: x.bell() * (2 / math.sqrt(math.pi)))
unary("erfc", "1 - erf(input).", "math::erfc(x)", lambda x: x.bell() * (-2 / math.sqrt(math.pi)))
unary("bell", "exp(-x^2)", "math::bell(x, T(1))", lambda x, y: -2 * y.chain(x), scope=PRIVATE)
unary("gaussian", "exp(-x^2 / 2)", "math::gaussian(x)", lambda x, y: -y.chain(x), scope=PRIVATE)
unary("normal_cdf", "P(Z < x)", "math::normal_cdf(x)", lambda x: x.gaussian() * math.tau**-0.5, scope=PRIVATE)
unary("log1p_exp", "log(1 + exp(x))", "math::log1p_exp(x)", lambda x: x.sigmoid(), scope=PRIVATE)

# Functions of two operands, inverses and special functions


def _over_length(side: Symbol, length: Symbol) -> Symbol:
    """side / length, and 0 at the origin."""
    return side / where(length.eq(0), 1, length)


def _turning(side: Symbol, a: Symbol, b: Symbol) -> Symbol:
    """side / (a^2 + b^2), without forming the squares."""
    return where(a.hypot(b).eq(0), 0, _over_length(_over_length(side, a.hypot(b)), a.hypot(b)))


def _share(a: Symbol, b: Symbol) -> Symbol:
    """exp(a) / (exp(a) + exp(b)). Two -inf get nothing, as in logsumexp; two +inf get a half each."""
    return where(a.isinf(), where(a.eq(b), a.clamp_max(0), a - b), a - b).sigmoid()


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
binary("logaddexp", "log(exp(input) + exp(other)), without overflow.", "math::logaddexp(a, b)", _share,
       lambda a, b: _share(b, a), kind=FLOAT)  # fmt: skip
binary("xlogy", "input * log(other), or 0 if the input is.", "choose((a == 0) & (b == b), T(0), a * math::log(b))",
       lambda a, b: where(a.eq(0), where(b <= 0, 1, b), b).log(),
       lambda a, b: a / where(a.eq(0), where(b.eq(0), 1, b), b), kind=FLOAT)  # fmt: skip
binary("xlog1py", "a log(1 + b)", "choose((a == 0) & (b == b), T(0), a * math::log1p(b))",
       lambda a, b: where(a.eq(0), where(b <= -1, 0, b), b).log1p(),
       lambda a, b: a / where(a.eq(0), where(b.eq(-1), 1, 1 + b), 1 + b), kind=FLOAT, scope=PRIVATE)  # fmt: skip
binary("fmax", "The larger, ignoring a NaN.", "choose((a >= b) | (b != b), a, b)",
       lambda a, b: where(b.isnan(), 1, where(a >= b, 1, 0)), lambda a, b: where(b.isnan(), 0, where(a >= b, 0, 1)),
       kind=CHOICE)  # fmt: skip
binary("fmin", "The smaller, ignoring a NaN.", "choose((a <= b) | (b != b), a, b)",
       lambda a, b: where(b.isnan(), 1, where(a <= b, 1, 0)), lambda a, b: where(b.isnan(), 0, where(a <= b, 0, 1)),
       kind=CHOICE)  # fmt: skip
unary("signbit", "Whether the sign bit is set, as it is in -0.0.", "math::copysign(1.0, double(x)) < 0", kind=PREDICATE)
binary("copysign", "The magnitude of the input with the sign of `other`.", "math::copysign(a, b)",
       lambda a, b: where(b.signbit(), -a.sign(), a.sign()), 0, kind=FLOAT)  # fmt: skip
binary("nextafter", "the next float", "math::nextafter(a, b)", lambda a, b: where(a.eq(b), 0, 1), 0, kind=FLOAT,
       scope=PRIVATE)  # fmt: skip
unary(
    "nan_to_num",
    "x, with stand-ins for what is not finite",
    lambda x, nan, posinf, neginf: where(x.isnan(), nan, where(x.isinf(), where(x > 0, posinf, neginf), x)),
    lambda x: where(x.isfinite(), 1, 0),
    scope=PRIVATE,
    nan=None,
    posinf=None,
    neginf=None,
)
binary(
    "bitwise_left_shift",
    "input << other.",
    "math::shift_left(a, b)",
    kind=INTEGER,
    operators="__lshift__ __rlshift__ __ilshift__",
)
binary(
    "bitwise_right_shift",
    "input >> other, which keeps the sign.",
    "math::shift_right(a, b)",
    kind=INTEGER,
    operators="__rshift__ __rrshift__ __irshift__",
)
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
unary(
    "erfinv",
    "The inverse of erf.",
    "math::erfinv(x)",
    lambda y: math.sqrt(math.pi) / 2 / y.bell(),
    autocast="float32 on cuda",
)
unary("logit", "log(x / (1 - x))", "math::logit(x)", lambda x: 1 / (x * (1 - x)), scope=PRIVATE)
unary("sinc", "sin(pi input) / (pi input), and 1 at 0.", "math::sinc(x)", _sinc_slope)
unary("cos_pi", "cos(pi x)", "T(wide::half_turns(x).cos)", lambda x: x * x.sinc() * -(math.pi**2), scope=PRIVATE)
unary("lgamma", "The logarithm of the gamma function's magnitude.", "math::lgamma(x)", lambda x: x.digamma())
unary("digamma", "The derivative of lgamma.", "math::digamma(x)", lambda x: x.polygamma(1))
binary("polygamma", "digamma's derivative of the order b", "T(math::polygamma(a, int(b)))",
       lambda a, b: a.polygamma(b + 1), 0, kind=FLOAT, scope=PRIVATE)  # fmt: skip

# Bessel functions of the order b, and polynomials of the degree b. The operand c counts derivatives, so that those of
# every order are right at zero and in the tails, where the closed forms cancel.


def _derivatives(name: str, call: str) -> None:
    ternary(name, f"the c-th derivative of {name}", f"T(special::{call})",
            lambda a, b, c: Symbol(name, a, b, c + 1), 0, 0, kind=FLOAT)  # fmt: skip


for _name in ("bessel_j", "bessel_y", "bessel_i", "bessel_k", "scaled_bessel_i", "scaled_bessel_k"):
    _derivatives(_name, f"{_name}(a, int(b), int(c))")
for _kind, _name in enumerate("tuvw", 1):
    _derivatives(f"chebyshev_{_name}", f"chebyshev(a, b, int(c), {_kind})")
_derivatives("hermite_h", "hermite(a, b, int(c), 2)")
_derivatives("hermite_he", "hermite(a, b, int(c), 1)")
_derivatives("laguerre_l", "laguerre(a, b, int(c))")
_derivatives("legendre_p", "legendre(a, b, int(c))")
binary("spherical_bessel_j0", "the b-th derivative of sin(a) / a", "T(special::spherical_bessel_j0(a, int(b)))",
       lambda a, b: a.spherical_bessel_j0(b + 1), 0, kind=FLOAT, scope=PRIVATE)  # fmt: skip
unary("airy_ai", "Ai(x)", "T(special::airy(x).first)", lambda x: x.airy_slope(), scope=PRIVATE)
unary("airy_slope", "Ai'(x)", "T(special::airy(x).second)", lambda x: x.airy_ai().chain(x), scope=PRIVATE)


def _density_slope(a: Symbol, b: Symbol, c: Symbol) -> Symbol:
    """The difference of two densities cancels for a large `a`, so it serves only where the ratio cannot."""
    y, divisor = a.gamma_density(b, c), where(b.eq(0), 1, b)
    ratio = (y.chain(a - 1 - b) + c.chain(a.gamma_density(b, c - 1))) / divisor
    return where(b.eq(0), (a - 1).gamma_density(b, c) - where(y.isinf(), 0, y), ratio)


# Here c counts derivatives in a.
ternary("igamma", "P(a, b)", "T(special::incomplete_gamma(a, b, int(c), false))", lambda a, b, c: a.igamma(b, c + 1),
        lambda a, b, c: a.gamma_density(b, c), 0, kind=FLOAT)  # fmt: skip
ternary("igammac", "Q(a, b)", "T(special::incomplete_gamma(a, b, int(c), true))", lambda a, b, c: a.igammac(b, c + 1),
        lambda a, b, c: -a.gamma_density(b, c), 0, kind=FLOAT)  # fmt: skip
ternary("gamma_density", "b^(a - 1) exp(-b) / Gamma(a)", "T(special::gamma_density(a, b, int(c)))",
        lambda a, b, c: a.gamma_density(b, c + 1), _density_slope, 0, kind=FLOAT)  # fmt: skip
ternary("zeta", "the sum of (b + k)^-a", "T(special::zeta(a, b, int(c)))", lambda a, b, c: a.zeta(b, c + 1),
        lambda a, b, c: -(a * (a + 1).zeta(b, c) + c * (a + 1).zeta(b, c - 1)), 0, kind=FLOAT)  # fmt: skip

# Activations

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
    at="nn.functional dyngraph",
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

add_complex_rows()
