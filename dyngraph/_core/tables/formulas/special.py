"""Error, gamma and Bessel functions, and orthogonal polynomials."""

import math

from ..rows import FLOAT, PRIVATE, binary, routines, ternary, unary
from ..symbols import Symbol, where

unary("erf", "The error function.", "math::erf(x)", lambda x: x.bell() * (2 / math.sqrt(math.pi)))
unary("erfc", "1 - erf(input).", "math::erfc(x)", lambda x: x.bell() * (-2 / math.sqrt(math.pi)))
unary("bell", "exp(-x^2)", "math::bell(x, T(1))", lambda x, y: -2 * y.chain(x), scope=PRIVATE)
unary("gaussian", "exp(-x^2 / 2)", "math::gaussian(x)", lambda x, y: -y.chain(x), scope=PRIVATE)
unary("normal_cdf", "P(Z < x)", "math::normal_cdf(x)", lambda x: x.gaussian() * math.tau**-0.5, scope=PRIVATE)
unary(
    "erfinv",
    "The inverse of erf.",
    "math::erfinv(x)",
    lambda y: math.sqrt(math.pi) / 2 / y.bell(),
    autocast="float32 on cuda",
)
unary("erfcx", "exp(x^2) erfc(x)", "math::erfcx(x)", lambda x: x.erfcx_slope(), scope=PRIVATE)
unary("erfcx_slope", "its derivative", "math::erfcx_slope(x)", lambda x, y: 2 * (x.erfcx() + y.chain(x)), scope=PRIVATE)
unary("log_normal_cdf", "log P(Z < x)", "math::log_normal_cdf(x)", lambda x: x.normal_hazard(), scope=PRIVATE)
unary("normal_hazard", "its derivative", "math::normal_hazard(x)", lambda x, y: -y.chain(x + y), scope=PRIVATE)
unary("normal_quantile", "the inverse of P(Z < x)", "math::normal_quantile(x)",
      lambda y: math.sqrt(math.tau) / y.gaussian(), scope=PRIVATE)  # fmt: skip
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

routines("erf erfc")
routines("erfcx erfcx_slope log_normal_cdf normal_hazard digamma", wide=True)
routines("lgamma normal_quantile", "quick::{}(x)")
routines("erfinv", "quick::{}(x)", branchless=True)
routines("polygamma spherical_bessel_j0", "quick::{}(a, b)", wide=True)
routines("bessel_j bessel_y gamma_density", "quick::{}(a, b, c)", wide=True)
routines("bessel_i bessel_k", "quick::{}(a, b, c, false)", wide=True)
routines("scaled_bessel_i", "quick::bessel_i(a, b, c, true)", wide=True)
routines("scaled_bessel_k", "quick::bessel_k(a, b, c, true)", wide=True)
routines("igamma", "quick::incomplete_gamma(a, b, c, false)", wide=True)
routines("igammac", "quick::incomplete_gamma(a, b, c, true)", wide=True)
for _kind, _name in enumerate("tuvw", 1):
    routines(f"chebyshev_{_name}", f"quick::chebyshev(a, b, c, {_kind})", wide=True)
routines("hermite_h", "quick::hermite(a, b, c, 2)", wide=True)
routines("hermite_he", "quick::hermite(a, b, c, 1)", wide=True)
routines("laguerre_l", "quick::laguerre(a, b, c)", wide=True)
routines("legendre_p", "quick::legendre(a, b, c)", wide=True)
