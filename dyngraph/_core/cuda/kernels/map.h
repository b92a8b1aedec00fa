// The loop around one formula of the pointwise table.
#pragma once
#include "packs.h"
#include "table.h"

namespace {

template <int INPUTS, class Formula>
DG_INLINE void map_elements(const MapJob& job, Formula formula) {
    T values[INPUTS];
    DG_EACH(pack, job.packs) {
        Pack inputs[INPUTS], result;
#pragma unroll
        for (int i = 0; i < INPUTS; i++) inputs[i] = load_pack<true>(job.inputs[i], pack * PACK);
        DG_LANES(lane) {
            for (int i = 0; i < INPUTS; i++) values[i] = inputs[i][lane];
            result[lane] = formula(values);
        }
        store_pack<true>(job.out, pack * PACK, result);
    }
    DG_EACH(rest, job.count - job.packs * PACK) {
#pragma unroll
        for (int i = 0; i < INPUTS; i++) values[i] = load(job.inputs[i], job.packs * PACK + rest);
        store(job.out, job.packs * PACK + rest, formula(values));
    }
}

template <int INPUTS, class Formula>
DG_INLINE void map_singly(const MapJob& job, Formula formula) {
    DG_EACH(position, job.count) {
        T values[INPUTS];
#pragma unroll
        for (int i = 0; i < INPUTS; i++) values[i] = load(job.inputs[i], position);
        store(job.out, position, formula(values));
    }
}

}  // namespace
