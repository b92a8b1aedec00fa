// Products with a sparse matrix. An entry whose index is out of range counts for nothing.
#include "folds.h"

DG_KERNEL sparse_multiply(T* out, const i64* starts, const i64* columns, const T* values, const T* x, i64 count,
                          i64 depth, i64 width) {
    DG_EACH(i, count) {
        const i64 row = i / width, column = i % width;
        typename TotalOf<T>::type total = 0;
        for (i64 k = starts[row]; k < starts[row + 1]; k++) {
            if (u64(columns[k]) < u64(depth)) total += values[k] * x[columns[k] * width + column];
        }
        out[i] = T(total);
    }
}

DG_KERNEL sampled_multiply(T* out, const i64* indices, const T* a, const T* b, i64 count, i64 height, i64 depth,
                           i64 width) {
    DG_EACH(k, count) {
        const i64 row = indices[k], column = indices[count + k];
        T total = 0;
        if (u64(row) < u64(height) && u64(column) < u64(depth)) {
            for (i64 i = 0; i < width; i++) total += a[row * width + i] * b[column * width + i];
        }
        out[k] = total;
    }
}
