// Folding one value of each thread of a block, in a fixed tree. The block's size is a power of two, from 32 up.
#pragma once
#include "folds.h"

namespace {

// Every thread gets the result.
template <class Rule, class A>
DG_INLINE A block_fold(A value) {
    __shared__ A warps[32];
    for (int distance = 16; distance; distance /= 2) value = Rule::join(value, __shfl_xor_sync(~0u, value, distance));
    if (blockDim.x == 32) return value;
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
    __syncthreads();
    value = warps[0];
    for (unsigned warp = 1; warp < blockDim.x / 32; warp++) value = Rule::join(value, warps[warp]);
    __syncthreads();
    return value;
}

// The sum of term(0) to term(n - 1), in float64.
template <class Term>
DG_INLINE double block_sum(i64 n, Term term) {
    double total = 0;
    DG_EACH_THREAD(i, n) total += term(i);
    return block_fold<Sum>(total);
}

}  // namespace
