// The elementary functions in float64, within 2 ulp. Only the reduction of a huge angle has a branch.
#pragma once
#include "fits.h"

namespace {
namespace math {

constexpr Twofold LN2 = {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56};
constexpr Twofold LOG2_E = {0x1.71547652b82fep+0, 0x1.777d0ffda0d24p-56};
constexpr Twofold LOG10_E = {0x1.bcb7b1526e50ep-2, 0x1.95355baaafad3p-57};
constexpr Twofold RIGHT_ANGLE = {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54};
// ln 2 again. The head is so short that its product with an exponent is exact.
constexpr double LN2_HEAD = 0x1.62e42fee00000p-1, LN2_TAIL = 0x1.a39ef35793c76p-33;
// Adding this rounds to a whole number, and leaves that in the low bits.
constexpr double TO_WHOLE = 0x1.8p52;

// 2^n for a whole n from -1022 to 1023.
DG_INLINE double two_to(double n) { return bits_as<double>(bits_as<u64>(n + (TO_WHOLE + 1023)) << 52); }

// x 2^n, for twice that range.
DG_INLINE double shifted_by(double x, double n) {
    double half = fma(n, 0.5, TO_WHOLE) - TO_WHOLE;
    return x * two_to(half) * two_to(n - half);
}

DG_INLINE double octaves_in(double x) { return fma(x, LOG2_E.high, TO_WHOLE) - TO_WHOLE; }

// exp(x) / 2^n, where n is `octaves_in(x)`.
DG_INLINE double exp_mantissa(double x, double n) {
    double r = fma(n, -LN2_TAIL, fma(n, -LN2_HEAD, x));
    return 1 + fma(r * r, fit::exp(r), r);
}

// The same less 1, with more digits. The low part is not yet small.
DG_INLINE Twofold exp_excess(Twofold x, double n) {
    auto [r, rest] = ordered_sum(fma(n, -LN2_HEAD, x.high), fma(n, -LN2_TAIL, x.low));
    return {r, fma(r * r, fit::exp(r), fma(rest, r, rest))};
}

// Underflow is chosen and not computed: subnormal arithmetic is slow, and masks make -inf common.
DG_INLINE double exp(double x) {
    double inside = at_most(choose(x < -746, 0.0, x), 710.0), n = octaves_in(inside);
    return choose(x < -746, 0.0, shifted_by(exp_mantissa(inside, n), n));
}

// The same bits for x <= 0, in fewer steps.
DG_INLINE double exp_nonpositive(double x) {
    double n = octaves_in(x);
    return choose(x < -746, 0.0, exp_mantissa(x, n) * two_to(n + 64)) * 0x1p-64;
}

// For a float32 result: it saturates beyond 700.
DG_INLINE double moderate_exp(double x) {
    x = at_most(at_least(x, -700.0), 700.0);
    return exp_mantissa(x, octaves_in(x)) * two_to(octaves_in(x));
}

// factor exp(x), with hardly more error than its last rounding. So a power that has an exact value gets it.
DG_INLINE double times_exp(Twofold factor, Twofold x) {
    bool vanishes = x.high < -750;
    x = {at_most(choose(vanishes, 0.0, x.high), 750.0), choose(fabs(x.high) < 750, x.low, 0.0)};
    double n = octaves_in(x.high);
    Twofold excess = exp_excess(x, n);
    Twofold mantissa = plus(ordered_sum(1, excess.high), excess.low);
    double low = fma(factor.high, mantissa.low, factor.low * mantissa.rounded());
    return choose(vanishes, 0.0, shifted_by(fma(factor.high, mantissa.high, low), n));
}
DG_INLINE double exp(Twofold x) { return times_exp({1, 0}, x); }

DG_INLINE double exp2(double x) { return exp(product(LN2, x)); }

// expm1(x) / 4, which is finite wherever sinh is.
DG_INLINE Twofold quarter_expm1(double x) {
    x = at_most(at_least(x, -40.0), 710.6);
    double n = octaves_in(x), scale = two_to(n - 2);
    Twofold excess = exp_excess({x, 0}, n), whole = exact_sum(scale, -0.25);
    Twofold head = ordered_sum(whole.high, scale * excess.high);
    return ordered_sum(head.high, fma(scale, excess.low, head.low + whole.low));
}

DG_INLINE double expm1(double x) { return choose(fabs(x) < 0x1p-54, x, 4 * quarter_expm1(x).high); }

DG_INLINE double sinh(double x) {
    Twofold t = quarter_expm1(fabs(x));
    return choose(fabs(x) < 0x1p-27, x, copysign(2 * (t.high + fma(0.25, t.high / (t.high + 0.25), t.low)), x));
}

DG_INLINE double cosh(double x) {
    Twofold t = quarter_expm1(fabs(x));
    return 2 * (t.high + ((0.0625 / (t.high + 0.25) + t.low) + 0.25));
}

DG_INLINE double tanh(double x) {
    Twofold t = quarter_expm1(2 * at_most(fabs(x), 20.0));
    return choose(fabs(x) < 0x1p-27, x, copysign(quotient(t, plus(exact_sum(0.5, t.high), t.low)).rounded(), x));
}

DG_INLINE double sigmoid(double x) {
    double small = exp_nonpositive(-fabs(x));
    return quotient({choose(x > 0, 1.0, small), 0}, ordered_sum(1, small)).rounded();
}

// A positive x as 2^exponent (1 + excess), where 1 + excess is from sqrt(1/2) to sqrt(2).
struct Binade {
    double exponent, excess;
};
DG_INLINE Binade binade(double x) {
    constexpr u64 SQRT_HALF = 0x3fe6a09e667f3bcd;
    bool subnormal = x < 0x1p-1022;
    u64 bits = bits_as<u64>(x * choose(subnormal, 0x1p54, 1.0)) + (0x3ff0000000000000 - SQRT_HALF);
    return {bits_as<double>(bits >> 52 | 0x4330000000000000) - choose(subnormal, 0x1p52 + 1077, 0x1p52 + 1023),
            bits_as<double>((bits & 0xfffffffffffff) + SQRT_HALF) - 1};
}

// A logarithm of x, put right where x is not positive and finite.
DG_INLINE double with_log_edges(double x, double value) {
    return choose(x > 0, choose(x == INF, x, value), choose<double>(x == 0, -INF, NOT_A_NUMBER));
}

// log(x) + small, as twice the inverse tanh of s. Since 2 s = f - f s, the rounding of s hardly counts.
DG_INLINE double log_plus(double x, double small) {
    auto [exponent, f] = binade(x);
    double s = f / (2 + f);
    double rest = fma(s, fma(s * s, fit::rough_log(s * s), -f), fma(exponent, LN2_TAIL, small));
    return with_log_edges(x, fma(exponent, LN2_HEAD, f + rest));
}

// log(x) to 64 bits.
DG_INLINE Twofold long_log(double x) {
    constexpr Twofold TWO_THIRDS = {0x1.5555555555555p-1, 0x1.5555555555555p-55};
    auto [exponent, f] = binade(x);
    auto [s, error] = quotient({f, 0}, ordered_sum(2, f));
    Twofold square = exact_product(s, s), cube = product(square, s), second = product(cube, TWO_THIRDS);
    double z = square.high;
    double rest = fma(cube.high * z, fit::log(z), fma(2 * error, fma(z, z, z) + 1, second.low));
    Twofold first = ordered_sum(exponent * LN2_HEAD, 2 * s), both = ordered_sum(first.high, second.high);
    Twofold all = ordered_sum(both.high, fma(exponent, LN2_TAIL, (first.low + both.low) + rest));
    return {with_log_edges(x, all.high), all.low};
}

DG_INLINE double log(double x) { return log_plus(x, 0); }
DG_INLINE double log(Twofold x) { return log_plus(x.high, x.low / x.high); }
DG_INLINE double log1p(double x) { return copysign(log(exact_sum(1, x)), x); }
DG_INLINE double log1p_fraction(double x) { return log(ordered_sum(1, x)); }
DG_INLINE double log2(double x) { return with_log_edges(x, product(long_log(x), LOG2_E).rounded()); }
DG_INLINE double log10(double x) { return with_log_edges(x, product(long_log(x), LOG10_E).rounded()); }

// A power from its magnitude.
template <class T>
DG_INLINE T signed_power(T size, T base, T exponent) {
    size = choose((fabs(base) == 1) & (exponent == exponent), T(1), size);
    bool whole = rint(exponent) == exponent;
    bool odd = whole & (rint(exponent * T(0.5)) * 2 != exponent);
    T result = copysign(size, choose(odd, base, T(1)));
    result = choose((base < 0) & (base > -INF) & !whole, T(NOT_A_NUMBER), result);
    return choose((exponent == 0) | (base == 1), T(1), result);
}

DG_INLINE double pow(double base, double exponent) {
    return signed_power(exp(product(long_log(fabs(base)), exponent)), base, exponent);
}

// log(a + sqrt(a^2 + offset))
DG_INLINE double area(double a, double offset) {
    Twofold radical = root(normalized(sum(exact_product(a, a), {offset, 0})));
    Twofold total = normalized(plus(exact_sum(radical.high, a), radical.low));
    return log_plus(choose(a > 0x1p28, a, total.high), choose(a > 0x1p28, LN2.high, total.low / total.high));
}

DG_INLINE double asinh(double x) { return choose(fabs(x) < 0x1p-27, x, copysign(area(fabs(x), 1), x)); }
DG_INLINE double acosh(double x) { return choose<double>(x < 1, NOT_A_NUMBER, area(x, -1)); }

DG_INLINE double log_ratio(Twofold above, Twofold below) {
    Twofold ratio = quotient(above, below);
    return log(choose(below.high == 0, Twofold{INF, 0}, normalized(ratio)));
}

DG_INLINE double atanh(double x) {
    double a = fabs(x);
    return choose(a < 0x1p-27, x, copysign(0.5 * log_ratio(ordered_sum(1, a), ordered_sum(1, -a)), x));
}

DG_INLINE double logit(double x) { return log_ratio({x, 0}, ordered_sum(1, -x)); }

DG_INLINE double hypot(double a, double b) {
    double large = maximum(fabs(a), fabs(b)), small = minimum(fabs(a), fabs(b));
    double scale = choose(large > 0x1p500, 0x1p-600, choose(large < 0x1p-400, 0x1p600, 1.0));
    double unscale = choose(large > 0x1p500, 0x1p600, choose(large < 0x1p-400, 0x1p-600, 1.0));
    double size = sqrt(fma(large * scale, large * scale, (small * scale) * (small * scale))) * unscale;
    return choose<double>((fabs(a) == INF) | (fabs(b) == INF), INF, size);
}

// The sine and the cosine of one angle.
struct Turn {
    Twofold sin, cos;
};

DG_INLINE Twofold negated_if(u64 top_bit, Twofold x) {
    return {bits_as<double>(bits_as<u64>(x.high) ^ top_bit), bits_as<double>(bits_as<u64>(x.low) ^ top_bit)};
}

// Of `quadrant` right angles plus r, for |r| <= pi / 4.
DG_INLINE Turn turn(u64 quadrant, Twofold r) {
    double z = r.high * r.high;
    Twofold head = ordered_sum(1, -0.5 * z);
    Twofold sin = ordered_sum(r.high, fma(r.high * z, fit::sin(z), r.low * head.high));
    Twofold cos = ordered_sum(head.high, head.low + fma(z * z, fit::cos(z), -(r.high * r.low)));
    bool odd = (quadrant & 1) != 0;
    return {negated_if(quadrant >> 1 << 63, choose(odd, cos, sin)),
            negated_if((quadrant + 1) >> 1 << 63, choose(odd, sin, cos))};
}

// Up to here, three pieces of pi / 2 reduce an angle well enough.
constexpr double MODERATE_ANGLE = 0x1p36;

DG_INLINE Turn moderate_turn(double x) {
    double shifted = fma(x, 0x1.45f306dc9c883p-1, TO_WHOLE), n = shifted - TO_WHOLE;
    Twofold second = exact_product(n, -RIGHT_ANGLE.low), r = exact_sum(fma(n, -RIGHT_ANGLE.high, x), second.high);
    return turn(bits_as<u64>(shifted), plus(r, fma(n, 0x1.f1976b7ed8fbcp-110, second.low)));
}

// Payne and Hanek's reduction: of the bits of 2 / pi, those 192 that give x neither whole turns nor next to nothing.
DG_OUTLINE Turn any_turn(double x) {
    static constexpr u32 WORDS[] = {
        0, 0, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab, 0xdebbc561,
        0xb7246e3a, 0x424dd2e0, 0x06492eea, 0x09d1921c, 0xfe1deb1c, 0xb129a73e, 0xe88235f5, 0x2ebb4484, 0xe99c7026,
        0xb45f7e41, 0x3991d639, 0x835339f4, 0x9c845f8b, 0xbdf9283b, 0x1ff897ff, 0xde05980f, 0xef2f118b, 0x5a0a6d1f,
        0x6d367ecf, 0x27cb09b7, 0x4f463f66, 0x9e5fea2d, 0x7527bac7, 0xebe5f17b, 0x3d0739f7, 0x8a5292ea, 0x6bfb5fb1,
        0x1f8d5d08, 0x56033046, 0xfc7b6bab,
    };
    if (!(fabs(x) >= MODERATE_ANGLE && fabs(x) < INF)) return moderate_turn(x);
    const u64 bits = bits_as<u64>(fabs(x)), mantissa = (bits & 0xfffffffffffff) | 1ull << 52;
    const int skipped = int(bits >> 52) - 1075 + 62;
    u32 turns[6];  // a fraction, with its leading word first
    u64 carry = 0;
    for (int i = 5; i >= 0; i--) {
        const u32* pair = WORDS + skipped / 32 + i;
        const u64 word = u32((u64(pair[0]) << 32 | pair[1]) >> (32 - skipped % 32));
        const u64 low = word * u32(mantissa) + u32(carry);
        turns[i] = u32(low);
        carry = word * (mantissa >> 32) + (carry >> 32) + (low >> 32);
    }
    const u32 quadrant = (turns[0] + (1u << 29)) >> 30;
    double weight = 0x1p-30;
    Twofold rest = {i32(turns[0] - (quadrant << 30)) * weight, 0};
    for (int i = 1; i < 6; i++) rest = sum(rest, {turns[i] * (weight *= 0x1p-32), 0});
    Turn result = turn(quadrant, product(normalized(rest), RIGHT_ANGLE));
    return {x < 0 ? -result.sin : result.sin, result.cos};
}

// Of the angle pi x, whose reduction is exact.
DG_INLINE Turn half_turns(double x) {
    double quarters = 2 * (x - 2 * rint(x * 0.5)), shifted = quarters + TO_WHOLE;
    return turn(bits_as<u64>(shifted), product(RIGHT_ANGLE, quarters - (shifted - TO_WHOLE)));
}

DG_INLINE double tan(Turn angle) { return quotient(angle.sin, angle.cos).rounded(); }
DG_INLINE double sin(double x) { return x == 0 ? x : any_turn(x).sin.high; }
DG_INLINE double cos(double x) { return any_turn(x).cos.high; }
DG_INLINE double tan(double x) { return x == 0 ? x : tan(any_turn(x)); }

// `count` right angles plus `angle`. The count is a multiple of a half, which keeps its product exact.
DG_INLINE double after_right_angles(double count, Twofold angle) {
    Twofold head = ordered_sum(count * RIGHT_ANGLE.high, angle.high);
    return head.high + (head.low + fma(count, RIGHT_ANGLE.low, angle.low));
}

// The angle is found in the first eighth of the circle, from an end that is near, and then mirrored into place.
DG_INLINE double atan2(double y, double x) {
    double large = maximum(fabs(x), fabs(y)), small = minimum(fabs(x), fabs(y));
    double scale = choose(large > 0x1p900, 0x1p-100, 0x1p100);
    small = choose(large == INF, choose(small == INF, 1.0, 0.0), small * scale);
    large = choose((large == INF) | (large == 0), 1.0, large * scale);
    bool upper = 2 * small > large, steep = fabs(y) > fabs(x), left = copysign(1.0, x) < 0;
    Twofold t = quotient({choose(upper, small - large, small), 0}, ordered_sum(large, choose(upper, small, 0.0)));
    double z = t.high * t.high, count = choose(upper, 0.5, choose(steep, 1.0, 0.0));
    Twofold angle = {t.high, fma(t.high * z, fit::atan(z), fma(-z, t.low, t.low))};
    angle = choose(steep, -angle, angle);
    return copysign(after_right_angles(choose(left, 2 - count, count), choose(left, -angle, angle)), y);
}

DG_INLINE double atan(double x) { return atan2(x, 1.0); }

// For a <= 1/2, asin(a); above, acos(a).
DG_INLINE Twofold arc(double a) {
    double square = choose(a > 0.5, (1 - a) * 0.5, a * a), factor = choose(a > 0.5, 2.0, 1.0);
    Twofold t = choose(a > 0.5, root({square, 0}), Twofold{a, 0});
    return {factor * t.high, factor * fma(t.high * square, fit::asin(square), t.low)};
}

DG_INLINE double asin(double x) {
    Twofold angle = arc(fabs(x));
    return copysign(choose(fabs(x) > 0.5, after_right_angles(1, -angle), angle.rounded()), x);
}

DG_INLINE double acos(double x) {
    Twofold angle = arc(fabs(x));
    double count = choose(x > 0.5, 0.0, choose(x < -0.5, 2.0, 1.0));
    return after_right_angles(count, choose((x > 0.5) | ((count == 1) & (x < 0)), angle, -angle));
}

// x 2^exponent, though the power by itself may be out of range.
DG_INLINE double ldexp(double x, double exponent) {
    exponent = at_most(at_least(exponent, -2400.0), 2400.0);
    double third = trunc(exponent * (1.0 / 3));
    return x * two_to(third) * two_to(third) * exp2(exponent - 2 * third);
}

// The power of two that brings |x| to [1/2, 1), and 0 if there is none.
DG_INLINE double binary_exponent(double x) {
    auto [exponent, excess] = binade(fabs(x));
    return choose((x != 0) & (fabs(x) < INF), choose(excess < 0, exponent, exponent + 1), 0.0);
}
DG_INLINE double mantissa(double x) { return shifted_by(x, -binary_exponent(x)); }

// The same two of a float, from its bits. A subnormal one is first made normal.
DG_INLINE u32 normal_bits(float x) { return bits_as<u32>(x * choose(fabs(x) < 0x1p-126f, 0x1p24f, 1.0f)); }
DG_INLINE float binary_exponent(float x) {
    const float exponent = float(i32(normal_bits(x) >> 23 & 0xff)) - choose(fabs(x) < 0x1p-126f, 150.0f, 126.0f);
    return choose((x != 0) & (fabs(x) < float(INF)), exponent, 0.0f);
}
DG_INLINE float mantissa(float x) {
    return choose((x != 0) & (fabs(x) < float(INF)), bits_as<float>((normal_bits(x) & 0x807fffff) | 0x3f000000), x);
}

}  // namespace math
}  // namespace
