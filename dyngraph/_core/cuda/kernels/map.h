// The loop around one formula of the pointwise table.
#pragma once
#include "table.h"

namespace {

constexpr int PACK = 16 / sizeof(T);
struct alignas(16) Pack {
    T lanes[PACK];
};

template <int INPUTS, class Formula>
DG_INLINE void map_elements(const MapJob& job, Formula formula) {
    T values[INPUTS];
    const i64 packs = job.dense ? job.count / PACK : 0;
    DG_EACH(pack, packs) {
        Pack inputs[INPUTS], result;
#pragma unroll
        for (int i = 0; i < INPUTS; i++) {
            if (job.inputs[i].data) inputs[i] = ((const Pack*)job.inputs[i].data)[pack];
            else for (int lane = 0; lane < PACK; lane++) inputs[i].lanes[lane] = scalar_of(job.inputs[i]);
        }
#pragma unroll
        for (int lane = 0; lane < PACK; lane++) {
            for (int i = 0; i < INPUTS; i++) values[i] = inputs[i].lanes[lane];
            result.lanes[lane] = formula(values);
        }
        ((Pack*)job.out.data)[pack] = result;
    }
    DG_EACH(rest, job.count - packs * PACK) {
#pragma unroll
        for (int i = 0; i < INPUTS; i++) values[i] = load(job.inputs[i], packs * PACK + rest);
        store(job.out, packs * PACK + rest, formula(values));
    }
}

}  // namespace
