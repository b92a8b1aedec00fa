// The float32 functions, which are branch-free minimax polynomials, or take their guard digits from float64.
#pragma once
#include "special_doubles.h"
#include "wide.h"

namespace {
namespace math {

// c0 + c1 x + c2 x^2 + ...
DG_INLINE float polynomial(float, float last) { return last; }
template <class... Rest>
DG_INLINE float polynomial(float x, float first, Rest... rest) {
    return fma(polynomial(x, rest...), x, first);
}

constexpr float LN2_HIGH = 0x1.62e4p-1f;
constexpr float LN2_LOW = 0x1.7f7d1cp-20f;
constexpr float HALF_PI = 0x1.921fb6p+0f;
constexpr float HALF_PI_LOW = -0x1.777a5cp-25f;

DG_INLINE float power_of_two(i32 n) { return bits_as<float>(u32(n + 127) << 23); }

// x = n ln 2 + r, with |r| <= ln 2 / 2.
struct Octaves {
    i32 n;
    float r;
};
DG_INLINE Octaves octaves(float x) {
    float shifted = fma(x, 0x1.715476p+0f, 0x1.8p23f);
    float n = shifted - 0x1.8p23f;
    return {bits_as<i32>(shifted) - 0x4b400000, fma(n, -LN2_LOW, fma(n, -LN2_HIGH, x))};
}

DG_INLINE float exp_near_zero(float r) {
    return polynomial(r, 1.0f, 1.0f, 0.5f, 0.166665211f, 0.0416663885f, 0.00836868398f, 0.00139418733f);
}

// exp(x) 2^shift, where that is a normal number.
DG_INLINE float exp_shifted(float x, i32 shift) {
    auto [n, r] = octaves(x);
    return exp_near_zero(r) * power_of_two(n + shift);
}

// Underflow is chosen and not computed: subnormal arithmetic is slow, and masks make -inf common.
DG_INLINE float exp(float x) {
    bool vanishes = x < -104.0f;
    auto [n, r] = octaves(at_most(choose(vanishes, 0.0f, x), 89.0f));
    return choose(vanishes, 0.0f, exp_near_zero(r) * power_of_two(n >> 1) * power_of_two(n - (n >> 1)));
}

// The same bits for x <= 0, in fewer steps.
DG_INLINE float exp_nonpositive(float x) { return choose(x < -104.0f, 0.0f, exp_shifted(x, 64)) * 0x1p-64f; }

DG_INLINE float expm1(float x) {
    auto [n, r] = octaves(at_most(at_least(x, -18.0f), 89.0f));
    float series = polynomial(r, 0.5f, 0.166666672f, 0.0416664891f, 0.00833320804f, 0.00139326707f, 0.000199442686f);
    float half_scale = power_of_two(n - 1);
    float result = 2 * fma(half_scale, r * r * series, fma(half_scale, r, half_scale - 0.5f));
    return choose(fabs(x) < 0x1p-25f, x, result);
}

// A positive x as 2^exponent (1 + excess), where 1 + excess is from sqrt(1/2) to sqrt(2).
struct NarrowBinade {
    float exponent, excess;
};
DG_INLINE NarrowBinade normal_binade(float x) {
    u32 bits = bits_as<u32>(x) - 0x3f3504f3;
    return {float(i32(bits) >> 23), bits_as<float>((bits & 0x7fffff) + 0x3f3504f3) - 1};
}
DG_INLINE NarrowBinade binade(float x) {
    bool subnormal = x < 0x1p-126f;
    auto [exponent, excess] = normal_binade(x * choose(subnormal, 0x1p23f, 1.0f));
    return {exponent - choose(subnormal, 23.0f, 0.0f), excess};
}

DG_INLINE float with_log_edges(float x, float value) {
    return choose(x > 0, choose(x == INF, x, value), choose(x == 0, -INF, NOT_A_NUMBER));
}

// (log1p(f) - f) / f^2, for a binade's excess.
DG_INLINE float log_series(float f) {
    return polynomial(f, -0.499999881f, 0.333333254f, -0.250015378f, 0.200023323f, -0.166109294f, 0.141728953f,
                      -0.132161602f, 0.12960203f, -0.0776313692f);
}

// log(x) + small, where `small` enters before the last rounding.
DG_INLINE float log_plus(float x, float small) {
    auto [exponent, f] = binade(x);
    return with_log_edges(x, fma(exponent, LN2_HIGH, f + fma(f * f, log_series(f), fma(exponent, LN2_LOW, small))));
}

DG_INLINE float log(float x) { return log_plus(x, 0); }

DG_INLINE float log1p(float x) {
    float sum = 1 + x;
    return copysign(log_plus(sum, (x - (sum - 1)) / sum), x);
}

// log1p for 0 <= x <= 1, as twice the inverse tanh of s. Since 2 s = x - x s, the rounding of s hardly counts.
DG_INLINE float log1p_fraction(float x) {
    float s = x / (2 + x);
    float series = polynomial(s * s, 0.666666687f, 0.399997026f, 0.285925835f, 0.217032373f, 0.232396871f);
    return fma(s, fma(s * s, series, -x), x);
}

// These two have ten digits, for a float32 result.
DG_INLINE double rough_log2(float x) {
    auto [exponent, f] = binade(x);
    double s = f / (2.0 + f);
    double series = polynomial(s * s, 2.88539008179, 0.9617966734448, 0.5770835674337, 0.4116736736535,
                               0.3407138633181);
    return fma(s, series, double(with_log_edges(x, exponent)));
}
DG_INLINE double rough_exp2(double x) {
    x = at_most(at_least(x, -200.0), 200.0);
    double n = (x + TO_WHOLE) - TO_WHOLE;
    return two_to(n) * polynomial(x - n, 1.0, 0.6931471805598, 0.2402265092243, 0.05550410885008, 0.009618056648414,
                                  0.001333350091302, 0.0001546145674134, 1.52977968866e-05);
}

DG_INLINE float log2(float x) { return float(rough_log2(x)); }
DG_INLINE float log10(float x) { return float(rough_log2(x) * (LN2.high * LOG10_E.high)); }
DG_INLINE float exp2(float x) { return float(rough_exp2(x)); }

DG_INLINE float pow(float base, float exponent) {
    return signed_power(float(rough_exp2(exponent * rough_log2(fabs(base)))), base, exponent);
}

DG_INLINE float tanh(float x) {
    float a = fabs(x);
    float series = polynomial(a * a, -0.333333164f, 0.133327261f, -0.0538952798f, 0.0214610174f, -0.00767165422f,
                              0.00174554565f);
    float far = 1 - 2 / (exp_shifted(2 * a, 0) + 1);
    return copysign(choose(a < 0.75f, fma(a * a * series, a, a), choose(a > 10, 1.0f, far)), x);
}

DG_INLINE float cosh(float x) {
    double grown = moderate_exp(x);
    return float(0.5 * (grown + 1 / grown));
}

DG_INLINE float sinh(float x) {
    double grown = moderate_exp(x);
    return choose(fabs(x) < 0x1p-12f, x, float(0.5 * (grown - 1 / grown)));
}

DG_INLINE float sin(float x) { return choose(x == 0, x, float(wide::angle(x).sin)); }
DG_INLINE float cos(float x) { return float(wide::angle(x).cos); }
DG_INLINE float tan(float x) {
    wide::Angle angle = wide::angle(x);
    return choose(x == 0, x, float(angle.sin / angle.cos));
}

DG_INLINE float atan(float x) {
    float a = fabs(x);
    float t = choose(a > 1, 1 / a, a);
    float series = t * t * polynomial(t * t, -0.333333015f, 0.19998616f, -0.142648935f, 0.109552316f, -0.0841128007f,
                                      0.0580734462f, -0.0312753692f, 0.0109574795f, -0.00180111767f);
    return copysign(choose(a > 1, (HALF_PI - t) + fma(-series, t, HALF_PI_LOW), fma(series, t, t)), x);
}

// For a <= 1/2, asin(a); above, half of acos(a). The result is head + tail.
struct Arc {
    float head, tail;
};
DG_INLINE Arc arc(float a) {
    float square = choose(a > 0.5f, (1 - a) * 0.5f, a * a);
    float root = choose(a > 0.5f, sqrt(square), a);
    float root_error = choose((a > 0.5f) & (a < 1), fma(-root, root, square) / (2 * root), 0.0f);
    float series = polynomial(square, 0.166666597f, 0.075005278f, 0.0445115119f, 0.0318589769f, 0.0142268082f,
                              0.0378353074f);
    return {root, fma(root * square, series, root_error)};
}

DG_INLINE float asin(float x) {
    auto [head, tail] = arc(fabs(x));
    return copysign(choose(fabs(x) > 0.5f, (HALF_PI - 2 * head) + (HALF_PI_LOW - 2 * tail), head + tail), x);
}

DG_INLINE float acos(float x) {
    auto [head, tail] = arc(fabs(x));
    float middle = (HALF_PI - x) + (HALF_PI_LOW - copysign(tail, x));
    float outer = 2 * choose(x > 0, head + tail, (HALF_PI - head) + (HALF_PI_LOW - tail));
    return choose(fabs(x) > 0.5f, outer, middle);
}

// exp(-scale x^2), for a power of two as scale. The rounding error of x^2 would cost a hundred ulp in the tail.
DG_INLINE float bell(float x, float scale) {
    float a = at_most(fabs(x), 15.0f);
    float value = exp_nonpositive(-scale * (a * a));
    return fma(value, -scale * fma(a, a, -(a * a)), value);
}

// P(Z > a) / exp(-a^2 / 2) for a standard normal Z and a >= 0.
DG_INLINE float tail_ratio(float a) {
    float t = 3 / (3 + at_most(a, 15.0f));
    return t * polynomial(t - 0.5f, 0.243027896f, 0.339554757f, 0.306690276f, 0.126022562f, -0.055796843f,
                          -0.0740090013f, 0.0216435753f, 0.0404836796f, -0.0171079207f, -0.00932986476f);
}

DG_INLINE float gaussian(float x) { return bell(x, 0.5f); }

DG_INLINE float normal_cdf(float x) {
    float tail = gaussian(x) * tail_ratio(fabs(x));
    return choose(x > 0, 1 - tail, tail);
}

DG_INLINE float erfc(float x) {
    double a = at_most(fabs(x), 10.5f);
    double t = 2 / (2 + a);
    double ratio = polynomial(t - 0.5, 0.510791354531, 0.687160691064, 0.558943483841, 0.145767791474,
                              -0.172043394437, -0.103634641033, 0.0979799992825, 0.0535008682356,
                              -0.0759131779295, -0.0130430981218, 0.036711497156);
    double tail = moderate_exp(-(a * a)) * (t * ratio);
    return float(choose(double(x) < 0, 2 - tail, tail));
}

DG_INLINE float erf(float x) {
    float series = polynomial(x * x, 0.128379166f, -0.376126289f, 0.112836182f, -0.026855126f, 0.00519073382f,
                              -0.000803076138f, 7.92036808e-05f);
    float tail = bell(x, 1) * (2 * tail_ratio(fabs(x) * 0x1.6a09e6p+0f));
    return choose(fabs(x) < 1, fma(x, series, x), copysign(1 - tail, x));
}

DG_INLINE float asinh(float x) {
    double a = fabs(x);
    return copysign(float(choose(a == INF, a, log1p(a + a * a / (1 + sqrt(1 + a * a))))), x);
}

DG_INLINE float acosh(float x) {
    double t = double(x) - 1;
    return float(choose<double>(t < 0, NOT_A_NUMBER, log1p(t + sqrt(t * (t + 2)))));
}

// log(above / below), where each has a rounding error to take into account.
DG_INLINE float log_ratio(float above, float above_error, float below, float below_error) {
    float ratio = above / below;
    return log_plus(ratio, (fma(-ratio, below, above) + fma(-ratio, below_error, above_error)) / above);
}

DG_INLINE float atanh(float x) {
    float a = fabs(x), above = 1 + a, below = 1 - a;
    float far = 0.5f * log_ratio(above, a - (above - 1), below, (1 - below) - a);
    return copysign(choose(a < 0x1p-12f, a, far), x);
}

DG_INLINE float hypot(float a, float b) {
    return choose((fabs(a) == INF) | (fabs(b) == INF), INF, float(sqrt(double(a) * a + double(b) * b)));
}

// The angle is found in the first eighth of the circle, from its nearer end, and then mirrored into place.
DG_INLINE float atan2(float y, float x) {
    double up = fabs(y);
    double along = fabs(x);
    double small = minimum(up, along), large = maximum(up, along);
    bool upper = (2 * small > large) | (small == INF);
    double t = choose(up == along, 0.0, choose(upper, small - large, small) / choose(upper, small + large, large));
    double angle = choose(upper, PI / 4, 0.0) + fma(t * t * t, fit::atan(t * t), t);
    angle = choose(up > along, PI / 2 - angle, angle);
    return copysign(float(choose(copysign(1.0, double(x)) < 0, PI - angle, angle)), y);
}

// From -log(1 - x^2), which is head + tail so that its rounding does not count. Without TAILS, those give NaN.
template <bool TAILS = true>
DG_INLINE float erfinv(float x) {
    float rest = fma(-x, x, 1.0f);
    auto [exponent, f] = normal_binade(rest);
    float head = exponent * -LN2_HIGH, tail = -(f + fma(f * f, log_series(f), exponent * LN2_LOW));
    float radius = sqrt(head + tail);
    float excess = polynomial(radius - 3, -0.16719802f, 0.0026623944f, 0.0068436605f, -0.0034452702f, 0.0011428702f,
                              -0.00021997896f, -3.8837803e-05f, 5.391252e-05f, -1.9408593e-05f, 2.2539566e-06f);
    // What the root has lost to rounding comes back with the curve's mean slope.
    float far = radius + fma(fma(-radius, radius, head) + tail, 0.17f, excess);
    far = copysign(choose(rest > 0, far, choose(rest == 0, INF, NOT_A_NUMBER)), x);
    return choose(rest > 0.007f, float(x * fit::erfinv_centre(double(head) + tail)), TAILS ? far : NOT_A_NUMBER);
}

DG_INLINE float logit(float x) { return log_ratio(x, 0, 1 - x, (1 - (1 - x)) - x); }

DG_INLINE float sigmoid(float x) {
    float small = exp_nonpositive(-fabs(x));
    return choose(x > 0, 1.0f, small) / (1 + small);
}

// log(1 + exp(x)), which neither overflows nor loses its tail.
template <class T>
DG_INLINE T log1p_exp(T x) {
    return at_least(x, T(0)) + log1p_fraction(exp_nonpositive(-fabs(x)));
}

// x - tanh(x). Near zero that cancels, so there tanh(x) = x / (1 + x^2 / (3 + x^2 / (5 + ...))) is subtracted on paper.
template <class T>
DG_INLINE T tanh_shrink(T x) {
    constexpr int LAST = sizeof(T) == 4 ? 13 : 23;
    T square = x * x;
    T above = LAST;
    T below = 1;
#pragma GCC unroll 16
    for (int k = LAST - 2; k > 1; k -= 2) {
        T next = fma(square, below, k * above);
        below = above;
        above = next;
    }
    return choose(fabs(x) < T(1.25), x * square * (below / fma(square, below, above)), x - tanh(x));
}

template <class T>
DG_INLINE T logaddexp(T a, T b) {
    return maximum(a, b) + log1p_fraction(exp(choose(a == b, T(0), -fabs(a - b))));
}

// The rest compute in float64, whatever their type.

DG_INLINE double logaddexp2(double a, double b) {
    return fma(log1p_fraction(exp2(choose(a == b, 0.0, -fabs(a - b)))), LOG2_E.high, maximum(a, b));
}

DG_INLINE double sinc(double x) {
    Twofold ratio = quotient(half_turns(x).sin, product(RIGHT_ANGLE, 2 * at_most(at_least(x, -1e300), 1e300)));
    return choose(fabs(x) < 1e-9, 1.0, ratio.rounded());
}

// The sum of n! / (x + k)^(n + 1) over k = 0, 1, ..., for x >= 0: ten terms, and the rest by Euler and Maclaurin.
DG_OUTLINE double inverse_powers(int n, double x) {
    constexpr double BERNOULLI[] = {1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6,
                                    -3617.0 / 510, 43867.0 / 798, -174611.0 / 330};
    double sum = 0;
    for (int k = 0; k <= 10; k++) {
        double t = 1 / (x + k);
        double term = t;
        for (int i = 2; i <= n; i++) term *= i * t;
        if (k < 10) {
            sum += term * t;
            continue;
        }
        sum += term * (1.0 / n + t / 2);
        term /= n;
        for (int j = 2; j <= 20; j += 2) {
            term *= t * t * ((n + j - 2) * (n + j - 1)) * (1.0 / (j * (j - 1)));
            sum += BERNOULLI[j / 2 - 1] * term;
        }
    }
    return sum;
}

// The n-th derivative of digamma, for n >= 1. The terms left of zero are the difference of two sums to the right.
inline double polygamma(double x, int n) {
    double sign = n % 2 ? 1 : -1;
    if (!(x < 0)) return sign * inverse_powers(n, fabs(x));
    return sign * inverse_powers(n, x - floor(x)) + inverse_powers(n, x == floor(x) ? 1 : ceil(x) - x) -
           inverse_powers(n, 1 - x);
}

}  // namespace math
}  // namespace
