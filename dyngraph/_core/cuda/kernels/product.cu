// Matrix products that cuBLAS does not take (integers, sizes beyond 32 bits), and NaNs that it should not have made.
#include "folds.h"

// `a` and `b` lead to each matrix of the batch.
DG_KERNEL multiply(const DG_CONSTANT DeviceStream out, const DG_CONSTANT DeviceStream a,
                   const DG_CONSTANT DeviceStream b, i64 count, i64 m, i64 n, i64 k, i64 a_row, i64 a_depth,
                   i64 b_depth, i64 b_column, i64 accumulate) {
    using Total = TotalOf<T>::type;
    DG_EACH(i, count) {
        const i64 left = offset_of(a, i / (m * n)) + i / n % m * a_row;
        const i64 right = offset_of(b, i / (m * n)) + i % n * b_column;
        Total total = accumulate ? load(out, i) : T(0);
        for (i64 j = 0; j < k; j++)
            total = total + Total(load_at(a, left + j * a_depth)) * load_at(b, right + j * b_depth);
        store(out, i, total);
    }
}

// Recomputes each NaN of a product of which one factor is a gradient, leaving out the terms where that is zero.
DG_KERNEL mend(const DG_CONSTANT DeviceStream out, const DG_CONSTANT DeviceStream a, const DG_CONSTANT DeviceStream b,
               i64 count, i64 m, i64 n, i64 k, i64 a_row, i64 a_depth, i64 b_depth, i64 b_column, i64 gradient_first) {
    DG_EACH(i, count) {
        T total = load(out, i);
        if (total == total) continue;
        const i64 left = offset_of(a, i / (m * n)) + i / n % m * a_row;
        const i64 right = offset_of(b, i / (m * n)) + i % n * b_column;
        total = 0;
        for (i64 j = 0; j < k && total == total; j++) {
            const T first = load_at(a, left + j * a_depth), second = load_at(b, right + j * b_depth);
            total = total + (gradient_first ? chained(first, second) : chained(second, first));
        }
        store(out, i, total);
    }
}
