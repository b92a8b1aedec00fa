// What keeps float64 functions within an ulp or two: numbers held as the sum of two doubles, and polynomials.
#pragma once
#include "base.h"

namespace {

// high + low, where `low` is far the smaller.
struct Twofold {
    double high, low;
    DG_INLINE double rounded() const { return high + low; }
    DG_INLINE Twofold operator-() const { return {-high, -low}; }
};

template <>
DG_INLINE Twofold choose(bool condition, Twofold yes, Twofold no) {
    return {choose(condition, yes.high, no.high), choose(condition, yes.low, no.low)};
}

namespace math {

// Exact sums and products. `ordered_sum` needs |a| >= |b|, or a = 0.
DG_INLINE Twofold ordered_sum(double a, double b) { return {a + b, (a - (a + b)) + b}; }
DG_INLINE Twofold exact_sum(double a, double b) {
    double part = (a + b) - a;
    return {a + b, (a - ((a + b) - part)) + (b - part)};
}
DG_INLINE Twofold exact_product(double a, double b) { return {a * b, fma(a, b, -(a * b))}; }

DG_INLINE Twofold plus(Twofold a, double small) { return {a.high, a.low + small}; }
DG_INLINE Twofold normalized(Twofold a) { return ordered_sum(a.high, a.low); }
DG_INLINE Twofold sum(Twofold a, Twofold b) { return plus(exact_sum(a.high, b.high), a.low + b.low); }
DG_INLINE Twofold product(Twofold a, double b) { return {a.high * b, fma(a.low, b, exact_product(a.high, b).low)}; }
DG_INLINE Twofold product(Twofold a, Twofold b) {
    return {a.high * b.high, fma(a.high, b.low, product(a, b.high).low)};
}
DG_INLINE Twofold quotient(Twofold a, Twofold b) {
    double inverse = 1 / b.high, high = a.high * inverse;
    return {high, fma(-high, b.low, fma(-high, b.high, a.high) + a.low) * inverse};
}
DG_INLINE Twofold root(Twofold a) {
    double high = sqrt(a.high);
    return {high, choose(high == 0, 0.0, (fma(-high, high, a.high) + a.low) / (2 * high))};
}

// c0 + c2 x + c4 x^2 + ...
DG_INLINE double every_other(double, double last, double = 0) { return last; }
template <class... Rest>
DG_INLINE double every_other(double x, double first, double, double third, Rest... rest) {
    return fma(every_other(x, third, rest...), x, first);
}

// c0 + c1 x + c2 x^2 + ..., in two chains that do not wait for each other.
template <class... Rest>
DG_INLINE double polynomial(double x, double first, double second, Rest... rest) {
    return fma(fma(every_other(x * x, rest...), x, every_other(x * x, second, rest...)), x, first);
}

}  // namespace math
}  // namespace
