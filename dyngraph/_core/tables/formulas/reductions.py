"""The terms that reductions add up, and the pointwise steps of their results and gradients."""

from ..rows import FLOAT, NUMBER, PREDICATE, PRIVATE, composite, ternary, unary
from ..symbols import Formula, Symbol, where

unary("is_nonzero", "x != 0", "x != 0", kind=PREDICATE, scope=PRIVATE)
unary("is_number", "x == x", "x == x", kind=PREDICATE, scope=PRIVATE)
composite("zero_for_nan", lambda x: where(x.isnan(), 0, x))
# NaN unless low <= x < inf, so that `all_finite` can tell.
composite("only_from", lambda x, *, low: where(x.abs() >= low, x, x / 0))

# Extremes. Here b is the extreme of a, and NaN if any is.

composite("is_extreme", lambda a, b: a.eq(b).logical_or(a.isnan()), PREDICATE)
composite("at_extreme", lambda a, b, c: where(a.is_extreme(b), c, 0), FLOAT)
composite("place_of_extreme", lambda a, b, c, *, beyond: where(a.is_extreme(b), c, beyond), NUMBER)

# logsumexp, with b as the largest a.

composite("relative_exp", lambda a, b: (a - where(b.isneginf(), 0, b)).exp())
composite("log_total", lambda a, b: where(b.isinf(), b, a.log() + b))
composite("logsumexp_gradient", lambda a, b, c: c.chain(a.relative_exp(b)))

# Variances and norms. At a norm of zero the gradient is 0.

# Halved, since a distance from the mean b can be twice the largest float. c is what the mean's rounding leaves over.
composite("half_deviation", lambda a, b, c: (b * -0.5 + 0.5 * a) - c)
composite("scaled_by", lambda a, b: b.chain(a))
composite("l1_gradient", lambda a, b: a.sign().chain(b))
composite("l2_gradient", lambda a, b, c: where(b.eq(0), 0, c).chain(a / where(b.eq(0), 1, b)))
composite("relative_power", lambda a, b, *, p: (a.abs() / b).pow(p))


def _norm_gradient(x: Symbol, norm: Symbol, g: Symbol, p: Symbol) -> Symbol:
    ratio = where(x.eq(0), 1, x.abs() / where(norm.eq(0), 1, norm))
    return where(norm.eq(0), 0, x.sign().chain(g)).chain(ratio.pow(p - 1))


composite("lp_gradient", lambda a, b, c, *, p: _norm_gradient(a, b, c, p))

# Distances from a to b, where c is the distance or its scale, and d its gradient.

composite("distance_power", lambda a, b, c, *, p: ((a - b).abs() / c).pow(p))
composite("distance_size", lambda a, b: (a - b).abs())
composite("l1_distance_gradient", lambda a, b, c, d: (a - b).l1_gradient(d))
composite("l2_distance_gradient", lambda a, b, c, d: (a - b).l2_gradient(c, d))
composite("lp_distance_gradient", lambda a, b, c, d, *, p: _norm_gradient(a - b, c, d, p))
composite("is_farthest", lambda a, b, c: (a - b).abs().is_extreme(c), PREDICATE)
composite("farthest_distance_gradient", lambda a, b, c, d: (a - b).l1_gradient((a - b).abs().at_extreme(c, d)))


def _distance_from_product(a: Symbol, b: Symbol, c: Symbol, noise: Symbol) -> Symbol:
    square = (b + c) - 2 * a
    return where(square < (b + c) * noise + 2.0**-1022, 0, square.sqrt())


def _over_distance(factor: float) -> Formula:
    return lambda y: where(y.eq(0), 0, factor / where(y.eq(0), 1, y))


# b + c - 2 a cancels for near points, so its rounding noise counts as 0.
ternary("distance_from_product", "the distance of points with the dot product a and the squared lengths b and c",
        _distance_from_product, _over_distance(-1), _over_distance(0.5), _over_distance(0.5), kind=FLOAT,
        noise=None)  # fmt: skip

# Products. Here b is the product of all, which is neither zero nor infinite.

composite("product_gradient", lambda a, b, c: c.chain(b / a))
composite("log_size", lambda x: x.abs().log())

ternary("trapezoid", "the area between heights a and b, c apart", "(a * T(0.5) + b * T(0.5)) * c", lambda c: 0.5 * c,
        lambda c: 0.5 * c, lambda a, b: 0.5 * a + 0.5 * b, kind=FLOAT)  # fmt: skip
