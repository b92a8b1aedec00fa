// Draws whose parameters differ from element to element. Each attempt takes one Philox block of the element's own.
#pragma once
#include "philox.h"

namespace {
namespace philox {

enum { BERNOULLI, LOG_GAMMA, POISSON, BINOMIAL };  // as in backend.pxd

constexpr double SMALL_MEAN = 30;

struct Element {
    u64 seed, draw, position;
    Block first;
    DG_INLINE Block attempt(u64 number) const { return number ? retry(seed, draw, position, number) : first; }
};

// A Bernoulli draw has the words of a uniform one in float64.
DG_INLINE Block first_block(int kind, u64 seed, u64 draw, u64 position) {
    return block(seed, draw, kind == BERNOULLI ? position / 2 : position);
}

// log(1 + w) - w, without cancellation.
DG_INLINE double log1p_less(double w) {
    if (math::fabs(w) > 0x1p-6) return wide::log(1 + w) - w;
    double sum = 0;
    for (int k = 10; k > 1; k--) sum = 1.0 / k - w * sum;
    return -w * w * sum;
}

// From the first three words.
DG_INLINE double one_normal(const Block& x) {
    const double turns = (double(i32(x.words[2] >> 2)) + 0.5) * 0x1p-32 - 0.125;
    return math::sqrt(2 * exponential(0.0, x.words)) * wide::angle<6>(x.words[2] & 3, turns).cos;
}

// Marsaglia and Tsang's method, from the first attempt's normal. Below 1, it draws for alpha + 1.
DG_INLINE double gamma(double alpha, double z, const Element& element) {
    const double d = alpha + (alpha < 1 ? 2.0 / 3 : -1.0 / 3), spread = 1 / (3 * math::sqrt(d));
    Block x = element.first;
    for (u64 number = 1;; z = one_normal(x = element.attempt(number++))) {
        const double u = (double(x.words[3]) + 0.5) * 0x1p-32, w = spread * z, t = 1 + w;
        if (t <= 0) continue;
        if (u < 1 - 0.0331 * (z * z) * (z * z) || wide::log(u) < z * z / 2 + d * (3 * log1p_less(w) - w * w * (3 + w)))
            return d * (t * t * t);
    }
}

// The logarithm of a Poisson probability. From 16 on, Stirling's series lets the large terms cancel exactly.
inline double log_poisson(double k, double rate) {
    if (k < 16) {
        double factorial = 1;
        for (int i = 2; i <= k; i++) factorial *= i;
        return k * wide::log(rate) - rate - wide::log(factorial);
    }
    const double r = 1 / (k * k), series = (1.0 / 12 - r * (1.0 / 360 - r * (1.0 / 1260 - r / 1680))) / k;
    return k * log1p_less((rate - k) / k) - series - wide::log(k) / 2 - 0.91893853320467274178;
}

// For a small mean: take the probabilities of 0, 1, 2 and so on off a uniform draw. Rounding may leave a rest.
template <class Ratio>
DG_INLINE double by_inversion(double first, const Element& element, Ratio next_over_this) {
    for (u64 number = 0;; number++) {
        double rest = unit(0.0, element.attempt(number).words), p = first;
        for (double k = 0; k < 128; p *= next_over_this(k++))
            if ((rest -= p) < 0) return k;
    }
}

// Hörmann's transformed rejection. The hat has the shape (a, b), and `height` above the probabilities.
template <class LogProbability>
DG_INLINE double by_rejection(double a, double b, double centre, double squeeze, double height, double most,
                              const Element& element, LogProbability log_probability) {
    for (u64 number = 0;; number++) {
        const Block x = element.attempt(number);
        const double u = unit(0.0, x.words) - 0.5, v = 1 - unit(0.0, x.words + 2), edge = 0.5 - math::fabs(u);
        const double k = math::floor((2 * a / edge + b) * u + centre);
        if (k < 0 || k > most) continue;
        if (edge >= 0.07 && v <= squeeze) return k;
        if (wide::log(v * height / (a / (edge * edge) + b)) <= log_probability(k)) return k;
    }
}

DG_INLINE double poisson(double rate, double of_zero, const Element& element) {
    if (rate < SMALL_MEAN) return by_inversion(of_zero, element, [=](double k) { return rate / (k + 1); });
    const double b = 0.931 + 2.53 * math::sqrt(rate);
    return by_rejection(0.02483 * b - 0.059, b, rate + 0.43, 0.9277 - 3.6224 / (b - 2), 1.1239 + 1.1328 / (b - 3.4),
                        math::INF, element, [=](double k) { return log_poisson(k, rate); });
}

// For p up to a half.
inline double binomial(double n, double p, const Element& element) {
    const double q = 1 - p, odds = p / q;
    if (n * p < SMALL_MEAN)
        return by_inversion(wide::exp(n * (log1p_less(-p) - p)), element,
                            [=](double k) { return odds * (n - k) / (k + 1); });
    const double deviation = math::sqrt(n * p * q), b = 1.15 + 2.53 * deviation, mode = math::floor((n + 1) * p);
    auto log_weight = [=](double k) { return log_poisson(k, n * p) + log_poisson(n - k, n * q); };
    return by_rejection(0.0248 * b + 0.01 * p - 0.0873, b, n * p + 0.5, 0.92 - 4.2 / b, (2.83 + 5.1 / b) * deviation, n,
                        element, [=](double k) { return log_weight(k) - log_weight(mode); });
}

// A draw goes in stages. `prepare` and `finish` are long and do not branch, so a CPU runs them for many at once.

DG_INLINE double prepare(int kind, double first, const Block& block) {
    return kind == LOG_GAMMA ? one_normal(block) : kind == POISSON ? wide::exp(-first) : 0;
}

// NaN if a parameter is impossible. Only a binomial has a `second`.
DG_INLINE double decide(int kind, double first, double second, double prepared, const Element& element) {
    if (!(first >= 0 && first < math::INF && second >= 0 && second <= 1)) return math::NOT_A_NUMBER;
    if (kind == LOG_GAMMA) return gamma(first, prepared, element);
    if (kind == POISSON) return poisson(first, prepared, element);
    if (kind == BINOMIAL) {
        const double n = math::floor(first), rarer = binomial(n, math::at_most(second, 1 - second), element);
        return second > 0.5 ? n - rarer : rarer;
    }
    return first > 1 ? math::NOT_A_NUMBER : unit(0.0, element.first.words + element.position % 2 * 2) < first;
}

DG_INLINE double finish(int kind, double decided) {
    return kind == LOG_GAMMA ? wide::log(decided) + decided * 0 : decided;
}

// Below 1, a gamma draw is that for alpha + 1 times a uniform one to the power 1 / alpha.
DG_INLINE double shift(int kind, double first, const Element& element) {
    return kind == LOG_GAMMA && first < 1 ? -exponential(0.0, element.attempt(0xffff).words) / first : 0;
}

}  // namespace philox
}  // namespace
