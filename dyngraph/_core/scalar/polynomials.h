// Orthogonal polynomials, in float64: the m-th derivative at x. The degree is cut to a whole number, and a negative one
// gives zero.
#pragma once
#include "jet.h"

namespace {
namespace special {

// T_n, plus (x + offset) U_(n-1) for the second, third and fourth `kind`. The pair comes from
// (x + sqrt(x^2 - 1))^n = T_n + sqrt(x^2 - 1) U_(n-1), by repeated squaring.
DG_OUTLINE double chebyshev(double x, double degree, int m, int kind) {
    if (!(degree < 0x1p62)) return NOT_A_NUMBER;
    if (degree < 1 || m > degree) return degree > -1 && m == 0;
    i64 n = i64(degree), top = 1;
    while (top <= n / 2) top *= 2;
    return derivative(m, x, [=](auto x) {
        auto t = x, u = constant(1, x), radicand = (x - 1) * (x + 1);
        for (i64 bit = top / 2; bit; bit /= 2) {
            auto doubled = t * u * 2;
            t = t * t + radicand * u * u, u = doubled;
            if (n & bit) u = t + x * doubled, t = x * t + radicand * doubled;
        }
        double offset = kind == 3 ? -1 : kind == 4;
        return kind == 1 ? t : t + (x + offset) * u;
    });
}

// p_(k+1) = ((slope x + offset) p_k - lag p_(k-1)) / divisor
struct Step {
    double slope, offset, lag, divisor;
};

template <class Steps>
DG_INLINE double three_term(double x, double degree, int m, Steps steps) {
    if (!(degree < 0x1p31)) return NOT_A_NUMBER;
    if (degree < 1 || m > degree) return degree > -1 && m == 0;
    double scale = 1;
    double scaled = derivative(m, x, [&](auto x) {
        auto before = constant(0, x), here = constant(1, x);
        for (int k = 0; k < int(degree); k++) {
            Step step = steps(double(k));
            // Neither overflow nor a huge x may lead to inf - inf.
            if (fabs(value(x)) > 1e100) step.lag = 0, before = constant(0, x);
            auto next = ((x * step.slope + step.offset) * here - before * step.lag) / constant(step.divisor, x);
            before = here, here = next;
            if (fabs(value(here)) > 0x1p400) before = before * 0x1p-400, here = here * 0x1p-400, scale *= 0x1p400;
        }
        return here;
    });
    return scaled == 0 ? scaled : scaled * scale;
}

// The physicists' with `factor` = 2, the probabilists' with 1.
DG_OUTLINE double hermite(double x, double degree, int m, double factor) {
    return three_term(x, degree, m, [=](double k) { return Step{factor, 0, factor * k, 1}; });
}

DG_OUTLINE double laguerre(double x, double degree, int m) {
    return three_term(x, degree, m, [](double k) { return Step{-1, 2 * k + 1, k, k + 1}; });
}

DG_OUTLINE double legendre(double x, double degree, int m) {
    return three_term(x, degree, m, [](double k) { return Step{2 * k + 1, 0, k, k + 1}; });
}

}  // namespace special
}  // namespace
