// Series in float64 that need no fma. Random draws use them, so their bits must never change.
#pragma once
#include "base.h"

namespace {
namespace wide {

constexpr double LN2 = 0x1.62e42fefa39efp-1;
constexpr double TAU = 0x1.921fb54442d18p+2;
constexpr double PI = TAU / 2;

// Valid for |x| < 700, which covers every float32 result; beyond that it saturates.
DG_INLINE double exp(double x) {
    x = math::at_most(math::at_least(x, -700.0), 700.0);
    double shifted = x * (1 / LN2) + 0x1.8p52;
    double n = shifted - 0x1.8p52;
    double r = (x - n * 0x1.62e42fee00000p-1) - n * 0x1.a39ef35793c76p-33;
    double sum = 1;
#pragma GCC unroll 16
    for (int k = 13; k > 0; k--) sum = 1 + sum * (r * (1.0 / k));
    return sum * bits_as<double>((bits_as<u64>(shifted) + 1023) << 52);
}

// Valid for positive normal numbers.
DG_INLINE double log(double x) {
    constexpr u64 SQRT_HALF = 0x3fe6a09e667f3bcd;
    u64 bits = bits_as<u64>(x) + (0x3ff0000000000000 - SQRT_HALF);
    double exponent = bits_as<double>(bits >> 52 | 0x4330000000000000) - (0x1p52 + 1023);
    double mantissa = bits_as<double>((bits & 0xfffffffffffff) + SQRT_HALF);
    double s = (mantissa - 1) / (mantissa + 1);
    double sum = 0;
#pragma GCC unroll 16
    for (int k = 21; k > 1; k -= 2) sum = (sum + 2.0 / k) * (s * s);
    return exponent * LN2 + (2 * s + s * sum);
}

struct Angle {
    double sin, cos;
};

// The angle of `quadrant` right angles plus `turns` full turns, for |turns| <= 1/8.
template <int TERMS>
DG_INLINE Angle angle(i32 quadrant, double turns) {
    double r = turns * TAU;
    double sin = 1;
    double cos = 1;
#pragma GCC unroll 16
    for (int k = 2 * TERMS; k > 0; k -= 2) {
        sin = 1 - sin * (r * r * (1.0 / (k * (k + 1))));
        cos = 1 - cos * (r * r * (1.0 / (k * (k - 1))));
    }
    sin *= r;
    bool odd = double(quadrant & 1) != 0;
    return {choose(odd, cos, sin) * double(1 - (quadrant & 2)),
            choose(odd, sin, cos) * double(1 - ((quadrant + 1) & 2))};
}

// Reduces any float32 exactly: 1/(2 pi) is cut into pieces so short that each product with x is exact.
DG_INLINE Angle angle(float radians) {
    constexpr double PIECES[] = {0x1.45f306dp-3, 0x1.9391054p-32, 0x1.4fe13abp-61, 0x1.d1f534dp-90, 0x1.b81b6c5p-119};
    constexpr double TO_QUARTERS = 0x1.8p50;
    double x = radians;
    double turns = 0;
    double quarters = TO_QUARTERS;
#pragma GCC unroll 8
    for (double piece : PIECES) {
        turns += x * piece - math::rint(x * piece);
        double whole = (turns + TO_QUARTERS) - TO_QUARTERS;
        turns -= whole;
        quarters += whole;
    }
    turns += x * (0x1.5993c4p-150 + 0x1.c820ff2p-177);
    return angle<5>(i32(bits_as<u64>(quarters)), turns);
}

// The angle pi x, whose reduction is exact.
DG_INLINE Angle half_turns(double x) {
    double rest = x - 2 * math::rint(x / 2);
    double shifted = 2 * rest + 0x1.8p52;
    return angle<8>(i32(bits_as<u64>(shifted)), (2 * rest - (shifted - 0x1.8p52)) / 4);
}

}  // namespace wide
}  // namespace
