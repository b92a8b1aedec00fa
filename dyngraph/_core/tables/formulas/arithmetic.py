"""Arithmetic and rounding."""

from ..rows import (
    ARITHMETIC,
    FLOAT,
    INTEGER,
    NUMBER,
    PRIVATE,
    SIGNED,
    binary,
    routines,
    ternary,
    unary,
    with_small_loops,
)
from ..symbols import Symbol, in_turn, where, whole

binary("add", "a + b", "a + b", 1, 1, scope=PRIVATE)
binary("sub", "a - b", "a - b", 1, -1, kind=SIGNED, scope=PRIVATE)
binary("mul", "input * other.", "a * b", lambda b: b, lambda a: a, aliases="multiply")
binary("div", "a / b", "a / b", lambda b: 1 / b, lambda a, b: in_turn(-(a / b), 1 / b), kind=FLOAT, scope=PRIVATE)
# It differentiates as a plain product, but a zero `a` still stops an incoming gradient `g` that is not finite.
binary("chain", "a * b, or 0 if a is", "choose(a == 0, T(0), a * b)", lambda b: b, lambda g, a: whole(g.chain_both(a)),
       scope=PRIVATE)  # fmt: skip
binary("chain_both", "a * b, or 0 if either is", "choose((a == 0) | (b == 0), T(0), a * b)",
       lambda g, b: whole(g.chain_both(b)), lambda g, a: whole(g.chain_both(a)), kind=FLOAT,
       scope=PRIVATE)  # fmt: skip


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
unary("conj_physical", "the conjugate", "x", 1, NUMBER, PRIVATE)
unary(
    "square",
    "input * input.",
    "x * x",
    lambda x: 2 * x,
    ARITHMETIC,
    in_place_at="dyngraph Tensor",
    autocast="float32 on cuda",
)
unary("zeroth_power", "x ** 0", "T(1)", 0, NUMBER, PRIVATE)
unary("first_power", "x ** 1", "x", 1, NUMBER, PRIVATE)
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
# A number that overflows when it is scaled up has no digits at that place.
unary("round_to", "to a multiple of down / up",
      lambda x, up, down: where((x * up).isinf(), x, (x * up / down).round() * down / up),
      0, scope=PRIVATE, up=None, down=None)  # fmt: skip
unary("frac", "The fractional part, with the sign of the input.", "x - math::trunc(x)", 1)
ternary("addcmul", "a + value b c", "a + value * b * c", 1, lambda c, value: value * c, lambda b, value: value * b,
        kind=SIGNED, value=None)  # fmt: skip
ternary("addcdiv", "a + value b / c", "a + value * b / c", 1, lambda c, value: in_turn(value, 1 / c),
        lambda b, c, value: in_turn(-value * (b / c), 1 / c), kind=FLOAT, value=None)  # fmt: skip
ternary("lerp", "from a to b", "choose(c < T(0.5), a + c * (b - a), b - (b - a) * (1 - c))", lambda c: 1 - c,
        lambda c: c, lambda a, b: b - a, kind=FLOAT)  # fmt: skip
binary("gcd", "the greatest common divisor", "math::gcd(a, b)", kind=INTEGER, scope=PRIVATE)
binary("lcm", "the least common multiple", "math::fabs(math::trunc_divide(a, math::gcd(a, b)) * b)", kind=INTEGER,
       scope=PRIVATE)  # fmt: skip

routines("floor_divide trunc_divide remainder fmod", "quick::{}(a, b)")
routines("pow")
with_small_loops("add sub mul add_scaled neg abs sign square")
