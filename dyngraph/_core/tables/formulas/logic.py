"""Comparison, logic, selection, and the bits of numbers."""

import math

from ..rows import (
    CHOICE,
    FLOAT,
    INTEGER,
    PREDICATE,
    PRIVATE,
    SELECT,
    binary,
    routines,
    ternary,
    unary,
    with_small_loops,
)
from ..symbols import Symbol, in_turn, where

# Comparison and logic

_SPELLED_OUT = {"ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"}
for _name, _sign in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    binary(_name, f"Whether input {_sign} other.", f"a {_sign} b", kind=PREDICATE, operators=f"__{_name}__",
           aliases=_SPELLED_OUT.get(_name, ""))  # fmt: skip
for _name, _sign in {"and": "&", "or": "|", "xor": "^"}.items():
    binary(f"bitwise_{_name}", f"input {_sign} other.", f"a {_sign} b", kind=INTEGER,
           operators=f"__{_name}__ __r{_name}__ __i{_name}__")  # fmt: skip
    binary(f"logical_{_name}", f"(input != 0) {_sign} (other != 0).", f"(a != 0) {_sign} (b != 0)", kind=PREDICATE)
binary("logical_equal", "both or neither", "(a != 0) == (b != 0)", kind=PREDICATE, scope=PRIVATE)
unary("bitwise_not", "~x", "~x", kind=INTEGER, scope=PRIVATE)
unary("logical_not", "Whether the input is zero.", "x == 0", kind=PREDICATE)
unary("isnan", "Whether the input is NaN.", "x != x", kind=PREDICATE)
unary("isinf", "Whether the input is infinite.", "math::is_infinite(x)", kind=PREDICATE)
unary("isfinite", "Whether the input is neither infinite nor NaN.", "(x == x) & !math::is_infinite(x)", kind=PREDICATE)
unary("isposinf", "Whether the input is +inf.", "math::is_infinite(x) & (x > 0)", kind=PREDICATE, scope=PRIVATE)
unary("isneginf", "Whether the input is -inf.", "math::is_infinite(x) & (x < 0)", kind=PREDICATE, scope=PRIVATE)
binary(
    "isclose",
    "|a - b| <= atol + rtol |b|",
    "(a == b) | (math::fabs(a - b) <= atol + rtol * math::fabs(b)) & !math::is_infinite(a - b)"
    " | (equal_nan != 0) & (a != a) & (b != b)",
    kind=PREDICATE,
    scope=PRIVATE,
    rtol=None,
    atol=None,
    equal_nan=None,
)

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
binary("fmax", "The larger, ignoring a NaN.", "choose((a >= b) | (b != b), a, b)",
       lambda a, b: where(b.isnan(), 1, where(a >= b, 1, 0)), lambda a, b: where(b.isnan(), 0, where(a >= b, 0, 1)),
       kind=CHOICE)  # fmt: skip
binary("fmin", "The smaller, ignoring a NaN.", "choose((a <= b) | (b != b), a, b)",
       lambda a, b: where(b.isnan(), 1, where(a <= b, 1, 0)), lambda a, b: where(b.isnan(), 0, where(a <= b, 0, 1)),
       kind=CHOICE)  # fmt: skip
binary("heaviside", "0, b or 1 by the sign of a", "choose(a == 0, b, choose(a > 0, T(1), T(0)))", 0,
       lambda a: where(a.eq(0), 1, 0), scope=PRIVATE)  # fmt: skip

# Bits

unary("signbit", "Whether the sign bit is set, as it is in -0.0.", "math::signbit(x)", kind=PREDICATE)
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
binary("ldexp", "a 2^b", "math::ldexp(a, b)",
       lambda b: in_turn((b * 0.5).floor().exp2(), (b - (b * 0.5).floor()).exp2()), lambda y: y * math.log(2),
       kind=FLOAT, scope=PRIVATE)  # fmt: skip
unary("binary_exponent", "frexp's exponent", "math::binary_exponent(x)", 0, scope=PRIVATE)
unary("mantissa", "frexp's mantissa", "math::mantissa(x)", lambda x: (-x.binary_exponent()).exp2(), scope=PRIVATE)

routines("ldexp", wide=True)
routines("binary_exponent mantissa")
with_small_loops("eq ne lt le gt ge where maximum minimum clamp_min clamp_max clamp")
with_small_loops("bitwise_and bitwise_or bitwise_xor bitwise_not bitwise_left_shift bitwise_right_shift")
