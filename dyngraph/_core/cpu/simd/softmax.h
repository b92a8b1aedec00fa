// Softmax and cross-entropy of consecutive rows.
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

// A short row alone would fill no vector, and wait for its own maximum and sum. So a group takes each step together.
constexpr int64_t SHORT_ROW = 32, GROUP_ROWS = 32;

DG_INLINE int64_t next_group(int64_t rows, int64_t n) { return n > SHORT_ROW ? 1 : math::at_most(rows, GROUP_ROWS); }

// y = exp(x - the row's maximum), for a group.
template <class T>
DG_INLINE void exponentials(T* y, const double* stats, const T* x, int64_t rows, int64_t n) {
    for (int64_t row = 0; row < rows; row++) {
        const T peak = T(stats[2 * row]);
        DG_INDEPENDENT
        for (int64_t i = row * n; i < (row + 1) * n; i++) y[i] = x[i] - peak;
    }
    for (int64_t i = 0; i < rows * n; i++) y[i] = math::exp_nonpositive(y[i]);
}

// `exponentiate` for a group. If asked, it also gives the logarithms of the sums.
template <class T>
DG_OUTLINE void exponentiate_group(double* stats, T* terms, T* logarithms, const T* x, int64_t rows, int64_t n) {
    if (n > SHORT_ROW) {
        exponentiate(stats, terms, x, n);
    } else {
        T buffer[GROUP_ROWS * SHORT_ROW], *y = terms ? terms : buffer;
        for (int64_t row = 0; row < rows; row++)
            stats[2 * row] = fold_terms<Peak>(n, [&](int64_t i) { return x[row * n + i]; });
        exponentials(y, stats, x, rows, n);
        for (int64_t row = 0; row < rows; row++)
            stats[2 * row + 1] = fold_terms<Sum>(n, [&](int64_t i) { return y[row * n + i]; });
    }
    if (!logarithms) return;
    for (int64_t row = 0; row < rows; row++) logarithms[row] = T(stats[2 * row + 1]);
    for (int64_t row = 0; row < rows; row++) logarithms[row] = math::log(logarithms[row]);
}

template <class T>
void softmax_rows(char* out, const char* source, int64_t rows, int64_t n, bool logarithm) {
    T* __restrict y = (T*)out;
    const T* __restrict x = (const T*)source;
    double stats[2 * GROUP_ROWS];
    T logarithms[GROUP_ROWS];
    for (int64_t count; rows > 0; rows -= count) {
        exponentiate_group(stats, y, logarithm ? logarithms : nullptr, x, count = next_group(rows, n), n);
        for (int64_t row = 0; row < count; row++, x += n, y += n) {
            if (logarithm) {
                const T peak = T(stats[2 * row]), log_total = logarithms[row];
                for (int64_t i = 0; i < n; i++) y[i] = (x[i] - peak) - log_total;
            } else {
                const T scale = T(1 / stats[2 * row + 1]);
                for (int64_t i = 0; i < n; i++) y[i] *= scale;
            }
        }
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

// The same down each of n columns, or with `grad` the gradient, for which `source` is the result. n is at most 256.
template <class T>
void softmax_columns(char* out, const char* grad, const char* source, int64_t rows, int64_t step, int64_t n,
                     bool logarithm) {
    T* y = (T*)out;
    const T *x = (const T*)source, *g = (const T*)grad;
    T peaks[256], totals[256];
    double sums[256];
    auto each = [&](auto visit) {
        for (int64_t row = 0; row < rows; row++) {
            DG_INDEPENDENT
            for (int64_t j = 0; j < n; j++) visit(row * step + j, j);
        }
    };
    auto add_up = [&](auto term) {
        for (int64_t j = 0; j < n; j++) sums[j] = 0;
        each([&](int64_t i, int64_t j) { sums[j] += term(i, j); });
        for (int64_t j = 0; j < n; j++) totals[j] = T(sums[j]);
    };
    if (grad && logarithm) {
        add_up([&](int64_t i, int64_t) { return g[i]; });
        return each([&](int64_t i, int64_t j) { y[i] = g[i] - chained(totals[j], math::exp(x[i])); });
    }
    if (grad) {
        add_up([&](int64_t i, int64_t) { return chained(g[i], x[i]); });
        return each([&](int64_t i, int64_t j) { y[i] = chained(g[i] - totals[j], x[i]); });
    }
    for (int64_t j = 0; j < n; j++) peaks[j] = x[j];
    each([&](int64_t i, int64_t j) { peaks[j] = Peak::join(peaks[j], x[i]); });
    add_up([&](int64_t i, int64_t j) { return y[i] = math::exp_nonpositive(x[i] - peaks[j]); });
    if (logarithm) {
        for (int64_t j = 0; j < n; j++) totals[j] = math::log(totals[j]);
        return each([&](int64_t i, int64_t j) { y[i] = (x[i] - peaks[j]) - totals[j]; });
    }
    for (int64_t j = 0; j < n; j++) totals[j] = T(1 / sums[j]);
    each([&](int64_t i, int64_t j) { y[i] *= totals[j]; });
}

template <class T>
constexpr int WIDTH_OF = VECTOR_BYTES / sizeof(T);

struct Peaks {
    template <class V> static DG_INLINE V join(V a, V b) { return b > a ? b : a; }
};

// `fold_terms` of whole groups of LANES, for terms that come as vectors.
template <class Rule, class T, class Terms>
DG_INLINE T fold_vectors(int64_t begin, int64_t end, Terms terms) {
    constexpr int COUNT = LANES / WIDTH_OF<T>;
    Vector<T> lanes[COUNT];
    DG_UNROLL
    for (int v = 0; v < COUNT; v++) lanes[v] = terms(begin + v * WIDTH_OF<T>);
    for (int64_t i = begin + LANES; i < end; i += LANES) {
        DG_UNROLL
        for (int v = 0; v < COUNT; v++) lanes[v] = Rule::join(lanes[v], terms(i + v * WIDTH_OF<T>));
    }
    return join_vectors<Rule, T, COUNT>(lanes);
}

// Likewise for `sum_terms`.
template <class T, class Terms>
DG_INLINE T sum_vectors(int64_t n, Terms terms) {
    double total = 0;
    for (int64_t i = 0; i < n; i += SUMMED_BLOCK)
        total += fold_vectors<Sum, T>(i, math::at_most(i + SUMMED_BLOCK, n), terms);
    return T(total);
}

// The scores become weights: zero for the keys that a query does not see, and so everywhere if it sees none. Each pass
// goes over all rows, since a short row alone would wait for its maximum and for its sum.
template <class T>
void attention_weights(const Scores* strip, const char* bias, int64_t bias_step, int64_t keys, int64_t first_keys) {
    const int64_t rows = strip->rows, step = strip->step, n = strip->columns & -LANES;
    const T factor = T(strip->scale), hidden = -math::INF;
    T *const scores = (T*)strip->data, of_row[DG_STRIP];
    Vector<T> places;
    for (int lane = 0; lane < WIDTH_OF<T>; lane++) places[lane] = lane;
    for (int64_t row = 0; row < rows; row++) {
        T* x = scores + row * step;
        const int64_t visible = math::at_most(first_keys + row, keys);
        if (bias) {
            const T* __restrict shift = (const T*)bias + row * bias_step;
            for (int64_t i = 0; i < visible; i++) x[i] = x[i] * factor + shift[i];
            for (int64_t i = visible; i < n; i++) x[i] = hidden;
        }
        const T peak = fold_vectors<Peaks, T>(0, n, [&](int64_t i) DG_LAMBDA {
            Vector<T> scaled = load(x + i);
            if (bias) return scaled;
            scaled *= factor;
            if (i + WIDTH_OF<T> > visible) scaled = places < T(visible - i) ? scaled : broadcast(hidden);
            store(x + i, scaled);
            return scaled;
        });
        of_row[row] = peak == hidden ? 0 : peak;
    }
    for (int64_t row = 0; row < rows; row++) {
        T *x = scores + row * step, peak = of_row[row];
        for (int64_t i = 0; i < n; i++) x[i] = math::exp_nonpositive(x[i] - peak);
    }
    for (int64_t row = 0; row < rows; row++) {
        const T total = sum_vectors<T>(n, [&](int64_t i) DG_LAMBDA { return load(scores + row * step + i); });
        of_row[row] = total == 0 ? 0 : 1 / total;
    }
    for (int64_t row = 0; row < rows; row++) {
        T *x = scores + row * step, share = of_row[row];
        for (int64_t i = 0; i < n; i += WIDTH_OF<T>) store(x + i, load(x + i) * share);
    }
}

// The gradient of the weights, which lie as it does, becomes that of the unscaled scores.
template <class T>
void attention_gradient(const Scores* strip, const char* weights) {
    const int64_t rows = strip->rows, step = strip->step, n = strip->columns;
    const T *p = (const T*)weights, factor = T(strip->scale);
    T *const g = (T*)strip->data, totals[DG_STRIP];
    for (int64_t row = 0, at = 0; row < rows; row++, at += step)
        totals[row] = sum_vectors<T>(n, [&](int64_t i) DG_LAMBDA { return load(g + at + i) * load(p + at + i); });
    for (int64_t row = 0, at = 0; row < rows; row++, at += step) {
        const T total = totals[row];
        for (int64_t i = at; i < at + n; i += WIDTH_OF<T>) store(g + i, (load(g + i) - total) * load(p + i) * factor);
    }
}

// Negative for a row that is ignored. The targets were checked, but shared memory can change behind our back.
DG_INLINE int64_t class_of(const Labels& labels, int64_t row) {
    const int64_t target = labels.targets[row];
    return target == labels.ignored || target >= labels.classes ? -1 : target;
}

// How many rows from this one on make a group in which none is ignored.
DG_INLINE int64_t labelled_group(const Labels& labels, int64_t row) {
    const int64_t most = next_group(labels.rows - row, labels.classes);
    int64_t count = 0;
    while (count < most && class_of(labels, row + count) >= 0) count++;
    return count;
}

template <class T>
void cross_entropy_rows(char* out, double* stats, const char* source, const Labels* given) {
    const Labels labels = *given;
    const int64_t n = labels.classes;
    const T* x = (const T*)source;
    T *losses = (T*)out, logarithms[GROUP_ROWS];
    for (int64_t row = 0; row < labels.rows;) {
        const int64_t count = labelled_group(labels, row);
        if (count) exponentiate_group<T>(stats + 2 * row, nullptr, logarithms, x + row * n, count, n);
        else losses[row++] = 0;
        for (int64_t i = 0; i < count; i++, row++) {
            const T chosen = x[row * n + math::at_least<int64_t>(class_of(labels, row), 0)];
            losses[row] = logarithms[i] - (chosen - T(stats[2 * row]));
        }
    }
}

template <class T>
void cross_entropy_gradient_rows(char* out, const char* grad, const double* stats, const char* source,
                                 const Labels* given) {
    const Labels labels = *given;
    const int64_t n = labels.classes;
    T* __restrict dx = (T*)out;
    const T* __restrict x = (const T*)source;
    for (int64_t row = 0, ready = 0; row < labels.rows; row++, ready--, x += n, dx += n) {
        const int64_t target = class_of(labels, row);
        const T g = ((const T*)grad)[row];
        if (target < 0 || g == 0) {
            for (int64_t i = 0; i < n; i++) dx[i] = 0;
            continue;
        }
        const T peak = T(stats[2 * row]), scale = T(g / stats[2 * row + 1]);
        if (n > SHORT_ROW) {
            for (int64_t i = 0; i < n; i++) dx[i] = math::exp_nonpositive(x[i] - peak) * scale;
        } else {
            if (ready <= 0) exponentials(dx, stats + 2 * row, x, ready = labelled_group(labels, row), n);
            for (int64_t i = 0; i < n; i++) dx[i] *= scale;
        }
        dx[target] -= g;
    }
}

}  // namespace
