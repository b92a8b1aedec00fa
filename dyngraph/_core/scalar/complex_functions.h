// Functions of a complex number. The sign of a zero part chooses the side of a branch cut, as in C.
// The inverse functions and tanh follow Kahan's "Branch Cuts for Complex Elementary Functions".
#pragma once
#include "complex.h"
#include "functions.h"

namespace {
namespace math {

template <class R>
DG_INLINE Complex<R> conj(Complex<R> z) {
    return {z.real, -z.imag};
}

template <class R>
DG_INLINE R larger_part(Complex<R> z) {
    return maximum(fabs(z.real), fabs(z.imag));
}

template <class R>
DG_INLINE Complex<R> scaled(Complex<R> z, R factor) {
    return {z.real * factor, z.imag * factor};
}

DG_INLINE float fabs(Complex<float> z) { return hypot(z.real, z.imag); }
DG_INLINE double fabs(Complex<double> z) {
    bool huge = larger_part(z) > 0x1p500, tiny = larger_part(z) < 0x1p-400;
    Complex<double> near = scaled(z, choose(huge, 0x1p-600, choose(tiny, 0x1p600, 1.0)));
    double size = sqrt(near.real * near.real + near.imag * near.imag);
    size *= choose(huge, 0x1p600, choose(tiny, 0x1p-600, 1.0));
    return choose<double>((fabs(z.real) == INF) | (fabs(z.imag) == INF), INF, size);
}

// The parts are first divided by the larger, so that the magnitude neither overflows nor loses digits.
template <class R>
DG_INLINE Complex<R> sgn(Complex<R> z) {
    R x = z.real / larger_part(z), y = z.imag / larger_part(z), size = sqrt(x * x + y * y);
    return {choose(z == 0, R(0), x / size), choose(z == 0, R(0), y / size)};
}

// The other functions are computed in float64.
namespace precise {

// One copy of each real function serves them all.
#define DG_SHARED(name) \
    DG_OUTLINE double name(double x) { return math::name(x); }
DG_SHARED(exp) DG_SHARED(exp2) DG_SHARED(expm1) DG_SHARED(log) DG_SHARED(log1p)
DG_SHARED(sin) DG_SHARED(cos) DG_SHARED(tan) DG_SHARED(sinh) DG_SHARED(cosh) DG_SHARED(asinh)
#undef DG_SHARED
DG_OUTLINE double atan2(double y, double x) { return math::atan2(y, x); }

using Z = Complex<double>;
constexpr double FAR = 0x1p500;  // from here on, 1 is nothing beside a number, and a square may overflow

DG_INLINE Z times_i(Z z) { return {-z.imag, z.real}; }
DG_INLINE Z over_i(Z z) { return {z.imag, -z.real}; }

// size * exp(i angle)
DG_OUTLINE Z polar(double size, double angle) {
    return {size * cos(angle), angle == 0 ? copysign(1.0, size) * angle : size * sin(angle)};
}

DG_OUTLINE Z exp(Z z) {
    if (z.real == -INF && !(fabs(z.imag) < INF)) return 0;
    if (!(z.real > 700)) return polar(exp(z.real), z.imag);
    // The magnitude may overflow although neither part does.
    double half = exp(z.real / 2);
    Z turned = polar(half, z.imag);
    return {turned.real * half, z.imag == 0 ? z.imag : turned.imag * half};
}

DG_OUTLINE Z exp2(Z z) {
    return fabs(z.real) < 1000 ? polar(exp2(z.real), z.imag * wide::LN2) : exp(scaled(z, wide::LN2));
}

DG_OUTLINE Z expm1(Z z) {
    if (!(fabs(z.real) < 1)) return exp(z) - 1;
    double half = sin(z.imag / 2);
    return {expm1(z.real) * cos(z.imag) - 2 * half * half, exp(z.real) * sin(z.imag)};
}

DG_OUTLINE double log_size(Z z) {
    double large = larger_part(z), small = minimum(fabs(z.real), fabs(z.imag));
    if (large > 0.5 && large < 2) return log1p(fma(small, small, (large - 1) * (large + 1))) / 2;
    double octaves = large > FAR ? 2 : large < 1 / FAR ? -64 : 0;
    return log(fabs(scaled(z, exp2(-octaves)))) + octaves * wide::LN2;
}

DG_OUTLINE Z log(Z z) { return {log_size(z), atan2(z.imag, z.real)}; }
DG_OUTLINE Z log2(Z z) { return scaled(log(z), 1 / wide::LN2); }
DG_OUTLINE Z log10(Z z) { return scaled(log(z), 0x1.bcb7b1526e50ep-2); }

DG_OUTLINE Z log1p(Z z) {
    if (!(larger_part(z) < 0.5)) return log(Z(1 + z.real, z.imag));
    return {log1p(fma(z.imag, z.imag, z.real * (2 + z.real))) / 2, atan2(z.imag, 1 + z.real)};
}

DG_OUTLINE Z sqrt(Z z) {
    if (z == 0 || fabs(z.imag) == INF) return {fabs(z.imag), z.imag};
    double scale = larger_part(z) > FAR ? 0.5 : larger_part(z) < 1 / FAR ? 0x1p54 : 1;
    Z near = scaled(z, scale * scale);
    double large = math::sqrt((fabs(near.real) + fabs(near)) / 2) / scale, small = fabs(z.imag) / large / 2;
    return z.real < 0 ? Z(small, copysign(large, z.imag)) : Z(large, copysign(small, z.imag));
}

// (cosh(x) a, sinh(x) b), which overflow only if their true values do.
DG_OUTLINE Z hyperbolic(double x, double a, double b) {
    if (!(fabs(x) > 700)) return {a == 0 ? a : cosh(x) * a, sinh(x) * b};
    double half = exp(fabs(x) / 2);
    b *= copysign(1.0, x);
    return {a == 0 ? a : half * a / 2 * half, b == 0 ? b : half * b / 2 * half};
}

DG_OUTLINE Z cosh(Z z) { return hyperbolic(z.real, cos(z.imag), sin(z.imag)); }
DG_OUTLINE Z sinh(Z z) {
    Z parts = hyperbolic(z.real, sin(z.imag), cos(z.imag));
    return {parts.imag, parts.real};
}

DG_OUTLINE Z tanh(Z z) {
    if (fabs(z.real) > 22) {
        double wave = fabs(z.imag) < INF ? 4 * sin(z.imag) * cos(z.imag) : 0;
        return {copysign(1.0, z.real), wave * exp(-2 * fabs(z.real))};
    }
    double t = tan(z.imag), s = sinh(z.real), beta = 1 + t * t, divisor = 1 + beta * s * s;
    return {beta * math::sqrt(1 + s * s) * s / divisor, t / divisor};
}

DG_OUTLINE Z cos(Z z) { return cosh(times_i(z)); }
DG_OUTLINE Z sin(Z z) { return over_i(sinh(times_i(z))); }
DG_OUTLINE Z tan(Z z) { return over_i(tanh(times_i(z))); }

DG_OUTLINE Z asin(Z z) {
    if (larger_part(z) > FAR) return {atan2(z.real, fabs(z.imag)), copysign(log_size(z) + wide::LN2, z.imag)};
    Z a = sqrt({1 - z.real, -z.imag}), b = sqrt({1 + z.real, z.imag});
    return {atan2(z.real, (a * b).real), asinh((conj(a) * b).imag)};
}

DG_OUTLINE Z acos(Z z) {
    if (larger_part(z) > FAR) return {atan2(fabs(z.imag), z.real), copysign(log_size(z) + wide::LN2, -z.imag)};
    Z a = sqrt({1 - z.real, -z.imag}), b = sqrt({1 + z.real, z.imag});
    return {2 * atan2(a.real, b.real), asinh((conj(b) * a).imag)};
}

DG_OUTLINE Z atanh(Z z) {
    double x = fabs(z.real), y = z.imag;
    if (larger_part(z) > FAR)
        return {larger_part(z) == INF ? copysign(0.0, z.real) : (1 / z).real, copysign(wide::PI / 2, y)};
    double gap = (1 - x) * (1 - x) + y * y;
    double real = gap < 0.25 ? (log_size({1 + x, y}) - log_size({1 - x, y})) / 2 : log1p(4 * x / gap) / 4;
    return {copysign(real, z.real), atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2};
}

DG_OUTLINE Z asinh(Z z) { return over_i(asin(times_i(z))); }
DG_OUTLINE Z atan(Z z) { return over_i(atanh(times_i(z))); }
DG_OUTLINE Z acosh(Z z) {
    Z turned = acos(z);
    return {fabs(turned.imag), copysign(turned.real, z.imag)};
}

DG_OUTLINE Z sigmoid(Z z) {
    Z small = exp(z.real > 0 ? -z : z);
    return (z.real > 0 ? Z(1) : small) / (1 + small);
}

DG_OUTLINE Z sinc(Z z) { return larger_part(z) < 1e-9 ? Z(1) : sin(scaled(z, wide::PI)) / scaled(z, wide::PI); }

DG_OUTLINE Z pow(Z base, Z exponent) {
    if (base == 0 && exponent.real > 0) return 0;
    // Products keep 1j ** 2 exact.
    if (exponent.imag == 0 && fabs(exponent.real) <= 64 && rint(exponent.real) == exponent.real) {
        Z result = 1, square = exponent.real < 0 ? 1 / base : base;
        for (int n = int(fabs(exponent.real)); n; n >>= 1, square = square * square)
            if (n & 1) result = result * square;
        if (larger_part(result) < INF) return result;
    }
    return exp(exponent.imag == 0 ? scaled(log(base), exponent.real) : exponent * log(base));
}

DG_OUTLINE Z logaddexp(Z a, Z b) {
    Z large = a.real < b.real ? b : a, small = a.real < b.real ? a : b;
    if (fabs(small.real) == INF && small.real == large.real) return small.real < 0 ? small : log(exp(a) + exp(b));
    return large + log1p(exp(small - large));
}

}  // namespace precise

template <class To, class From>
DG_INLINE Complex<To> with_parts(Complex<From> z) {
    return {To(z.real), To(z.imag)};
}

#define DG_PRECISE(name) \
    template <class R> \
    DG_INLINE Complex<R> name(Complex<R> z) { \
        return with_parts<R>(precise::name(with_parts<double>(z))); \
    }
DG_PRECISE(exp) DG_PRECISE(exp2) DG_PRECISE(expm1) DG_PRECISE(log) DG_PRECISE(log2) DG_PRECISE(log10) DG_PRECISE(log1p)
DG_PRECISE(sin) DG_PRECISE(cos) DG_PRECISE(tan) DG_PRECISE(asin) DG_PRECISE(acos) DG_PRECISE(atan)
DG_PRECISE(sinh) DG_PRECISE(cosh) DG_PRECISE(tanh) DG_PRECISE(asinh) DG_PRECISE(acosh) DG_PRECISE(atanh)
DG_PRECISE(sqrt) DG_PRECISE(sigmoid) DG_PRECISE(sinc)
#undef DG_PRECISE

template <class R>
DG_INLINE Complex<R> pow(Complex<R> base, Complex<R> exponent) {
    return with_parts<R>(precise::pow(with_parts<double>(base), with_parts<double>(exponent)));
}

template <class R>
DG_INLINE Complex<R> logaddexp(Complex<R> a, Complex<R> b) {
    return with_parts<R>(precise::logaddexp(with_parts<double>(a), with_parts<double>(b)));
}

template <class R>
DG_INLINE Complex<R> polar(R size, R angle) {
    return with_parts<R>(precise::polar(size, angle));
}

}  // namespace math
}  // namespace
