// What all scalar code stands on. The scalar headers include nothing, so that a device compiler can take them too.
#pragma once

#ifndef DG_INLINE
#define DG_INLINE inline __attribute__((always_inline))
#endif
// For functions too long to gain from being copied into each loop.
#define DG_OUTLINE inline __attribute__((noinline))

// A device compiler has the C library's functions built in, under their plain names.
#ifdef __CUDACC_RTC__
#define DG_C(name) ::name
#else
#define DG_C(name) __builtin_##name
#endif

// Internal linkage: a copy compiled for one instruction set must never serve another.
namespace {

using i32 = int;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;

template <class To, class From>
DG_INLINE To bits_as(From value) {
    To result;
    DG_C(memcpy)(&result, &value, sizeof result);
    return result;
}

// Both arms are evaluated before the choice, which lets a loop over it vectorise.
template <class T>
DG_INLINE T choose(bool condition, T yes, T no) {
    return condition ? yes : no;
}

namespace math {

constexpr float INF = __builtin_huge_valf();
constexpr float NOT_A_NUMBER = __builtin_nanf("");

// Operations that IEEE 754 defines to the last bit.
#define DG_EXACT(name) \
    DG_INLINE float name(float x) { return DG_C(name##f)(x); } \
    DG_INLINE double name(double x) { return DG_C(name)(x); }
DG_EXACT(fabs)
DG_EXACT(sqrt)
DG_EXACT(floor)
DG_EXACT(ceil)
DG_EXACT(trunc)
DG_EXACT(rint)
#undef DG_EXACT
DG_INLINE float fma(float a, float b, float c) { return DG_C(fmaf)(a, b, c); }
DG_INLINE double fma(double a, double b, double c) { return DG_C(fma)(a, b, c); }
DG_INLINE float copysign(float a, float b) { return DG_C(copysignf)(a, b); }
DG_INLINE double copysign(double a, double b) { return DG_C(copysign)(a, b); }
DG_INLINE float fmod(float a, float b) { return DG_C(fmodf)(a, b); }
DG_INLINE double fmod(double a, double b) { return DG_C(fmod)(a, b); }

template <class T, class = decltype(T() % 1)>
DG_INLINE T fabs(T x) {
    return x < 0 ? -x : x;
}
DG_INLINE i64 floor(i64 x) { return x; }
DG_INLINE i64 ceil(i64 x) { return x; }
DG_INLINE i64 trunc(i64 x) { return x; }
DG_INLINE i64 rint(i64 x) { return x; }

#ifdef __CUDACC_RTC__
DG_INLINE int trailing_zeros(u64 x) { return __ffsll(x) - 1; }
#else
DG_INLINE int trailing_zeros(u64 x) { return __builtin_ctzll(x); }
#endif

template <class T>
DG_INLINE bool is_infinite(T x) {
    if constexpr (T(0.5) == 0) return false;
    else return fabs(x) == INF;
}
DG_INLINE bool signbit(i64 x) { return x < 0; }
DG_INLINE bool signbit(float x) { return bits_as<i32>(x) < 0; }
DG_INLINE bool signbit(double x) { return bits_as<i64>(x) < 0; }

// Integer division traps on a zero divisor and on the lowest value over -1.
DG_INLINE i64 fmod(i64 a, i64 b) { return b == 0 || b == -1 ? 0 : a % b; }
DG_INLINE i64 trunc_divide(i64 a, i64 b) { return b == 0 ? 0 : b == -1 ? -a : a / b; }
template <class T>
DG_INLINE T trunc_divide(T a, T b) {
    return trunc(a / b);
}

// Whether what `fmod` leaves has the other sign than the divisor.
template <class T>
DG_INLINE bool is_opposed(T rest, T b) {
    return ((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0));
}
template <class T>
DG_INLINE T with_sign_of_divisor(T rest, T b) {
    return choose(is_opposed(rest, b), rest + b, rest);
}
template <class T>
DG_INLINE T remainder(T a, T b) {
    return with_sign_of_divisor(fmod(a, b), b);
}

// a / b can round up to a whole number; taking the exact remainder off first cannot.
template <class T>
DG_INLINE T floored_quotient(T a, T b, T rest) {
    T quotient = rint((a - rest) / b) - choose(is_opposed(rest, b), T(1), T(0));
    return choose(b == 0, a / b, choose(quotient == 0, copysign(T(0), a / b), quotient));
}
DG_INLINE i64 floor_divide(i64 a, i64 b) { return trunc_divide(a, b) - is_opposed(fmod(a, b), b); }
template <class T>
DG_INLINE T floor_divide(T a, T b) {
    return floored_quotient(a, b, fmod(a, b));
}

// Stein's method, which needs no division.
DG_INLINE i64 gcd(i64 first, i64 second) {
    u64 a = fabs(first), b = fabs(second);
    if (a == 0 || b == 0) return a | b;
    const int common = trailing_zeros(a | b);
    for (a >>= trailing_zeros(a), b >>= trailing_zeros(b); a != b;) {
        // Both are odd, so below 2^63. Masks keep a compiler from making a branch that no predictor could learn.
        const i64 gap = b - a, sign = gap >> 63;
        a += gap & sign;
        b = u64((gap ^ sign) - sign) >> trailing_zeros(gap);
    }
    return a << common;
}

DG_INLINE i64 pow(i64 base, i64 exponent) {
    if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
    i64 result = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) result *= base;
    return result;
}

// Vectors of short integers shift by constants only, so those go by each bit of the count in turn.
template <bool LEFT, class T>
DG_INLINE T shift_short(T x, T count, T emptied) {
    if (sizeof(T) == 2) x = choose(T(count & 8) != 0, T(LEFT ? x << 8 : x >> 8), x);
    x = choose(T(count & 4) != 0, T(LEFT ? x << 4 : x >> 4), x);
    x = choose(T(count & 2) != 0, T(LEFT ? x << 2 : x >> 2), x);
    x = choose(T(count & 1) != 0, T(LEFT ? x << 1 : x >> 1), x);
    return choose(T(count & -8 * int(sizeof(T))) == 0, x, emptied);
}

// A count that is negative or too large shifts every bit out.
template <class T>
DG_INLINE T shift_left(T a, T count) {
    if constexpr (sizeof(T) < 4) return shift_short<true>(a, count, T(0));
    else return (count >= 0) & (count < T(8 * sizeof(T))) ? T(a << count) : T(0);
}
template <class T>
DG_INLINE T shift_right(T a, T count) {
    if constexpr (sizeof(T) < 4) return shift_short<false>(a, count, T(a >> 15));
    else return a >> ((count >= 0) & (count < T(8 * sizeof(T))) ? count : T(8 * sizeof(T) - 1));
}

// Floats of one sign are in the order of their bits.
template <class Bits, class T>
DG_INLINE T neighbour(T x, T toward) {
    T next = bits_as<T>(bits_as<Bits>(x) + choose((x < toward) == (x > 0), Bits(1), ~Bits(0)));
    next = choose(x == 0, copysign(bits_as<T>(Bits(1)), toward), next);
    return choose((x != x) | (toward != toward), x + toward, choose(x == toward, toward, next));
}
DG_INLINE float nextafter(float x, float toward) { return neighbour<u32>(x, toward); }
DG_INLINE double nextafter(double x, double toward) { return neighbour<u64>(x, toward); }

// These two pass on a NaN from either side.
template <class T>
DG_INLINE T maximum(T a, T b) {
    return choose(b != b, b, b > a ? b : a);
}
template <class T>
DG_INLINE T minimum(T a, T b) {
    return choose(b != b, b, b < a ? b : a);
}

// These two pass on a NaN in x only, and cost one instruction.
template <class T>
DG_INLINE T at_least(T x, T low) {
    return low > x ? low : x;
}
template <class T>
DG_INLINE T at_most(T x, T high) {
    return high < x ? high : x;
}

}  // namespace math
}  // namespace
