// Resizing along the middle of (outer, length, inner), and its adjoint.
#pragma once
#include "../../scalar/wide.h"
#include "types.h"

namespace {

enum { NEAREST, TENT, CUBIC, SOFT_CUBIC, LANCZOS };  // as in nn/functional/resampling.py

// Keys' cubic, whose slope at distance 1 is `a`.
template <class T>
DG_INLINE T cubic(T a, T d) {
    return d < 1 ? ((a + 2) * d - (a + 3)) * (d * d) + 1 : d < 2 ? a * (d - 1) * ((d - 2) * (d - 2)) : 0;
}

inline double filter_weight(int filter, double d) {
    auto sinc = [](double x) { return x ? wide::half_turns(x).sin / (wide::PI * x) : 1; };
    if (filter == LANCZOS) return d < 3 ? sinc(d) * sinc(d / 3) : 0;
    return filter == TENT ? math::at_least(1 - d, 0.0) : cubic(filter == CUBIC ? -0.75 : -0.5, d);
}

// Element j of the new size is the sum of `counts[j]` neighbours from `firsts[j]` on, times a row of `weights`.
struct Resampling {
    char* out;
    const char* x;
    int64_t *firsts, *counts;
    double* weights;
    int64_t outer, old_size, new_size, inner, reach;
    int dtype, fraction_bits;
    bool adjoint;
};

// Bytes get whole weights, on the finest grid of powers of two on which the largest takes 15 bits.
inline void round_weights(Resampling* job) {
    double *begin = job->weights, *end = begin + 2 * job->reach * job->new_size, largest = 0;
    for (double* w = begin; w < end; w++) largest = math::at_least(largest, *w);
    for (job->fraction_bits = 22; largest * (1 << job->fraction_bits) >= 32767.5 && job->fraction_bits > 1;)
        job->fraction_bits--;
    for (double* w = begin; w < end; w++)
        *w = math::copysign(math::floor(math::fabs(*w) * (1 << job->fraction_bits) + 0.5), *w);
}

// The edge repeats, but a stretched filter is cut off there and rescaled.
void plan_taps(Resampling* job, int filter, double step, double offset, double stretch) {
    const i64 last = job->old_size - 1, reach = job->reach;
    __builtin_memset(job->weights, 0, 16 * reach * job->new_size);
    for (i64 j = 0; j < job->new_size; j++) {
        double *weights = job->weights + 2 * reach * j, total = 0;
        auto clamped = [=](double place) { return i64(math::at_most<double>(math::at_least(place, 0.0), last)); };
        if (filter == NEAREST) {
            // In float32, so that a place on a border between two elements falls as it does in PyTorch.
            job->firsts[j] = clamped((float(j) + float(offset)) * float(step));
            job->counts[j] = *weights = 1;
            continue;
        }
        const double centre = (j + offset) * step - offset, below = math::floor(centre);
        const i64 first = job->firsts[j] = clamped(below + (1 - reach));
        job->counts[j] = clamped(below + reach) - first + 1;
        for (i64 t = 1 - reach; t <= reach; t++) {
            const double tap = below + t;
            if (stretch && tap != clamped(tap)) continue;
            const double weight = filter_weight(filter, math::fabs(tap - centre) / (stretch ? stretch : 1));
            weights[clamped(tap) - first] += weight;
            total += weight;
        }
        for (i64 t = 0; stretch && t < job->counts[j]; t++) weights[t] /= total;
    }
    if (job->dtype == DG_UINT8) round_weights(job);
}

// LANES lines that lie `apart` in the old tensor and `new_apart` in the new one go side by side.
template <int LANES, class A, class T>
DG_INLINE void resample_lines(const Resampling job, T* __restrict out, const T* __restrict x, i64 apart, i64 new_apart) {
    for (i64 j = 0; j < job.new_size; j++) {
        const double* weights = job.weights + 2 * job.reach * j;
        const i64 first = job.firsts[j] * job.inner, count = job.counts[j], own = j * job.inner;
        A sums[LANES];
        if (sizeof(T) > 1 && job.adjoint) {
            for (int i = 0; i < LANES; i++) sums[i] = x[own + i * new_apart];
            for (i64 t = 0; t < count; t++) {
                const A weight = A(weights[t]);
                for (int i = 0; i < LANES; i++) out[first + t * job.inner + i * apart] += weight * sums[i];
            }
            continue;
        }
        for (int i = 0; i < LANES; i++) sums[i] = A(*weights) * x[first + i * apart];
        for (i64 t = 1; t < count; t++) {
            const A weight = A(weights[t]);
            for (int i = 0; i < LANES; i++) sums[i] += weight * x[first + t * job.inner + i * apart];
        }
        for (int i = 0; i < LANES; i++) {
            if constexpr (sizeof(T) == 1) {
                const i32 level = (sums[i] + (1 << (job.fraction_bits - 1))) >> job.fraction_bits;
                sums[i] = math::at_most(math::at_least(level, 0), 255);
            }
            out[own + i * new_apart] = T(sums[i]);
        }
    }
}

template <class A, class T>
void resample_range(const Resampling& job, i64 begin, i64 end) {
    const i64 old_step = job.old_size * job.inner, new_step = job.new_size * job.inner;
    const i64 out_step = job.adjoint ? old_step : new_step, x_step = job.adjoint ? new_step : old_step;
    for (i64 outer = begin, rows; outer < end; outer += rows) {
        T* out = (T*)job.out + outer * out_step;
        const T* x = (const T*)job.x + outer * x_step;
        rows = job.inner < 4 && outer + 4 <= end ? 4 : 1;
        if (job.adjoint) __builtin_memset(out, 0, rows * out_step * sizeof(T));
        i64 i = 0;
        if (rows == 4)
            for (; i < job.inner; i++) resample_lines<4, A>(job, out + i, x + i, old_step, new_step);
        for (; i + 16 <= job.inner; i += 16) resample_lines<16, A>(job, out + i, x + i, 1, 1);
        for (; i + 4 <= job.inner; i += 4) resample_lines<4, A>(job, out + i, x + i, 1, 1);
        for (; i < job.inner; i++) resample_lines<1, A>(job, out + i, x + i, 1, 1);
    }
}

void resample_slabs(void* data, int64_t begin, int64_t end, char*) {
    const Resampling& job = *(Resampling*)data;
    if (job.dtype == DG_UINT8) return resample_range<i32, unsigned char>(job, begin, end);
    with_float(job.dtype, [&](auto zero) { resample_range<decltype(zero), decltype(zero)>(job, begin, end); });
}

}  // namespace
