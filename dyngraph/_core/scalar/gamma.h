// The incomplete gamma functions and Hurwitz's zeta, in float64. `m` counts derivatives in the first argument.
#pragma once
#include "jet.h"

namespace {
namespace special {

// exp(x) - 1 - x, which keeps its digits near zero.
DG_OUTLINE double exp_remainder(double x) {
    if (!(fabs(x) < 0.5)) return exp(x) - 1 - x;
    double sum = 1;
    for (int k = 16; k > 2; k--) sum = 1 + sum * (x * (1.0 / k));
    return sum * x * x / 2;
}

// a log(a / x) + x - a, whose terms cancel where a is near x.
template <class N>
DG_INLINE N deviance(N a, double x) {
    if (!(fabs(value(a) - x) < 0.2 * value(a) + 0.2 * x)) {
        double ratio = value(a) / x;
        return a * (ratio < 1e300 && x > 1e-300 ? log(a / constant(x, a)) : log(a) - log(x)) - (a - x);
    }
    N s = (a - x) * 0.5 / (a * 0.5 + x * 0.5), square = s * s, sum = constant(0, a);
    for (int k = 25; k > 1; k -= 2) sum = (sum + 2.0 / k) * square;
    return ((a - x) + a * sum) * s;
}

// x^a exp(-x) / Gamma(a + 1), for a >= 0 and a finite x > 0.
template <class N>
DG_OUTLINE N poisson(N a, double x) {
    constexpr double STIRLING[] = {1.0 / 156, -691.0 / 360360, 1.0 / 1188, -1.0 / 1680, 1.0 / 1260, -1.0 / 360,
                                   1.0 / 12};
    N z = a, product = constant(1, a), series = constant(0, a);
    while (value(z) < 10) z = z + 1, product = product * z;
    N inverse = 1 / z, square = inverse * inverse;
    for (double coefficient : STIRLING) series = series * square + coefficient;
    N exponent = value(a) < 10 ? z * (log(z) - 1) - a * log(x) + x : deviance(a, x);
    return exp((exponent + series * inverse + log(z) * 0.5 - log(product)) * -1) * sqrt(1 / wide::TAU);
}

// P(a, x) / poisson(a, x), by the power series.
template <class N>
DG_INLINE N lower_series(N a, double x) {
    N term = constant(1, a), sum = term;
    for (int k = 1; value(term) > NEGLIGIBLE / 1000; k++) term = term * (x / (a + k)), sum = sum + term;
    return sum;
}

// Q(a, x) / (a poisson(a, x)), by Legendre's continued fraction, for x >= 1.
template <class N>
DG_OUTLINE N upper_fraction(N a, double x) {
    N tail = constant(0, a), gap = (a - x) * -1;
    for (int k = int(12 + 110 / x + 4 * sqrt(math::at_most(value(a), 1000.0))); k > 0; k--)
        tail = (a - k) / (gap + (2 * k + 1) + tail) * k;
    return 1 / (gap + 1 + tail);
}

// The tail on x's side of a, over a poisson(a, x), where a is large and near x and both of the above are slow.
// It is an integral over the s of t = x exp(s), by the double-exponential rule.
template <class N>
DG_INLINE N tail_integral(N a, double x) {
    double scale = 1 / (fabs(value(a) - x) + sqrt(x)), side = x < value(a) ? -1 : 1;
    N sum = constant(0, a);
    for (int k = -37; k < 42; k++) {
        double decay = exp(-0.1 * k), s = scale * exp(0.1 * k - decay);
        sum = sum + exp((a - x) * (side * s) - x * exp_remainder(side * s)) * (0.1 * s * (1 + decay));
    }
    return sum;
}

// Q(a, x) for a and x below 1, where 1 - P would cancel: Q(a, 1), and the integral from x to 1 term by term.
DG_INLINE double small_upper(double a, double x) {
    constexpr double E = 2.718281828459045;
    double exponent = a * log(x), power = exp(exponent), weight = 1;
    double sum = upper_fraction(a, 1) / E + (exponent < -0.5 ? 1 - power : -exponent - exp_remainder(exponent)) / a;
    for (int k = 1; k < 20; k++) weight /= -k, power *= x, sum += weight * (1 - power) / (a + k);
    return a * E * poisson(a, 1) * sum;
}

// P(a, x), or its complement Q(a, x).
DG_OUTLINE double incomplete_gamma(double a, double x, int m, bool upper) {
    if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || a == INF))) return NOT_A_NUMBER;
    if (x == 0 || a == INF) return m == 0 && upper;
    if (x == INF || (a == 0 && m == 0)) return m == 0 && !upper;
    if (upper && m == 0 && a < 0.25 && x < 1) return small_upper(a, x);
    bool is_lower = x < a || x < 1, is_slow = a > 1000 && fabs(a - x) < a / 4;
    double tail = derivative(m, a, [=](auto a) {
        if (is_slow) return tail_integral(a, x) * a * poisson(a, x);
        return (is_lower ? lower_series(a, x) : upper_fraction(a, x) * a) * poisson(a, x);
    });
    return is_lower == upper ? (m == 0) - tail : tail;
}

// x^(a - 1) exp(-x) / Gamma(a), the slope of P(a, x) in x. Its own slopes need it at a <= 0 too.
DG_OUTLINE double gamma_density(double a, double x, int m) {
    if (!(x >= 0 && a > -HIGHEST_ORDER)) return NOT_A_NUMBER;
    if (x == INF || a == INF || m < 0) return 0;
    if (x == 0) {
        if (a > 1) return 0;
        if (m) return minus_one_to(m) * INF;
        return a == floor(a) ? a == 1 : minus_one_to(int(floor(a))) * INF;
    }
    return derivative(m, a, [=](auto a) {
        if (value(a) >= 1 && value(a) < 20) return poisson(a - 1, x);
        auto factor = a;
        while (value(a) < 0) a = a + 1, factor = factor * a * (1 / x);
        return poisson(a, x) / constant(x, a) * factor;
    });
}

// The sum of (q + k)^-s over k = 0, 1, ..., for q > 0: ten terms, and the rest by Euler and Maclaurin.
template <class N>
DG_OUTLINE N power_sum(N s, double q) {
    // Bernoulli's numbers over their factorials.
    constexpr double WEIGHTS[] = {1.0 / 12, -1.0 / 720, 1.0 / 30240, -1.0 / 1209600, 1.0 / 47900160,
                                  -691 / 1307674368000.0, 1 / 74724249600.0, -3617 / 10670622842880000.0,
                                  43867 / 5109094217170944000.0, -174611 / 802857662698291200000.0};
    N sum = constant(0, s);
    for (; q < 10 + value(s); q++) {
        N term = exp(s * -log(q));
        sum = sum + term;
        if (value(term) <= NEGLIGIBLE * NEGLIGIBLE * value(sum)) return sum;
    }
    N rest = 1 / (s - 1) + 0.5 / q, term = s * (1 / q / q);
    for (int j = 0; j < 10; j++) {
        rest = rest + term * WEIGHTS[j];
        term = term * ((s + (2 * j + 1)) * (1 / q)) * ((s + (2 * j + 2)) * (1 / q));
    }
    return sum + exp((s - 1) * -log(q)) * rest;
}

DG_OUTLINE double zeta(double s, double q, int m) {
    if (m < 0) return 0;
    if (s == 1) return minus_one_to(m) * INF;
    if (!(s > 1) || q != q) return NOT_A_NUMBER;
    if (q == INF) return 0;
    if (q > 0 && s == INF) return q < 1 ? INF : q == 1 && m == 0;
    if (q > 0) return derivative(m, s, [=](auto s) { return power_sum(s, q); });
    if (q == floor(q)) return INF;
    if (s != floor(s) || s == INF || m) return NOT_A_NUMBER;
    // The terms left of zero are the difference of two sums to the right.
    double sign = floor(s / 2) == s / 2 ? 1 : -1;
    return power_sum(s, q - floor(q)) + sign * power_sum(s, math::ceil(q) - q) - sign * power_sum(s, 1 - q);
}

}  // namespace special
}  // namespace
