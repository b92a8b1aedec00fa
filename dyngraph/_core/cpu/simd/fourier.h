// Fourier transforms of many signals, one in each lane. So a result depends on neither the lanes nor the other signals.
#pragma once
#include "copy.h"
#include "table.h"
#include "vector.h"

namespace {

// One point of each signal. Two neighbouring points of a real signal count as one complex point.
template <class T>
struct Point {
    Vector<T> re, im;

    DG_INLINE Point operator+(const Point& other) const { return {re + other.re, im + other.im}; }
    DG_INLINE Point operator-(const Point& other) const { return {re - other.re, im - other.im}; }
    DG_INLINE Point operator*(T factor) const { return {re * factor, im * factor}; }
    DG_INLINE Point rotated(const T* root) const { return {re * root[0] - im * root[1], re * root[1] + im * root[0]}; }
    DG_INLINE Point times_i() const { return {-im, re}; }
    DG_INLINE Point conjugate() const { return {re, -im}; }
};

// The transform of RADIX points, written `step` apart.
template <int RADIX, class T>
DG_INLINE void butterfly(Point<T>* out, int64_t step, const Point<T>* x, const Fourier& job) {
    if constexpr (RADIX == 2) {
        out[0] = x[0] + x[1], out[step] = x[0] - x[1];
    } else if constexpr (RADIX == 4) {
        const Point<T> even = x[0] + x[2], odd = x[1] + x[3], gap = x[0] - x[2], turned = (x[1] - x[3]).times_i();
        out[0] = even + odd, out[2 * step] = even - odd;
        out[job.inverse ? step : 3 * step] = gap + turned, out[job.inverse ? 3 * step : step] = gap - turned;
    } else {
        out[0] = x[0];
        DG_UNROLL
        for (int k = 1; k <= RADIX / 2; k++) {
            Point<T> even = x[0], odd = {};
            DG_UNROLL
            for (int j = 1; j <= RADIX / 2; j++) {
                const T* root = (const T*)job.roots + 2 * (j * k % RADIX) * (job.length / RADIX);
                even = even + (x[j] + x[RADIX - j]) * root[0];
                odd = odd + (x[j] - x[RADIX - j]) * root[1];
            }
            out[0] = out[0] + (x[k] + x[RADIX - k]);
            out[k * step] = even + odd.times_i(), out[(RADIX - k) * step] = even - odd.times_i();
        }
    }
}

template <class T>
void transform_points(Point<T>* out, const Point<T>* x, int64_t n, int64_t step, const Fourier& job);

// Decimation in time, depth first, so that the short transforms stay in the first-level cache.
template <int RADIX, class T>
DG_INLINE void decimate(Point<T>* out, const Point<T>* x, int64_t n, int64_t step, const Fourier& job) {
    const int64_t part = n / RADIX;
    if (part > 1) {
        for (int j = 0; j < RADIX; j++) transform_points(out + j * part, x + j * step, part, step * RADIX, job);
        x = out, step = part;
    }
    Point<T> points[RADIX];
    DG_UNROLL
    for (int j = 0; j < RADIX; j++) points[j] = x[j * step];
    butterfly<RADIX>(out, part, points, job);
    const int64_t spacing = part > 1 ? 2 * job.length / n : 0;
    for (int64_t k = 1; k < part; k++) {
        points[0] = out[k];
        DG_UNROLL
        for (int j = 1; j < RADIX; j++) points[j] = out[j * part + k].rotated((const T*)job.roots + j * k * spacing);
        butterfly<RADIX>(out + k, part, points, job);
    }
}

template <class T>
void transform_points(Point<T>* out, const Point<T>* x, int64_t n, int64_t step, const Fourier& job) {
    if (__builtin_ctzll(n) % 2) decimate<2>(out, x, n, step, job);
    else if (n % 3 == 0) decimate<3>(out, x, n, step, job);
    else if (n % 5 == 0) decimate<5>(out, x, n, step, job);
    else if (n % 7 == 0) decimate<7>(out, x, n, step, job);
    else if (n > 1) decimate<4>(out, x, n, step, job);
    else out[0] = x[0];
}

// Between the `half` + 1 bins of a real signal and the transform of its `half` pairs, in place and in either direction.
template <class T>
void untangle(Point<T>* x, int64_t half, const Fourier& job) {
    const Vector<T> first = x[0].re, second = job.inverse ? x[half].re : x[0].im, zero = {};
    if (job.inverse) x[0] = {first + second, first - second};
    else x[0] = {first + second, zero}, x[half] = {first - second, zero};
    const T weight = job.inverse ? 1 : 0.5, sign = job.inverse ? 1 : -1;
    for (int64_t k = 1; 2 * k <= half; k++) {
        const Point<T> a = x[k] * weight, b = x[half - k].conjugate() * weight;
        const Point<T> even = a + b, odd = (a - b).rotated((const T*)job.roots + 2 * k).times_i() * sign;
        x[half - k] = (even - odd).conjugate(), x[k] = even + odd;
    }
}

// Copies `count` signals from `first` on into rows of lanes, or with BACK out of them. An element has PARTS numbers.
template <bool BACK, int PARTS, class T>
void move_signals(T* rows, T* array, int64_t length, int64_t inner, int64_t first, int64_t count) {
    constexpr int LANES = VECTOR_BYTES / sizeof(T);
    const auto start = [&](int64_t i) { return array + PARTS * (i / inner * length * inner + i % inner); };
    const auto move = [](T& row, T& element) DG_LAMBDA { BACK ? element = row : row = element; };
    const int64_t numbers = PARTS * length;
    if (inner == 1) {
        if (BACK) copy_matrix<T>((char*)start(first), numbers, 1, (char*)rows, 1, LANES, count, numbers);
        else copy_matrix<T>((char*)rows, LANES, 1, (char*)start(first), 1, numbers, numbers, count);
    } else if (first % inner + LANES <= inner) {
        T* line = start(first);
        for (T* row = rows; row < rows + numbers * LANES; row += PARTS * LANES, line += PARTS * inner) {
            DG_INDEPENDENT
            for (int lane = 0; lane < LANES; lane++)
                for (int part = 0; part < PARTS; part++) move(row[part * LANES + lane], line[PARTS * lane + part]);
        }
    } else {
        for (int lane = 0; lane < count; lane++) {
            T* signal = start(first + lane);
            for (int64_t i = 0; i < numbers; i++)
                move(rows[i * LANES + lane], signal[i / PARTS * PARTS * inner + i % PARTS]);
        }
    }
}

// `scratch` has room for the spectrum twice.
template <class T>
void fourier(const Fourier* given, int64_t first, int64_t count, char* scratch) {
    const Fourier job = *given;
    const int64_t points = job.real ? job.length / 2 : job.length, bins = points + job.real;
    Point<T> *x = (Point<T>*)scratch, *y = x + bins;
    // What the idle lanes held might be slow to compute with.
    if (count < int64_t(VECTOR_BYTES / sizeof(T))) __builtin_memset(scratch, 0, bins * sizeof(Point<T>));
    if (job.real && !job.inverse) move_signals<false, 1>((T*)x, (T*)job.x, job.length, job.inner, first, count);
    else move_signals<false, 2>((T*)x, (T*)job.x, bins, job.inner, first, count);
    if (job.real && job.inverse) untangle(x, points, job);
    transform_points(y, x, points, 1, job);
    if (job.real && !job.inverse) untangle(y, points, job);
    if (job.scale != 1)
        for (int64_t k = 0; k < (job.inverse ? points : bins); k++) y[k] = y[k] * T(job.scale);
    if (job.real && job.inverse) move_signals<true, 1>((T*)y, (T*)job.out, job.length, job.inner, first, count);
    else move_signals<true, 2>((T*)y, (T*)job.out, bins, job.inner, first, count);
}

}  // namespace
