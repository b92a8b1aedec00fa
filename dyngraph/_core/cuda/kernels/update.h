// The loop around one optimizer rule. A block takes DG_STEP_BLOCK elements of one of many parameters.
#pragma once
#include "packs.h"
#include "table.h"

namespace {

// The rule changes one element of each array in place. The second array, the gradient, is not written.
template <int ARRAYS, class Rule>
DG_INLINE void update_elements(const UpdateJob& job, Rule rule) {
    int step = 0;
    while (blockIdx.x >= job.block_ends[step]) step++;
    const i64 begin = (blockIdx.x - (step ? job.block_ends[step - 1] : 0)) * DG_STEP_BLOCK;
    const i64 count = math::at_most<i64>(job.counts[step] - begin, DG_STEP_BLOCK);
    DG_EACH_THREAD(pack, packs_in(count)) {
        const i64 at = begin + pack * PACK, left = count - pack * PACK;
        Pack packs[ARRAYS];
#pragma unroll
        for (int i = 0; i < ARRAYS; i++) packs[i] = read_pack((T*)job.arrays[step][i] + at, left);
        DG_LANES(lane) rule(packs, lane);
#pragma unroll
        for (int i = 0; i < ARRAYS; i++)
            if (i != 1) write_pack((T*)job.arrays[step][i] + at, left, packs[i]);
    }
}

}  // namespace
