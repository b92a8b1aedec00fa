// As quick.h, for the functions of a complex number. A NaN in either part is no answer.
#pragma once
#include "complex_functions.h"
#include "quick.h"

namespace {
namespace quick {

using Z = Complex<double>;
using math::atan2;
using math::precise::over_i;
using math::precise::times_i;

// Its square neither overflows nor loses digits.
DG_INLINE bool is_moderate(Z z) { return (math::larger_part(z) > 1e-100) & (math::larger_part(z) < 1e100); }

DG_INLINE Z polar(double size, double angle) { return {size * cos(angle), size * sin(angle)}; }
DG_INLINE Z exp(Z z) { return polar(only_if(fabs(z.real) < 700, math::moderate_exp(z.real)), z.imag); }
DG_INLINE Z exp2(Z z) { return polar(only_if(fabs(z.real) < 1000, math::exp2(z.real)), z.imag * wide::LN2); }

DG_INLINE Z expm1(Z z) {
    double s = sin(z.imag), c = cos(z.imag), versine = choose(c > 0, s * s / (1 + c), 1 - c);
    return {math::expm1(z.real) * c - versine, exp(z).imag};
}

// Of x + iy.
DG_INLINE Z log(Twofold x, double y) {
    Twofold square = math::sum(math::plus(math::product(x, x), x.low * x.low), math::exact_product(y, y));
    return {only_if(is_moderate(Z(x.high, y)), 0.5 * math::log(math::normalized(square))), atan2(y, x.high)};
}
DG_INLINE Z log(Z z) { return log({z.real, 0}, z.imag); }
DG_INLINE Z log1p(Z z) { return log(math::exact_sum(1, z.real), z.imag); }
DG_INLINE Z log2(Z z) { return math::scaled(log(z), math::LOG2_E.high); }
DG_INLINE Z log10(Z z) { return math::scaled(log(z), math::LOG10_E.high); }

DG_INLINE Z sqrt(Z z) {
    double size = only_if(is_moderate(z), sqrt(z.real * z.real + z.imag * z.imag));
    double large = sqrt((fabs(z.real) + size) / 2), small = fabs(z.imag) / (2 * large);
    return {choose(z.real < 0, small, large), copysign(choose(z.real < 0, large, small), z.imag)};
}
DG_INLINE Z rsqrt(Z z) { return Z(1) / sqrt(z); }

// (cosh(x) a, sinh(x) b)
DG_INLINE Z hyperbolic(double x, double a, double b) {
    return {only_if(fabs(x) < 300, math::cosh(x) * a), math::sinh(x) * b};
}
DG_INLINE Z cosh(Z z) { return hyperbolic(z.real, cos(z.imag), sin(z.imag)); }
DG_INLINE Z sinh(Z z) {
    Z parts = hyperbolic(z.real, sin(z.imag), cos(z.imag));
    return {parts.imag, parts.real};
}
DG_INLINE Z tanh(Z z) {
    auto [c, s] = hyperbolic(z.real, 1, 1);
    double divisor = s * s + cos(z.imag) * cos(z.imag);
    return {choose(fabs(s) > 1e10, copysign(c / c, s), s * c / divisor), sin(z.imag) * cos(z.imag) / divisor};
}
DG_INLINE Z cos(Z z) { return cosh(times_i(z)); }
DG_INLINE Z sin(Z z) { return over_i(sinh(times_i(z))); }
DG_INLINE Z tan(Z z) { return over_i(tanh(times_i(z))); }

DG_INLINE Z asin(Z z) {
    Z a = sqrt(Z(1 - z.real, -z.imag)), b = sqrt(Z(1 + z.real, z.imag));
    return {atan2(z.real, (a * b).real), math::asinh((math::conj(a) * b).imag)};
}
DG_INLINE Z acos(Z z) {
    Z a = sqrt(Z(1 - z.real, -z.imag)), b = sqrt(Z(1 + z.real, z.imag));
    return {2 * atan2(a.real, b.real), math::asinh((math::conj(b) * a).imag)};
}
DG_INLINE Z atanh(Z z) {
    double x = fabs(z.real), y = z.imag, gap = only_if(is_moderate(Z(1 - x, y)), (1 - x) * (1 - x) + y * y);
    return {copysign(math::log1p(4 * x / gap) / 4, z.real), atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2};
}
DG_INLINE Z asinh(Z z) { return over_i(asin(times_i(z))); }
DG_INLINE Z atan(Z z) { return over_i(atanh(times_i(z))); }
DG_INLINE Z acosh(Z z) {
    Z turned = acos(z);
    return {fabs(turned.imag), copysign(turned.real, z.imag)};
}

DG_INLINE Z sigmoid(Z z) {
    Z small = exp(choose(z.real > 0, -z, z));
    return choose(z.real > 0, Z(1), small) / (1 + small);
}

// A whole exponent is left to repeated products, which are exact where they can be.
DG_INLINE Z pow(Z base, Z exponent) {
    Z logarithm = log(base);
    Z power = exp(choose(exponent.imag == 0, math::scaled(logarithm, exponent.real), exponent * logarithm));
    return {only_if((exponent.imag != 0) | (math::rint(exponent.real) != exponent.real), power.real), power.imag};
}

}  // namespace quick
}  // namespace
