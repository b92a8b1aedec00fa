"""What the pointwise rows mean for complex operands. A row that is not named here refuses them.

The gradient of a real loss by `x + iy` is its gradient by `x` plus `i` times that by `y`.
"""

import math

from .rows import ROWS, Domain, Gradient, Kind, Row, Scope, add_row, gradient_of, routines
from .symbols import Expression, Formula, Symbol, argument_names, trace, where

# The name of a row's complex twin begins with this.
PREFIX = "complex_"


def _in_twins(expression: Expression) -> Expression:
    if not isinstance(expression, Symbol) or not expression.arguments:
        return expression
    name = expression.name if expression.name == "where" else PREFIX + expression.name
    return Symbol(name, *map(_in_twins, expression.arguments))


def _conj(expression: Expression) -> Expression:
    return Symbol("conj_physical", expression) if isinstance(expression, Symbol) else expression.conjugate()


def _conjugate_slope(gradient: Expression) -> Expression:
    """From what `chain` makes of `g` and a slope, the same for the slope's conjugate."""
    if not isinstance(gradient, Symbol) or not gradient.arguments:
        return gradient
    if gradient.name == "where":
        return Symbol("where", gradient.arguments[0], *map(_conjugate_slope, gradient.arguments[1:]))
    incoming, factor = gradient.arguments
    return Symbol(gradient.name, _conjugate_slope(incoming), _conj(factor))


def _add_twin(row: Row, value: str | Formula | None, gradients: list[Gradient], domain: Domain) -> None:
    formula = f"op::{row.name}_<T>({', '.join((*row.operands, *row.params))})" if value is None else value
    twin = row._replace(
        name=PREFIX + row.name,
        value=formula if isinstance(formula, str) else _in_twins(trace(formula)),
        gradients=tuple(each._replace(expression=_in_twins(each.expression)) for each in gradients),
        scope=Scope.PRIVATE,
        domain=domain,
        routine=None,
    )
    add_row(twin)


def holomorphic(names: str, value: str | Formula | None = None, *slopes: Formula | float) -> None:
    """Rows whose gradient is `g * conj(slope)`. The value and the slopes are the real ones, unless they are given."""
    for row in map(ROWS.__getitem__, names.split()):
        gradients = [gradient_of(slope, (*row.operands, "y")) for slope in slopes] or row.gradients
        conjugated = [each._replace(expression=_conjugate_slope(each.expression)) for each in gradients]
        _add_twin(row, value, conjugated, Domain.COMPLEX)


def general(
    name: str, value: str | Formula, *gradients: Formula, domain: Domain = Domain.COMPLEX, kind: Kind = Kind.FLOAT
) -> None:
    """Any other row, with each operand's whole gradient as a formula in `g`. It need not have a real twin."""
    operands = ("a", "b") if len(gradients) == 2 else ("x",)
    row = ROWS.get(name) or Row(name, "", operands, {}, "", (), kind, Scope.PRIVATE, {}, 0, {})
    reads = [tuple(each for each in (*row.operands, "y") if each in argument_names(formula)) for formula in gradients]
    _add_twin(row, value, list(map(Gradient, map(trace, gradients), reads)), domain)


def _sinc_slope(x: Symbol) -> Symbol:
    """Near zero the closed form cancels, so the Taylor series stands in."""
    square = where(x.is_small(), x, 0).square()
    series: Symbol | float = 0
    for k in range(11, 0, -1):
        series = square * series + 2 * k * (-(math.pi**2)) ** k / math.factorial(2 * k + 1)
    return where(x.is_small(), x * series, ((x * math.pi).cos() - x.sinc()) / where(x.is_small(), 1, x))


def add_complex_rows() -> None:
    holomorphic("add sub mul div chain_div add_scaled neg square cube reciprocal addcmul addcdiv")
    holomorphic("chain", None, lambda b: b, lambda g, a: where(a.eq(0), where(g.isfinite(), a, 0), a))
    holomorphic("zeroth_power first_power trapezoid")
    holomorphic("where", None, 0, lambda a: where(a.ne(0), 1, 0), lambda a: where(a.ne(0), 0, 1))
    holomorphic("eq ne logical_and logical_or logical_xor logical_not isnan")
    holomorphic("sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sin cos tan atan sinh cosh atanh")
    holomorphic("tanh", None, lambda y: 1 - y.square())
    holomorphic("sigmoid", None, lambda y: y * (1 - y))
    # The roots are taken apart, so that each slope has the branch cuts of its function.
    holomorphic("asin", None, lambda x: (1 - x).rsqrt() * (1 + x).rsqrt())
    holomorphic("acos", None, lambda x: -(1 - x).rsqrt() * (1 + x).rsqrt())
    holomorphic("asinh", None, lambda y: 1 / y.cosh())
    holomorphic("acosh")
    holomorphic(
        "pow",
        None,
        lambda a, b: b.chain(a.pow(where(b.eq(0), where(a.eq(0), 1, b - 1), b - 1))),
        lambda a, y: y * where(a.eq(0), 1, a).log(),
    )
    holomorphic("logaddexp", None, lambda a, b: (a - b).sigmoid(), lambda a, b: (b - a).sigmoid())
    holomorphic("isinf", "(math::fabs(x.real) == math::INF) | (math::fabs(x.imag) == math::INF)")
    holomorphic("isfinite", "(math::fabs(x.real) < math::INF) & (math::fabs(x.imag) < math::INF)")
    general("is_small", "math::fabs(x) < 0.5", kind=Kind.PREDICATE)
    holomorphic("sinc", None, _sinc_slope)
    holomorphic("lerp", lambda a, b, c: where(c.is_small(), a + c * (b - a), b - (b - a) * (1 - c)))

    general("conj_physical", "math::conj(x)", lambda g: _conj(g))
    general("abs", "math::fabs(x)", lambda g, x: g.chain(x.sgn()), domain=Domain.COMPLEX_TO_REAL)
    general(
        "angle",
        "math::atan2(x.imag, x.real)",
        lambda g, x: where(x.eq(0), 0, (g * 1j).chain_div(_conj(x))),
        domain=Domain.COMPLEX_TO_REAL,
    )
    general("sgn", "math::sgn(x)", lambda g, x, y: where(x.eq(0), 0, (g - y * y * _conj(g)).chain_div(2 * x.abs())))
    # Their operands are real, so only the real part of a gradient counts.
    general("from_parts", "T(a.real, b.real)", lambda g: g, lambda g: g.swap_parts())
    general("swap_parts", "T(x.imag, x.real)", lambda g: g.swap_parts())
    general(
        "polar",
        "math::polar(a.real, b.real)",
        lambda g, b: g.chain((b * -1j).exp()),
        lambda g, y: g.chain(_conj(y * 1j)),
    )
    quick = "sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh sigmoid"
    for name in (*quick.split(), "asin", "acos", "atan", "asinh", "acosh", "atanh"):
        routines(PREFIX + name, "quick::{}(x)", wide=True)
    routines(PREFIX + "pow", "quick::pow(a, b)", wide=True)
    routines(PREFIX + "polar", "quick::polar(a.real, b.real)", wide=True)
