// Matrix products that cuBLAS does not take (integers, sizes beyond 32 bits), and NaNs that it should not have made.
#include "folds.h"
#include "packs.h"

namespace {

template <class Value>
DG_INLINE bool is_minus_zero(Value value) {
    if constexpr (IS_COMPLEX<Value> || DG_INTEGER) return false;
    else return value == 0 && math::copysign(Value(1), value) < 0;
}

}  // namespace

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

// Recomputes each NaN of a product without some of its terms: those where `a` (for a `rule` of 1) or `b` (2) is zero,
// or those where `a` is -0 (3). A thread looks at a pack, and the first `packs` of them can be loaded whole.
DG_KERNEL mend(const DG_CONSTANT DeviceStream out, const DG_CONSTANT DeviceStream a, const DG_CONSTANT DeviceStream b,
               i64 count, i64 m, i64 n, i64 k, i64 a_row, i64 a_depth, i64 b_depth, i64 b_column, i64 rule, i64 packs) {
    DG_EACH(pack, packs_in(count)) {
        if (pack < packs) {
            const Pack values = load_pack<true>(out, pack * PACK);
            bool is_sound = true;
            DG_LANES(lane) is_sound &= values[lane] == values[lane];
            if (is_sound) continue;
        }
#pragma unroll 1
        for (i64 i = pack * PACK; i < math::at_most((pack + 1) * PACK, count); i++) {
            T total = load(out, i);
            if (total == total) continue;
            const i64 left = offset_of(a, i / (m * n)) + i / n % m * a_row;
            const i64 right = offset_of(b, i / (m * n)) + i % n * b_column;
            total = 0;
            for (i64 j = 0; j < k && total == total; j++) {
                const T first = load_at(a, left + j * a_depth), second = load_at(b, right + j * b_depth);
                if (!(rule == 1 ? first == 0 : rule == 2 ? second == 0 : is_minus_zero(first)))
                    total = total + first * second;
            }
            store(out, i, total);
        }
    }
}
