// Truncated power series. An algorithm that runs on one in place of a number gives its own derivatives.
#pragma once
#include "functions.h"

namespace {
namespace special {

using math::fabs;
using math::floor;
using math::sqrt;

constexpr double INF = math::INF;
constexpr double NOT_A_NUMBER = math::NOT_A_NUMBER;
constexpr double NEGLIGIBLE = 1e-17;

DG_OUTLINE double exp(double x) { return math::exp(x); }
DG_OUTLINE double log(double x) { return math::log(x); }

DG_INLINE double minus_one_to(int n) { return n & 1 ? -1 : 1; }

constexpr int HIGHEST_ORDER = 15;

// c[0] + c[1] e + ... + c[order] e^order
struct Jet {
    int order;
    double c[HIGHEST_ORDER + 1];
};

DG_INLINE double value(double x) { return x; }
DG_INLINE double value(const Jet& x) { return x.c[0]; }

// A number of the same type as `like`.
DG_INLINE double constant(double x, double) { return x; }
DG_INLINE Jet constant(double x, const Jet& like) { return {like.order, {x}}; }

DG_INLINE Jet operator+(Jet a, double b) { return a.c[0] += b, a; }
DG_INLINE Jet operator-(Jet a, double b) { return a.c[0] -= b, a; }
DG_OUTLINE Jet operator*(Jet a, double b) {
    for (int i = 0; i <= a.order; i++) a.c[i] *= b;
    return a;
}
DG_OUTLINE Jet operator+(Jet a, const Jet& b) {
    for (int i = 0; i <= a.order; i++) a.c[i] += b.c[i];
    return a;
}
DG_INLINE Jet operator-(const Jet& a, const Jet& b) { return a + b * -1; }
DG_OUTLINE Jet operator*(Jet a, const Jet& b) {
    for (int i = a.order; i >= 0; i--) {
        a.c[i] *= b.c[0];
        for (int j = 0; j < i; j++) a.c[i] += a.c[j] * b.c[i - j];
    }
    return a;
}
DG_OUTLINE Jet operator/(Jet a, const Jet& b) {
    for (int i = 0; i <= a.order; i++) {
        for (int j = 0; j < i; j++) a.c[i] -= a.c[j] * b.c[i - j];
        a.c[i] /= b.c[0];
    }
    return a;
}
DG_INLINE Jet operator/(double a, const Jet& b) { return constant(a, b) / b; }

DG_OUTLINE Jet exp(const Jet& x) {
    Jet y = constant(exp(x.c[0]), x);
    for (int i = 1; i <= x.order && y.c[0] != 0; i++)
        for (int j = 1; j <= i; j++) y.c[i] += x.c[j] * y.c[i - j] * j / i;
    return y;
}
DG_OUTLINE Jet log(const Jet& x) {
    Jet y = x;
    y.c[0] = log(x.c[0]);
    for (int i = 1; i <= x.order; i++) {
        for (int j = 1; j < i; j++) y.c[i] -= y.c[j] * x.c[i - j] * j / i;
        y.c[i] /= x.c[0];
    }
    return y;
}

// The m-th derivative of `f` at x. NaN beyond the highest order.
template <class F>
DG_INLINE double derivative(int m, double x, F f) {
    if (m == 0) return f(x);
    if (m < 0 || m > HIGHEST_ORDER) return m < 0 ? 0 : NOT_A_NUMBER;
    double result = f(Jet{m, {x, 1}}).c[m];
    for (int k = 2; k <= m; k++) result *= k;
    return result;
}

}  // namespace special
}  // namespace
