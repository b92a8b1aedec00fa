// Softmax and cross-entropy of one row.
#pragma once
#include "../../scalar/functions.h"
#include "fold.h"

namespace {

// stats[0] is the row's maximum and stats[1] the sum of exp(x - maximum). The terms go to `terms` if it is given.
template <class T>
DG_INLINE void exponentiate(double* stats, T* terms, const T* x, int64_t n) {
    constexpr int64_t BLOCK = 1024;
    T peak = fold_terms<Peak>(n, [&](int64_t i) { return x[i]; });
    T buffer[BLOCK];
    stats[0] = peak;
    stats[1] = 0;
    for (int64_t begin = 0; begin < n; begin += BLOCK) {
        int64_t count = math::at_most(n - begin, BLOCK);
        T* block = terms ? terms + begin : buffer;
        DG_INDEPENDENT
        for (int64_t i = 0; i < count; i++) block[i] = math::exp_nonpositive(x[begin + i] - peak);
        stats[1] += sum_terms(count, [&](int64_t i) { return block[i]; });
    }
}

template <class T>
void softmax_row(char* out, const char* source, int64_t n, bool logarithm) {
    T* __restrict y = (T*)out;
    const T* __restrict x = (const T*)source;
    double stats[2];
    exponentiate(stats, y, x, n);
    T peak = T(stats[0]);
    if (logarithm) {
        T log_total = math::log(T(stats[1]));
        for (int64_t i = 0; i < n; i++) y[i] = (x[i] - peak) - log_total;
    } else {
        T scale = T(1 / stats[1]);
        for (int64_t i = 0; i < n; i++) y[i] *= scale;
    }
}

// A row whose incoming gradient is all zero sends back zeros, whatever it holds.
template <class T>
void softmax_gradient_row(char* out, const char* grad, const char* result, int64_t n, bool logarithm) {
    T* dx = (T*)out;
    const T* g = (const T*)grad;
    const T* y = (const T*)result;
    if (logarithm) {
        T total = T(sum_terms(n, [&](int64_t i) { return g[i]; }));
        DG_INDEPENDENT
        for (int64_t i = 0; i < n; i++) dx[i] = g[i] - choose(total == 0, T(0), total * math::exp(y[i]));
    } else {
        T total = T(sum_terms(n, [&](int64_t i) { return choose(g[i] == 0, T(0), g[i] * y[i]); }));
        DG_INDEPENDENT
        for (int64_t i = 0; i < n; i++) dx[i] = choose(g[i] == total, T(0), (g[i] - total) * y[i]);
    }
}

// A negative target marks an ignored row.
template <class T>
void cross_entropy_row(char* loss, double* stats, const char* source, int64_t target, int64_t n) {
    const T* x = (const T*)source;
    *(T*)loss = 0;
    if (target < 0) return;
    exponentiate<T>(stats, nullptr, x, n);
    *(T*)loss = math::log(T(stats[1])) - (x[target] - T(stats[0]));
}

template <class T>
void cross_entropy_gradient_row(char* out, const char* grad, const double* stats, const char* source, int64_t target,
                                int64_t n) {
    T* __restrict dx = (T*)out;
    const T* __restrict x = (const T*)source;
    T g = *(const T*)grad;
    if (target < 0 || g == 0) {
        for (int64_t i = 0; i < n; i++) dx[i] = 0;
        return;
    }
    T peak = T(stats[0]);
    T scale = T(g / stats[1]);
    for (int64_t i = 0; i < n; i++) dx[i] = math::exp_nonpositive(x[i] - peak) * scale;
    dx[target] -= g;
}

}  // namespace
