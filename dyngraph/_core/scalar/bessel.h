// Bessel and Airy functions, in float64. Where a function takes (x, n, m), it is the m-th derivative at order n.
#pragma once
#include "jet.h"

namespace {
namespace special {

constexpr double EULER = 0.57721566490153286;

// From here on the asymptotic series of the orders near n reach full precision.
DG_INLINE bool is_far(double x, int n) { return x > 20 + 2 * n * n; }

DG_INLINE wide::Angle angle(math::Turn turn) { return {turn.sin.high, turn.cos.high}; }

struct Pair {
    double first, second;
};

// The even and the odd terms of Hankel's series in `step`, which is 1 / x or -1 / x. With `turn` = -1 each of the two
// alternates. A term stands for x^(-k - 1/2), and gets the factor that m derivatives give that, apart from (-x)^-m.
DG_OUTLINE Pair hankel_series(double order, double step, double turn, int m = 0) {
    double term = 1;
    for (int i = 0; i < m; i++) term *= i + 0.5;
    double sums[2] = {term, 0};
    for (int k = 1; k < 40 && fabs(term) > NEGLIGIBLE; k++) {
        term *= (order * order - (k - 0.5) * (k - 0.5)) * (k - 0.5 + m) / ((2 * k - 1) * k) * step;
        if (k % 2 == 0) term *= turn;
        sums[k % 2] += term;
    }
    return {sums[0], sums[1]};
}

// I_n(x), or with `sign` = -1 J_n(x), by the power series.
DG_OUTLINE double power_series(double x, int n, double sign) {
    double term = 1;
    for (int k = 1; k <= n; k++) term *= x / (2 * k);
    double sum = term;
    for (int k = 1; fabs(term) > NEGLIGIBLE * fabs(sum); k++) sum += term *= sign * x * x / (4.0 * k * (k + n));
    return sum;
}

// K_0 and K_1, or with `sign` = -1 those of Y times -pi / 2, for a small x.
DG_OUTLINE Pair logarithmic_series(double x, double sign) {
    if (x == 0) return {INF, INF};
    double weight = wide::LN2 - log(x) - EULER, term = 1, zeroth = 0, first = 0;
    for (int k = 1; k < 14; k++) {
        zeroth += term * weight;
        first += term / k * (weight + 0.5 / k);
        weight += 1.0 / k;
        term *= sign * x * x / (4 * k * k);
    }
    return {zeroth, 1 / x - sign * x / 2 * first};
}

// Order n from orders 0 and 1: of K, or with `sign` = -1 of Y. Both grow, so the recurrence is stable.
DG_INLINE double climb(Pair low, double x, int n, double sign) {
    for (int k = 1; k < n && fabs(low.second) < INF; k++) low = {low.second, 2 * k / x * low.second + sign * low.first};
    return n ? low.second : low.first;
}

// J_n and Y_n by Miller's descending recurrence. Neumann's series give Y_0 and Y_1 from the same terms.
DG_OUTLINE Pair descend(double x, int n) {
    double above = 0, here = 1e-150, wanted = 0, total = 0, even = 0, odd = 0;
    for (int k = 2 * int((x + n + 12 * sqrt(sqrt(x))) / 2 + 5); k > 0; k--) {
        if (k == n) wanted = here;
        if (k % 2 == 0) total += 2 * here, even += minus_one_to(k / 2) * 4 / k * here;
        else if (k > 1) odd += minus_one_to(k / 2) * 4 * k / (k * k - 1.0) * here;
        double below = 2 * k / x * here - above;
        above = here, here = below;
    }
    total += here;
    double weight = log(x / 2) + EULER, scale = 2 / wide::PI / total;
    Pair y = {(weight * here - even) * scale, ((weight - 1) * above - here / x - odd) * scale};
    return {(n ? wanted : here) / total, climb(y, x, n, -1)};
}

// J_n and Y_n, for x >= 0 and n >= 0.
DG_OUTLINE Pair cylinder(double x, int n) {
    if (x == INF) return {0, 0};
    if (!(x > 2)) return {power_series(x, n, -1), climb(logarithmic_series(x, -1), x, n, -1) * (-2 / wide::PI)};
    if (!is_far(x, n)) return descend(x, n);
    // The phase is x - (2 n + 1) pi / 4. Turning the sine and cosine of x keeps its digits.
    wide::Angle whole = angle(math::any_turn(x));
    double cos = whole.cos + whole.sin, sin = whole.sin - whole.cos, size = sqrt(1 / wide::PI) / sqrt(x);
    for (int k = 0; k < n % 4; k++) {
        double turned = -cos;
        cos = sin, sin = turned;
    }
    Pair sums = hankel_series(n, 1 / x, -1);
    return {size * (sums.first * cos - sums.second * sin), size * (sums.first * sin + sums.second * cos)};
}

// exp(x) K_n(x), for x >= 0. Beyond the series it is an integral against exp(-u^2), which suits the trapezoid rule.
DG_OUTLINE double scaled_k(double x, int n) {
    if (!(x > 1.25)) return exp(x) * climb(logarithmic_series(x, 1), x, n, 1);
    constexpr double STEP = 0.25, DECAY = 0.9394130628134758;  // exp(-STEP^2)
    double zeroth = 0.5, first = 0, weight = 1, ratio = DECAY, spread = 0.5 / x;
    for (int k = 1; k < 27; k++) {
        weight *= ratio, ratio *= DECAY * DECAY;
        double square = k * k * STEP * STEP, root = sqrt(1 + square * spread);
        zeroth += weight / root;
        first += weight * 2 * square * root;
    }
    return climb({zeroth, first}, x, n, 1) * (STEP * sqrt(2.0)) / sqrt(x);
}

// The sum of sign^j binomial(count, j) f(|n - m + j stride|) / 2^m. Derivatives are such sums of neighbouring orders.
// With `mirror` = -1, an odd negative order has the other sign.
template <class F>
DG_INLINE double neighbours(int n, int m, int stride, double sign, double mirror, F f) {
    int count = 2 * m / stride;
    double weight = 1, sum = 0;
    for (int k = 0; k < m; k++) weight /= 2;
    for (int j = 0; j <= count; j++) {
        int order = n - m + j * stride;
        double term = weight * (order < 0 && order % 2 ? mirror : 1) * f(order < 0 ? -order : order);
        // At a pole the last term, whose order is the highest, outgrows the others.
        sum = fabs(term) == INF ? term : sum + term;
        weight *= sign * (count - j) / (j + 1);
    }
    return sum;
}

// The sign of a function of this parity, given its value at |x|.
DG_INLINE double reflection(double x, int parity) { return parity % 2 == 0 ? 1 : x == 0 ? x : x < 0 ? -1 : 1; }

// The m-th derivative of exp(x) K_n(x) / pi, or with `sign` = -1 of exp(-x) I_n(x), for a large x.
DG_INLINE double far_scaled(double x, int n, int m, double sign) {
    Pair sums = hankel_series(n, sign / x, 1, m);
    double result = (sums.first + sums.second) * sqrt(1 / wide::TAU) / sqrt(x);
    for (int k = 0; k < m; k++) result /= -x;
    return result;
}

DG_OUTLINE double bessel_j(double x, int n, int m) {
    return reflection(x, n + m) * neighbours(n, m, 2, -1, -1, [=](int k) { return cylinder(fabs(x), k).first; });
}

DG_OUTLINE double bessel_y(double x, int n, int m) {
    return x < 0 ? NOT_A_NUMBER : neighbours(n, m, 2, -1, -1, [=](int k) { return cylinder(fabs(x), k).second; });
}

DG_OUTLINE double bessel_i(double x, int n, int m) {
    double size = fabs(x);
    return reflection(x, n + m) * neighbours(n, m, 2, 1, 1, [=](int k) {
        if (size > 800) return INF;
        if (!is_far(size, k)) return power_series(size, k, 1);
        double root = exp(size / 2);
        return root * far_scaled(size, k, 0, -1) * root;
    });
}

DG_OUTLINE double scaled_bessel_i(double x, int n, int m) {
    double size = fabs(x);
    if (is_far(size, m)) return reflection(x, n + m) * far_scaled(size, n, m, -1);
    double sum = neighbours(n, m, 1, -1, 1, [=](int k) { return power_series(size, k, 1); });
    return reflection(x, n + m) * exp(-size) * sum;
}

DG_OUTLINE double bessel_k(double x, int n, int m) {
    if (x < 0) return NOT_A_NUMBER;
    return minus_one_to(m) * exp(-x) * neighbours(n, m, 2, 1, 1, [=](int k) { return scaled_k(fabs(x), k); });
}

DG_OUTLINE double scaled_bessel_k(double x, int n, int m) {
    if (x < 0) return NOT_A_NUMBER;
    if (is_far(x, m)) return wide::PI * far_scaled(x, n, m, 1);
    return minus_one_to(m) * neighbours(n, m, 1, -1, 1, [=](int k) { return scaled_k(fabs(x), k); });
}

// The m-th derivative of sin(x) / x.
DG_OUTLINE double spherical_bessel_j0(double x, int m) {
    double result = 0;
    if (fabs(x) == INF) return 0;
    if (fabs(x) < 1 + m / 2.0) {
        double term = minus_one_to((m + 1) / 2) * (m % 2 ? x : 1);
        for (int k = m % 2; k < 22 + 2 * m; k += 2) {
            result += term / (k + m + 1);
            term *= -x * x / ((k + 1) * (k + 2));
        }
        return result;
    }
    wide::Angle whole = angle(math::any_turn(x));
    for (int k = 0; k <= m; k++) result = (minus_one_to(k / 2) * (k % 2 ? whole.cos : whole.sin) - k * result) / x;
    return result;
}

// Ai and its derivative.
DG_OUTLINE Pair airy(double x) {
    // At -10, -9, ..., 10. From the nearest, Ai'' = x Ai gives the Taylor series.
    static constexpr Pair ANCHORS[] = {
        {0.04024123848644319, 0.99626504413279}, {-0.022133721547341403, -0.9756639809263316},
        {-0.0527050503563862, 0.9355609381983065}, {0.18428083525050565, -0.7710081684101265},
        {-0.3291451736298231, 0.3459354872813429}, {0.35076100902411433, 0.32719281855444315},
        {-0.07026553294928951, -0.7906285753685813}, {-0.37881429367765806, 0.3145837692165988},
        {0.22740742820168558, 0.618259020741691}, {0.5355608832923521, -0.01016056711664521},
        {0.3550280538878172, -0.2588194037928068}, {0.13529241631288141, -0.1591474412967932},
        {0.03492413042327438, -0.05309038443365363}, {0.006591139357460719, -0.011912976705951319},
        {0.0009515638512048018, -0.001958640950204179}, {0.00010834442813607442, -0.0002474138908684625},
        {9.947694360252889e-06, -2.4765200397034955e-05}, {7.492128863997167e-07, -2.008150894738792e-06},
        {4.6922076160992316e-08, -1.3414392979067865e-07}, {2.47116843087249e-09, -7.480641389658946e-09},
        {1.1047532552898686e-10, -3.5206336767389237e-10},
    };
    if (fabs(x) < 10.5) {
        double centre = math::rint(x), h = x - centre, power = 1;
        Pair anchor = ANCHORS[int(centre) + 10], sums = {0, 0};
        double before = 0, here = anchor.first, next = anchor.second;
        for (int k = 0; k < 26; k++) {
            sums.first += here * power;
            sums.second += (k + 1) * next * power;
            double following = (centre * here + before) * (1.0 / ((k + 1) * (k + 2)));
            before = here, here = next, next = following, power *= h;
        }
        return sums;
    }
    if (x > 200 || x == -INF) return {0, x > 0 ? 0 : NOT_A_NUMBER};
    double root = sqrt(fabs(x)), phase = math::at_most(2 * fabs(x) * root / 3, 1e300), turn = x > 0 ? 1 : -1;
    Pair u = hankel_series(1.0 / 3, 1 / phase, turn), v = hankel_series(2.0 / 3, 1 / phase, turn);
    double size = sqrt(1 / wide::PI / root) * (x > 0 ? exp(-phase) / 2 : 1);
    if (x > 0) return {size * (u.first + u.second), -size * root * (v.first + v.second)};
    wide::Angle wave = angle(math::half_turns(phase / wide::PI - 0.25));
    return {size * (u.first * wave.cos - u.second * wave.sin),
            size * root * (v.first * wave.sin + v.second * wave.cos)};
}

}  // namespace special
}  // namespace
