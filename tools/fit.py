"""Print the float64 polynomials of dyngraph/_core/scalar/fits.h: all, or those that are named.

Each is its function's Chebyshev series, cut to the fewest terms that meet its tolerance.
"""

import sys
import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

from mpmath import mp, mpf

mp.dps = 80
NODES = 64


class Fit(NamedTuple):
    """`function(x)` from `low` to `high`, to an absolute `tolerance`, as a polynomial in `x - centre`."""

    meaning: str
    function: Callable[[Any], Any]
    low: float
    high: float
    tolerance: float
    centre: float = 0


def of_square(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda square: function(mp.sqrt(square))


def erfcx(a: Any) -> Any:
    return mp.erfc(a) * mp.exp(a * a)


def erfinv_tail(u: Any) -> Any:
    rest = mp.exp(-1 / u**2) / (1 + mp.sqrt(1 - mp.exp(-1 / u**2)))
    return mp.findroot(lambda y: mp.log(mp.erfc(y) / rest), 1 / u) * u / (1 - rest)


def stirling(u: Any) -> Any:
    return (mp.loggamma(1 / u) + (1 / u - 0.5) * mp.log(u) + 1 / u - mp.log(2 * mp.pi) / 2) / u


def envelope(order: int, u: Any) -> Any:
    """P + iQ of Hankel's expansion at 1 / u."""
    return mp.hankel1(order, 1 / u) * mp.expj((2 * order + 1) * mp.pi / 4 - 1 / u) * mp.sqrt(mp.pi / 2 / u)


def bessel_fits(n: int) -> dict[str, Fit]:
    def scaled_i(u: Any) -> Any:
        return mp.besseli(n, 1 / u) * mp.exp(-1 / u) / mp.sqrt(u)

    def scaled_k(v: Any) -> Any:
        return mp.besselk(n, v**-2) * mp.exp(v**-2) / v

    return {
        f"far_i{n}": Fit(f"I{n}(1 / x) exp(-1 / x) / sqrt(x)", scaled_i, 0, 1 / 16, 2e-17),
        f"far_k{n}": Fit(f"K{n}(1 / x^2) exp(1 / x^2) / x", scaled_k, 0, 0.9, 6e-17, 0.375),
        f"hankel_p{n}": Fit(f"Hankel's P of order {n} at 1 / x", lambda u: envelope(n, u).real, 0, 1 / 3, 5e-17, 0.125),
        f"hankel_q{n}": Fit("The same's Q, over x", lambda u: envelope(n, u).imag / u, 0, 1 / 3, 1e-16, 0.125),
    }


ROOT = mp.findroot(mp.digamma, 1.5)
# fmt: off
FITS = {
    "exp": Fit("(exp(x) - 1 - x) / x^2", lambda x: (mp.expm1(x) - x) / x**2, -0.3467, 0.3467, 1e-17),
    "log": Fit("(2 atanh(s) - 2 s - 2 s^3 / 3) / s^5, for x = s^2",
               of_square(lambda s: (2 * mp.atanh(s) - 2 * s - 2 * s**3 / 3) / s**5), 0, 0.02944, 2e-17),
    "rough_log": Fit("(2 atanh(s) - 2 s) / s^3, for x = s^2",
                     of_square(lambda s: (2 * mp.atanh(s) - 2 * s) / s**3), 0, 0.02944, 5e-16),
    "sin": Fit("(sin(r) - r) / r^3, for x = r^2", of_square(lambda r: (mp.sin(r) - r) / r**3), 0, 0.618, 3e-17),
    "cos": Fit("(cos(r) - 1 + r^2 / 2) / r^4, for x = r^2",
               of_square(lambda r: (mp.cos(r) - 1 + r * r / 2) / r**4), 0, 0.618, 1e-17),
    "rough_sin": Fit("sin(r) / r, for x = r^2", of_square(mp.sinc), 0, 2.468, 1e-13),
    "atan": Fit("(atan(t) - t) / t^3, for x = t^2", of_square(lambda t: (mp.atan(t) - t) / t**3), 0, 0.25, 5e-17),
    "asin": Fit("(asin(t) - t) / t^3, for x = t^2", of_square(lambda t: (mp.asin(t) - t) / t**3), 0, 0.25, 3e-17),
    "erf": Fit("erf(a) / a - 1, for x = a^2", of_square(lambda a: mp.erf(a) / a - 1), 0, 1, 1e-17),
    "erfcx": Fit("(1 + 2 a) exp(a^2) erfc(a) - 5 / 4, for x = (a - 3) / (a + 3)",
                 lambda t: (7 + 5 * t) / (1 - t) * erfcx(3 * (1 + t) / (1 - t)) - 1.25, -1, 1, 2e-17),
    "erfinv_centre": Fit("erfinv(a) / a, for x = -log(1 - a^2)",
                         lambda w: mp.erfinv(mp.sqrt(-mp.expm1(-w))) / mp.sqrt(-mp.expm1(-w)), 0, 5, 2e-9, 2.5),
    "erfinv_tail": Fit("x erfinv(a) / a, for x = 1 / sqrt(-log(1 - a^2))", erfinv_tail, 0.0366, 0.448, 2e-9, 0.25),
    "lgamma": Fit("(lgamma(2 + x) - (1 - gamma) x) / x^2",
                  lambda t: (mp.loggamma(2 + t) - (1 - mp.euler) * t) / t**2, -0.5, 0.5, 1e-17),
    "stirling": Fit("What Stirling's formula lacks of lgamma(1 / x), over x", stirling, 0, 0.4, 2e-17),
    "digamma": Fit("x digamma(x) / (x - its root)", lambda x: x * mp.digamma(x) / (x - ROOT), 1, 2, 3e-17, 1.5),
    "far_digamma": Fit("(log(1 / x) - x / 2 - digamma(1 / x)) / x^2",
                       lambda u: (-mp.log(u) - u / 2 - mp.digamma(1 / u)) / u**2, 0, 0.5, 5e-17),
    "far_trigamma": Fit("(trigamma(1 / x) - x - x^2 / 2) / x^3",
                        lambda u: (mp.psi(1, 1 / u) - u - u * u / 2) / u**3, 0, 0.5, 2e-16),
    **bessel_fits(0),
    **bessel_fits(1),
}
# fmt: on


def coefficients(fit: Fit) -> list[float]:
    middle, radius = (mpf(fit.low) + fit.high) / 2, (mpf(fit.high) - fit.low) / 2
    angles = [mp.pi * (k + 0.5) / NODES for k in range(NODES)]
    values = [fit.function(middle + radius * mp.cos(angle)) for angle in angles]
    series = [mp.fdot(values, [mp.cos(n * angle) for angle in angles]) * (2 if n else 1) / NODES for n in range(NODES)]
    count = next(n for n in range(NODES) if mp.fsum(series[n:], absolute=True) < fit.tolerance)

    def truncated(offset: Any) -> Any:
        return mp.fdot(series, [mp.chebyt(n, (offset + fit.centre - middle) / radius) for n in range(count)])

    powers = mp.chebyfit(truncated, [mpf(fit.low) - fit.centre, mpf(fit.high) - fit.centre], count)
    return [float(each) for each in reversed(powers)]


def main(*names: str) -> None:
    for name in names or FITS:
        fit = FITS[name]
        call = f"return polynomial({f'x - {fit.centre}' if fit.centre else 'x'}, {str(coefficients(fit))[1:-1]});"
        body = textwrap.fill(call, 120, initial_indent=" " * 4, subsequent_indent=" " * 8, break_on_hyphens=False)
        print(f"// {fit.meaning}, from {fit.low:.4g} to {fit.high:.4g}.")
        print(f"DG_INLINE double {name}(double x) {{\n{body}\n}}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
