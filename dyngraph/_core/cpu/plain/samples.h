// Draws with a parameter for each element.
#pragma once
#include "../../scalar/samplers.h"
#include "types.h"

namespace {

struct Sampling {
    char* out;
    const char *first, *second;
    uint64_t seed, number;
    int dtype, kind;
};

void sample_elements(void* data, int64_t begin, int64_t end, char*) {
    const Sampling job = *(Sampling*)data;
    auto at = [&](const char* x, i64 i) { return job.dtype == DG_FLOAT32 ? ((float*)x)[i] : ((double*)x)[i]; };
    for (i64 i = begin; i < end; i++) {
        const philox::Element element = {job.seed, job.number, u64(i)};
        const double value = philox::sample(job.kind, at(job.first, i), job.second ? at(job.second, i) : 0, element);
        with_float(job.dtype, [&](auto zero) { ((decltype(zero)*)job.out)[i] = value; });
    }
}

}  // namespace
