// Branch-free forms of functions that have branches. Each answers for the usual arguments only, and gives NONE for the
// others, which the CPU's loops then leave to the function itself.
#pragma once
#include "functions.h"

namespace {
namespace quick {

using math::copysign;
using math::fabs;
using math::fma;
using math::PI;
using math::sqrt;

template <class T>
constexpr float NONE = math::NOT_A_NUMBER;
template <>
constexpr i64 NONE<i64> = i64(1ull << 63);

template <class T>
DG_INLINE T only_if(bool usual, T value) {
    return choose(usual, value, T(NONE<T>));
}

// Trigonometry

DG_INLINE bool is_moderate(double angle) { return fabs(angle) < math::MODERATE_ANGLE; }
DG_INLINE double sin(double x) { return only_if(is_moderate(x), choose(x == 0, x, math::moderate_turn(x).sin.high)); }
DG_INLINE double cos(double x) { return only_if(is_moderate(x), math::moderate_turn(x).cos.high); }
DG_INLINE double tan(double x) { return only_if(is_moderate(x), choose(x == 0, x, math::tan(math::moderate_turn(x)))); }

// sin(x + pi lead), to 13 digits.
DG_INLINE double rough_sin(double x, double lead) {
    double shifted = fma(x, 1 / PI, lead) + math::TO_WHOLE, quarters = 2 * ((shifted - math::TO_WHOLE) - lead);
    double r = fma(quarters, -math::RIGHT_ANGLE.low, fma(quarters, -math::RIGHT_ANGLE.high, x));
    return bits_as<double>(bits_as<u64>(r * fit::rough_sin(r * r)) ^ bits_as<u64>(shifted) << 63);
}
DG_INLINE float sin(float x) { return only_if(fabs(x) < 0x1p26f, float(rough_sin(x, 0))); }
DG_INLINE float cos(float x) { return only_if(fabs(x) < 0x1p26f, float(rough_sin(x, 0.5))); }
DG_INLINE float tan(float x) { return only_if(fabs(x) < 0x1p26f, float(rough_sin(x, 0) / rough_sin(x, 0.5))); }

// Division

// While the quotient is a modest whole number, one fused multiply-add leaves the exact rest.
template <class T>
DG_INLINE T fmod(T a, T b) {
    T count = math::trunc(fabs(a) / fabs(b)), rest = fma(-count, fabs(b), fabs(a));
    return only_if(count < T(sizeof(T) == 4 ? 0x1p23 : 0x1p52), copysign(choose(rest < 0, rest + fabs(b), rest), a));
}
template <class T>
DG_INLINE T remainder(T a, T b) {
    return math::with_sign_of_divisor(fmod(a, b), b);
}
template <class T>
DG_INLINE T floor_divide(T a, T b) {
    return math::floored_quotient(a, b, fmod(a, b));
}
template <class T>
DG_INLINE T trunc_divide(T a, T b) {
    return math::trunc_divide(a, b);
}

// Below 2^51 in size, integers go to float64 and back by an addition, which every instruction set has for vectors.
// Their quotient there lies on the right side of every whole number.
DG_INLINE double as_double(i64 a) { return bits_as<double>(a + bits_as<i64>(math::TO_WHOLE)) - math::TO_WHOLE; }
DG_INLINE i64 whole_if_fitting(i64 a, i64 b, double result) {
    bool fits = ((u64(a + (1ll << 51)) | u64(b + (1ll << 51))) >> 52 == 0) & (b != 0);
    return only_if(fits, bits_as<i64>(result + math::TO_WHOLE) - bits_as<i64>(math::TO_WHOLE));
}
DG_INLINE double ratio(i64 a, i64 b) { return as_double(a) / as_double(b); }
DG_INLINE double rest_after(double count, i64 a, i64 b) { return as_double(a) - count * as_double(b); }
DG_INLINE i64 trunc_divide(i64 a, i64 b) { return whole_if_fitting(a, b, math::trunc(ratio(a, b))); }
DG_INLINE i64 floor_divide(i64 a, i64 b) { return whole_if_fitting(a, b, math::floor(ratio(a, b))); }
DG_INLINE i64 fmod(i64 a, i64 b) { return whole_if_fitting(a, b, rest_after(math::trunc(ratio(a, b)), a, b)); }
DG_INLINE i64 remainder(i64 a, i64 b) { return whole_if_fitting(a, b, rest_after(math::floor(ratio(a, b)), a, b)); }

// Bessel functions: the orders n = 0 and 1, and with m = 1 their slopes.

DG_INLINE bool is_low(double n, double m) { return ((n == 0) | (n == 1)) & ((m == 0) | (m == 1)); }

// The coefficients of q^k / (k! (k + n)!), which with `logarithmic` are weighted by digamma(k + 1) + digamma(k + n + 1).
struct Series {
    double terms[32];
    constexpr Series(int n, bool logarithmic) : terms() {
        double divisor = 1, harmonic = -0.57721566490153286;
        for (int k = 0; k < 32; k++, divisor *= k * (k + n), harmonic += 1.0 / k)
            terms[k] = (logarithmic ? 2 * harmonic + n / (k + 1.0) : 1) / divisor;
    }
};

template <int TERMS, int N, bool LOGARITHMIC = false>
DG_INLINE double series(double q) {
    constexpr Series SERIES(N, LOGARITHMIC);
    // Four chains, which do not wait for each other.
    double sums[4] = {}, square = q * q;
#pragma GCC unroll 32
    for (int k = TERMS - 1; k >= 0; k--)
        sums[k % 4] = k + 4 < TERMS ? fma(sums[k % 4], square * square, SERIES.terms[k]) : SERIES.terms[k];
    return fma(fma(fma(sums[3], q, sums[2]), q, sums[1]), q, sums[0]);
}

// The two orders at one x.
struct Orders {
    double zeroth, first;
    // The slopes are zeroth' = a first and first' = b zeroth - first / x, each plus `drift` times the function.
    DG_INLINE double pick(double x, double n, double m, double a, double b, double drift = 0) const {
        double value = choose(n == 0, zeroth, first), slope = choose(n == 0, a * first, b * zeroth - first / x);
        return choose(m == 0, value, slope + drift * value);
    }
};

// K, or with `sign` = -1, Y times -pi / 2, for a small x.
DG_INLINE Orders logarithmic_series(double x, double sign) {
    double q = sign * x * x / 4, weight = math::log(x / 2);
    return {0.5 * series<14, 0, true>(q) - weight * series<14, 0>(q),
            1 / x + sign * x / 2 * (weight * series<14, 1>(q) - 0.5 * series<14, 1, true>(q))};
}

// J for a large x, from the sine and the cosine of x. Those of a quarter turn less give Y.
DG_INLINE Orders wave(double x, double sin, double cos) {
    double u = 1 / x, size = sqrt(u * (1 / PI)), ahead = cos + sin, behind = sin - cos;
    return {size * (fit::hankel_p0(u) * ahead - u * fit::hankel_q0(u) * behind),
            size * (fit::hankel_p1(u) * behind + u * fit::hankel_q1(u) * ahead)};
}

DG_INLINE double bessel_j(double x, double n, double m) {
    double a = fabs(x), q = -a * a / 4;
    Orders far = wave(a, sin(a), cos(a));
    Orders both = {choose(a < 3, series<14, 0>(q), far.zeroth),
                   copysign(1.0, x) * choose(a < 3, a / 2 * series<14, 1>(q), far.first)};
    return only_if(is_low(n, m) & (a > 1e-300), both.pick(x, n, m, -1, 1));
}

DG_INLINE double bessel_y(double x, double n, double m) {
    Orders near = logarithmic_series(x, -1), far = wave(x, -cos(x), sin(x));
    Orders both = {choose(x < 3, near.zeroth * (-2 / PI), far.zeroth), choose(x < 3, near.first * (-2 / PI), far.first)};
    return only_if(is_low(n, m) & (x > 1e-100), both.pick(x, n, m, -1, 1));
}

// I, times exp(-|x|) if `scaled`. Far out, the slope of that cancels, and is left to the asymptotic series.
DG_INLINE double bessel_i(double x, double n, double m, bool scaled) {
    double a = fabs(x), q = a * a / 4, u = 1 / a, growth = math::moderate_exp(scaled ? -a : a);
    double factor = choose(a < 16, scaled ? growth : 1, sqrt(u) * (scaled ? 1 : growth));
    Orders both = {factor * choose(a < 16, series<31, 0>(q), fit::far_i0(u)),
                   copysign(factor, x) * choose(a < 16, a / 2 * series<31, 1>(q), fit::far_i1(u))};
    bool usual = is_low(n, m) & (a > 1e-300) & (a < (scaled ? choose(m == 0, 1e300, 22.0) : 700));
    return only_if(usual, both.pick(x, n, m, 1, 1, scaled ? -copysign(1.0, x) : 0));
}

// K, times exp(x) if `scaled`.
DG_INLINE double bessel_k(double x, double n, double m, bool scaled) {
    double v = 1 / sqrt(x), growth = math::moderate_exp(scaled ? x : -x);
    double factor = choose(x < 1.25, scaled ? growth : 1, v * (scaled ? 1 : growth));
    Orders near = logarithmic_series(x, 1);
    Orders both = {factor * choose(x < 1.25, near.zeroth, fit::far_k0(v)),
                   factor * choose(x < 1.25, near.first, fit::far_k1(v))};
    bool usual = is_low(n, m) & (x > 1e-100) & (x < (scaled ? choose(m == 0, 1e300, 22.0) : 700));
    return only_if(usual, both.pick(x, n, m, -1, -1, scaled));
}

DG_INLINE double spherical_bessel_j0(double x, double m) { return only_if(m == 0, sin(x) / x); }

// Orthogonal polynomials of a low degree, from p_1 and p_(k+1) = step(k, p_k, p_(k-1)).

template <class Step>
DG_INLINE double recurrence(double degree, double m, double first, Step step) {
    constexpr int HIGHEST = 16;
    degree = math::trunc(degree);
    double before = 1, here = first, result = choose(degree == 1, first, only_if(degree == 0, 1.0));
#pragma GCC unroll 16
    for (int k = 1; k < HIGHEST; k++) {
        double next = step(double(k), here, before);
        before = here, here = next;
        result = choose(degree == k + 1, here, result);
    }
    return only_if((m == 0) & (fabs(result) < math::INF), result);
}

#define DG_STEP [=](double k, double p, double q) __attribute__((always_inline))
DG_INLINE double chebyshev(double x, double degree, double m, int kind) {
    double first = kind == 1 ? x : 2 * x + (kind == 3 ? -1 : kind == 4);
    return recurrence(degree, m, first, DG_STEP { return fma(2 * x, p, -q); });
}
DG_INLINE double hermite(double x, double degree, double m, double factor) {
    return recurrence(degree, m, factor * x, DG_STEP { return fma(factor * x, p, -(factor * k) * q); });
}
DG_INLINE double laguerre(double x, double degree, double m) {
    return recurrence(degree, m, 1 - x, DG_STEP { return fma((2 * k + 1) - x, p, -k * q) * (1 / (k + 1)); });
}
DG_INLINE double legendre(double x, double degree, double m) {
    return recurrence(degree, m, x, DG_STEP { return fma((2 * k + 1) * x, p, -k * q) * (1 / (k + 1)); });
}
#undef DG_STEP

// Gamma and error functions. A float32 needs neither twofold sums nor a step of Halley's.

DG_INLINE double lgamma(double x) { return math::lgamma(x); }
DG_INLINE float lgamma(float narrow) {
    double x = narrow, a = fabs(x), t = a - choose(a < 0.5, 0.0, choose(a < 1.5, 1.0, 2.0)), u = 1 / a;
    double steps = choose(a < 0.5, fma(a, a, a), choose(a < 1.5, a, 1.0));
    double mirror = choose(x < 0, fabs(rough_sin(PI * (a - math::rint(a)), 0)) * a * (1 / PI), 1.0);
    double near = t * fma(t, fit::lgamma(t), 0.42278433509846714), logarithm = math::log(choose(a > 2.5, a, steps));
    double far = fma(a - 0.5, logarithm - 1, fma(u, fit::stirling(u), 0.41893853320467274));
    double right = choose(a > 2.5, far, near - logarithm);
    return float(choose(x < 0, -(right + math::log(mirror)), right));
}

DG_INLINE double erfinv(double x) { return math::erfinv(x); }
DG_INLINE float erfinv(float x) { return math::erfinv<false>(x); }

DG_INLINE double normal_quantile(double p) { return math::normal_quantile(p); }
DG_INLINE float normal_quantile(float narrow) {
    double p = narrow;
    return float(copysign(math::rough_erfinv(fabs(2 * p - 1), 2 * math::minimum(p, 1 - p)) * sqrt(2.0), p - 0.5));
}

DG_INLINE double polygamma(double x, double n) { return only_if(n == 1, math::trigamma(x)); }

// x^(a - 1) exp(-x) / Gamma(a), for a moderate a and x.
DG_INLINE double gamma_density(double a, double x, double m) {
    Twofold power = math::product(math::long_log(x), math::exact_sum(a, -1));
    Twofold exponent = math::sum(math::sum(power, {-x, 0}), -math::long_lgamma(a));
    bool usual = (m == 0) & (a > 1e-3) & (a < 100) & (x > 1e-100) & (x < 600);
    return only_if(usual, math::exp(math::exact_sum(exponent.high, exponent.low)));
}

// A fixed number of terms of the power series, and of Legendre's continued fraction, each over a common denominator.
DG_INLINE double incomplete_gamma(double a, double x, double m, bool upper) {
    double sum = 1, divisor = 1, above = 0, below = 1;
#pragma GCC unroll 64
    for (int k = 48; k > 0; k--) {
        double next = divisor * (a + k);
        sum = fma(sum, x, next), divisor = next;
        next = fma(x - a + (2 * k + 1), below, above);
        above = below * ((a - k) * k), below = next;
    }
    bool is_lower = (x < a) | (x < 3);
    double ratio = choose(is_lower, sum, below) / choose(is_lower, divisor * a, fma(x - a + 1, below, above));
    double tail = ratio * x * gamma_density(a, x, m);
    // A complement that is small has lost digits.
    return only_if(a < 20, choose(is_lower == upper, only_if(tail < 0.97, 1 - tail), tail));
}

}  // namespace quick
}  // namespace
