// The error function, the gamma function and their kin in float64, without a branch.
#pragma once
#include "doubles.h"

namespace {
namespace math {

constexpr double PI = 2 * RIGHT_ANGLE.high, SQRT_HALF = 0x1.6a09e667f3bcdp-1, SQRT_PI = 1.7724538509055160;

// exp(-scale x^2), for a power of two as scale. The rounding error of x^2 would cost hundreds of ulp in the tail.
DG_INLINE double times_bell(Twofold factor, double x, double scale) {
    return times_exp(factor, exact_product(-scale * x, x));
}
DG_INLINE double bell(double x, double scale) { return times_bell({1, 0}, x, scale); }
DG_INLINE double gaussian(double x) { return bell(x, 0.5); }

// exp(a^2) erfc(a), for 0 <= a <= 1e300.
DG_INLINE Twofold scaled_tail(double a) {
    return quotient(ordered_sum(1.25, fit::erfcx((a - 3) / (a + 3))), exact_sum(1, 2 * a));
}

// erf(x) - x, for |x| <= 1.
DG_INLINE double erf_excess(double x) { return x * fit::erf(x * x); }

DG_INLINE Twofold near_erfc(double x) { return normalized(plus(ordered_sum(1, -x), -erf_excess(x))); }
DG_INLINE double far_erfc(double a) { return times_bell(scaled_tail(at_most(a, 30.0)), a, 1); }

DG_INLINE double erf(double x) {
    return choose(fabs(x) < 1, fma(x, fit::erf(x * x), x), copysign(1 - far_erfc(fabs(x)), x));
}

DG_INLINE double erfc(double x) {
    double tail = far_erfc(fabs(x));
    return choose(fabs(x) < 0.5, near_erfc(x).high, choose(x < 0, 2 - tail, tail));
}

DG_INLINE double erfcx(double x) {
    double tail = choose(fabs(x) > 1e300, (1 / SQRT_PI) / fabs(x), scaled_tail(fabs(x)).rounded());
    double grown = times_bell(choose(fabs(x) < 0.5, near_erfc(x), Twofold{2, 0}), x, -1);
    return choose(fabs(x) < 0.5, grown, choose(x < 0, grown - tail, tail));
}

// Far to the right 2 x erfcx(x) - 2 / sqrt(pi) cancels, and the asymptotic series stands in.
DG_INLINE double erfcx_slope(double x) {
    double step = 0.5 / (x * x), series = 1;
#pragma GCC unroll 16
    for (int k = 33; k > 1; k -= 2) series = fma(-k * step, series, 1.0);
    return 2 * choose(x > 8, step * series * (-1 / SQRT_PI), fma(x, erfcx(x), -1 / SQRT_PI));
}

// P(Z > |x|) / exp(-x^2 / 2), for a standard normal Z.
DG_INLINE Twofold normal_tail_ratio(double x) { return product(scaled_tail(at_most(fabs(x), 1e300) * SQRT_HALF), 0.5); }

DG_INLINE double normal_cdf(double x) {
    double tail = times_bell(normal_tail_ratio(x), x, 0.5);
    return choose(fabs(x) < 0.7, 0.5 * near_erfc(x * -SQRT_HALF).high, choose(x > 0, 1 - tail, tail));
}

DG_INLINE double log_normal_cdf(double x) {
    Twofold ratio = normal_tail_ratio(x);
    Twofold argument = choose(x > 0, ordered_sum(1, -times_bell(ratio, x, 0.5)), ratio);
    return fma(-0.5 * at_most(x, 0.0), at_most(x, 0.0), log(argument));
}

// The normal density over the normal distribution function.
DG_INLINE double normal_hazard(double x) {
    constexpr double PEAK = SQRT_HALF / SQRT_PI;
    double ratio = normal_tail_ratio(x).rounded(), height = gaussian(x);
    return choose(x < -1e300, -x, PEAK * choose(x > 0, height, 1.0) / choose(x > 0, fma(-ratio, height, 1.0), ratio));
}

// erfinv(a) to 8 digits, where a + rest = 1. Over a, it is a smooth function of w = -log(1 - a^2).
DG_INLINE double rough_erfinv(double a, double rest) {
    double w = -log(rest * (1 + a)), radius = sqrt(w);
    return a * choose(w < 5, fit::erfinv_centre(w), radius * fit::erfinv_tail(1 / radius));
}

// One step of Halley's method triples the digits. The smaller of a and rest has to be exact.
DG_INLINE Twofold erfinv(double a, double rest) {
    double y = rough_erfinv(a, rest), half = bell(y, -0.5);
    double miss = choose(y < 1, choose(a < 0.5, y - a, (y - 1) + rest) + erf_excess(y), rest) * half * half;
    double step = choose(y < 1, miss, miss - scaled_tail(y).rounded()) * (SQRT_PI / 2);
    return {y, choose(rest == 0, 0.0, -step / fma(y, step, 1.0))};
}

DG_INLINE double erfinv(double x) {
    return choose(fabs(x) < 0x1p-30, x * (SQRT_PI / 2), copysign(erfinv(fabs(x), 1 - fabs(x)).rounded(), x));
}

DG_INLINE double normal_quantile(double p) {
    Twofold y = erfinv(fabs(2 * p - 1), 2 * minimum(p, 1 - p));
    return copysign(fma(y.high, 2 * SQRT_HALF, y.low * (2 * SQRT_HALF)), p - 0.5);
}

// lgamma(x) for x > 0: from a polynomial about 2, or by Stirling's formula.
DG_INLINE Twofold long_lgamma(double x) {
    constexpr Twofold SLOPE_AT_TWO = {0x1.b0ee6072093cep-2, 0x1.6cb90701fbfabp-58};
    constexpr Twofold STIRLING = {0x1.acfe390c97d69p-2, 0x1.3494bc9001442p-56};  // (log(2 pi) - 1) / 2
    // Below 1/2 two steps lead up, and the logarithm is of x (1 + x).
    Twofold steps = choose(x < 0.5, product(ordered_sum(1, x), x), Twofold{choose((x < 1.5) | (x > 2.5), x, 1.0), 0});
    double inverse = 1 / steps.high, t = x - choose(x < 0.5, 0.0, choose(x < 1.5, 1.0, 2.0));
    Twofold logarithm = plus(long_log(steps.high), choose(steps.low == 0, 0.0, steps.low * inverse));
    Twofold near = sum(plus(product(SLOPE_AT_TWO, t), t * t * fit::lgamma(t)), -logarithm);
    Twofold far = sum(product(sum(logarithm, {-1, 0}), exact_sum(x, -0.5)), STIRLING);
    return choose(x > 2.5, plus(far, inverse * fit::stirling(inverse)), near);
}

// Left of zero, |Gamma(x)| = 1 / (|sin(pi x)| / pi) / |x| / Gamma(|x|).
DG_INLINE double lgamma(double x) {
    Twofold right = long_lgamma(fabs(x));
    Twofold wave = product(half_turns(x).sin, product({0x1.45f306dc9c883p-2, -0x1.6b01ec5417056p-56}, x));
    double left = -sum(right, plus(long_log(fabs(wave.high)), wave.low / wave.high)).rounded();
    bool infinite = (fabs(x) > 2.5599833278516383e305) | ((x <= 0) & (x == rint(x)));
    return choose<double>(infinite, INF, choose(x < -0x1p-60, left, right.rounded()));
}

// From a polynomial with its root taken out, or from the asymptotic form. Left of zero, a reflection.
DG_INLINE double digamma(double x) {
    constexpr Twofold ROOT = {0x1.762d86356be3fp+0, 0x1.b86a722197829p-54};
    double z = choose(x < 0, 1 - x, x), near = choose(z < 1, z + 1, z), u = 1 / near;
    double value = choose(z > 2, log_plus(z, -u * fma(u, fit::far_digamma(u), 0.5)),
                          ((near - ROOT.high) - ROOT.low) * fit::digamma(near) * u);
    Turn angle = half_turns(x);
    double pole = choose(x < 0, PI * angle.cos.high, 1.0) / choose(x < 0, angle.sin.high, x);
    return choose<double>((x < 0) & (x == rint(x)), NOT_A_NUMBER, choose(x < 1, value - pole, value));
}

// Two steps up, and the asymptotic form.
DG_INLINE double trigamma(double x) {
    double z = choose(x < 0, 1 - x, x), first = 1 / z, second = 1 / (z + 1), u = 1 / (z + 2);
    double value = fma(first, first, fma(second, second, fma(u * u, fma(u, fit::far_trigamma(u), 0.5), u)));
    double pole = PI / half_turns(x).sin.high;
    return choose(x < 0, fma(pole, pole, -value), value);
}

}  // namespace math
}  // namespace
