// The loop around one optimizer rule. A block takes DG_STEP_BLOCK elements of one of many parameters.
#pragma once
#include "table.h"

namespace {

template <class Rule>
DG_INLINE void update_elements(const UpdateJob& job, Rule rule) {
    int step = 0;
    while (blockIdx.x >= job.block_ends[step]) step++;
    const i64 begin = (blockIdx.x - (step ? job.block_ends[step - 1] : 0)) * DG_STEP_BLOCK;
    T* arrays[5];
#pragma unroll
    for (int i = 0; i < 5; i++) arrays[i] = (T*)job.arrays[step][i];
    DG_EACH_THREAD(i, math::at_most<i64>(job.counts[step] - begin, DG_STEP_BLOCK)) rule(arrays, begin + i);
}

}  // namespace
