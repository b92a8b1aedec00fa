// Products with a sparse matrix. An entry whose index is out of range counts for nothing.
#pragma once
#include "table.h"
#include "vector.h"

namespace {

// COUNT vectors of one row of the result, which stay in registers. Each element is summed in the order of the entries.
template <class T, int COUNT, int BYTES>
DG_INLINE void sparse_strip(T* out, const T* x, const SparseProduct& job, int64_t begin, int64_t end) {
    constexpr int LANES = BYTES / sizeof(T);
    const T* values = (const T*)job.values;
    int64_t k = begin;
    do {
        Vector<T, BYTES> totals[COUNT] = {};
        const bool is_first = k == begin;
        for (const int64_t stop = math::at_most<int64_t>(k + DG_CHAIN, end); k < stop; k++) {
            if (u64(job.columns[k]) >= u64(job.depth)) continue;
            const T* row = x + job.columns[k] * job.width;
            DG_UNROLL
            for (int v = 0; v < COUNT; v++) totals[v] += values[k] * load<BYTES>(row + v * LANES);
        }
        DG_UNROLL
        for (int v = 0; v < COUNT; v++) {
            store(out + v * LANES, is_first ? totals[v] : load<BYTES>(out + v * LANES) + totals[v]);
        }
    } while (k < end);
}

// The columns from `done` on, in strips that narrow by halves.
template <class T, int BYTES>
DG_INLINE void sparse_strips(T* out, const SparseProduct& job, int64_t done, int64_t begin, int64_t end) {
    constexpr int EACH = BYTES < VECTOR_BYTES ? BYTES : VECTOR_BYTES, WIDTH = BYTES / sizeof(T);
    for (; done + WIDTH <= job.width; done += WIDTH) {
        sparse_strip<T, BYTES / EACH, EACH>(out + done, (const T*)job.x + done, job, begin, end);
    }
    if constexpr (WIDTH > 1) {
        if (done < job.width) sparse_strips<T, BYTES / 2>(out, job, done, begin, end);
    }
}

template <class T>
void sparse_multiply(const SparseProduct* given, int64_t first, int64_t last) {
    const SparseProduct job = *given;
    for (int64_t row = first; row < last; row++) {
        sparse_strips<T, 8 * VECTOR_BYTES>((T*)job.out + row * job.width, job, 0, job.rows[row], job.rows[row + 1]);
    }
}

// Sums run in 32 bytes of lanes, whatever the width of a register.
template <class T>
void sampled_multiply(const SparseProduct* given, int64_t first, int64_t last) {
    constexpr int BYTES = VECTOR_BYTES < 32 ? VECTOR_BYTES : 32, COUNT = 32 / BYTES, LANES = BYTES / sizeof(T);
    const SparseProduct job = *given;
    for (int64_t k = first; k < last; k++) {
        T total = 0;
        if (u64(job.rows[k]) < u64(job.height) && u64(job.columns[k]) < u64(job.depth)) {
            const T* a = (const T*)job.values + job.rows[k] * job.width;
            const T* b = (const T*)job.x + job.columns[k] * job.width;
            Vector<T, BYTES> lanes[COUNT] = {};
            int64_t i = 0;
            for (; i + COUNT * LANES <= job.width; i += COUNT * LANES) {
                DG_UNROLL
                for (int v = 0; v < COUNT; v++) {
                    lanes[v] += load<BYTES>(a + i + v * LANES) * load<BYTES>(b + i + v * LANES);
                }
            }
            DG_UNROLL
            for (int lane = 0; lane < COUNT * LANES; lane++) total += lanes[lane / LANES][lane % LANES];
            for (; i < job.width; i++) total += a[i] * b[i];
        }
        ((T*)job.out)[k] = total;
    }
}

}  // namespace
