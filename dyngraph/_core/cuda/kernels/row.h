// A row that a block reads once. Its threads keep the packs in registers, as far as those reach.
#pragma once
#include "block.h"
#include "functions.h"
#include "packs.h"

namespace {

// `load(i)` gives the item for the pack that begins at element i.
template <class Item, class Load>
struct Row {
    i64 n;
    Load load;
    Item kept[DG_KEPT];

    DG_INLINE Row(i64 n, Load load) : n(n), load(load) {
#pragma unroll
        for (int k = 0; k < DG_KEPT; k++)
            if (start(k) < n) kept[k] = load(start(k));
    }

    static DG_INLINE i64 start(i64 k) { return (k * blockDim.x + threadIdx.x) * PACK; }
    DG_INLINE bool is_all_kept() const { return n <= i64(DG_KEPT * PACK) * blockDim.x; }

    // These call `visit(i, item)` for this thread's packs.
    template <class Visit>
    DG_INLINE void each_kept(Visit visit) const {
#pragma unroll
        for (int k = 0; k < DG_KEPT; k++)
            if (start(k) < n) visit(start(k), kept[k]);
    }

    template <class Visit>
    DG_INLINE void each(Visit visit) const {
        each_kept(visit);
#pragma unroll 1
        for (i64 k = DG_KEPT; start(k) < n; k++) visit(start(k), load(start(k)));
    }
};

template <class Load>
DG_INLINE auto row_of(i64 n, Load load) {
    return Row<decltype(load(0)), Load>(n, load);
}

// The maximum of the items' `values`, and the sum of their exponentials relative to it, in one pass.
struct Exponentials {
    T peak = -math::INF;
    double total = 0;

    template <class Row>
    DG_INLINE explicit Exponentials(const Row& row) {
        row.each_kept([&](i64, const auto& item) { DG_LANES(lane) peak = Peak::join(peak, item.values[lane]); });
        peak = block_fold<Peak>(peak);
        row.each([&](i64, const auto& item) {
            T top = peak, sum = 0;
            DG_LANES(lane) top = Peak::join(top, item.values[lane]);
            raise_peak(top);
            DG_LANES(lane) sum += math::exp(item.values[lane] - (peak == -math::INF ? T(0) : peak));
            total += sum;
        });
        if (!row.is_all_kept()) raise_peak(block_fold<Peak>(peak));
        total = block_fold<Sum>(total);
    }

    DG_INLINE void raise_peak(T top) {
        if (top > peak) total *= math::exp(peak - top);
        peak = top;
    }
};

}  // namespace
