// Complex numbers, stored as a real part and then an imaginary one, and their arithmetic.
#pragma once
#include "base.h"

namespace {

// a - b. GCC fuses a difference and a sum of products that lie side by side, even with contraction turned off, so
// the sign is changed where it does not look.
DG_INLINE float unfused_minus(float a, float b) { return a + bits_as<float>(bits_as<u32>(b) ^ 1u << 31); }
DG_INLINE double unfused_minus(double a, double b) { return a + bits_as<double>(bits_as<u64>(b) ^ 1ull << 63); }

template <class R>
struct Complex {
    R real, imag;

    Complex() = default;
    DG_INLINE Complex(R real, R imag = 0) : real(real), imag(imag) {}

    friend DG_INLINE bool operator==(Complex a, Complex b) { return (a.real == b.real) & (a.imag == b.imag); }
    friend DG_INLINE bool operator!=(Complex a, Complex b) { return !(a == b); }
    friend DG_INLINE Complex operator-(Complex a) { return {-a.real, -a.imag}; }
    friend DG_INLINE Complex operator+(Complex a, Complex b) { return {a.real + b.real, a.imag + b.imag}; }
    friend DG_INLINE Complex operator-(Complex a, Complex b) { return {a.real - b.real, a.imag - b.imag}; }
    friend DG_INLINE Complex operator*(Complex a, Complex b) {
        return {unfused_minus(a.real * b.real, a.imag * b.imag), a.real * b.imag + a.imag * b.real};
    }

    // Smith's method: both are divided by the divisor's larger part, so that no square is formed.
    friend DG_INLINE Complex operator/(Complex a, Complex b) {
        bool steep = math::fabs(b.imag) > math::fabs(b.real);
        R large = choose(steep, b.imag, b.real), small = choose(steep, -b.real, b.imag);
        R x = choose(steep, a.imag, a.real), y = choose(steep, -a.real, a.imag);
        R ratio = choose(small == 0, R(0), small / large);
        // The sums below can be twice their terms.
        constexpr R HUGE_PART = sizeof(R) == 4 ? 0x1p126 : 0x1p1022;
        R scale = choose((math::fabs(large) > HUGE_PART) | (math::fabs(x) + math::fabs(y) > HUGE_PART), R(0.5), R(1));
        R divisor = scale * large + scale * small * ratio;
        return {(scale * x + scale * y * ratio) / divisor, unfused_minus(scale * y, scale * x * ratio) / divisor};
    }
};

// A loop vectorises only if the parts are chosen one by one.
#define DG_CHOOSE(R) \
    template <> \
    DG_INLINE Complex<R> choose(bool condition, Complex<R> yes, Complex<R> no) { \
        return {choose(condition, yes.real, no.real), choose(condition, yes.imag, no.imag)}; \
    }
DG_CHOOSE(float)
DG_CHOOSE(double)
#undef DG_CHOOSE

template <class T>
constexpr bool IS_COMPLEX = false;
template <class R>
constexpr bool IS_COMPLEX<Complex<R>> = true;

}  // namespace
