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

template <int KIND>
void sample_range(const Sampling job, i64 begin, i64 end) {
    constexpr int RUN = 128;
    double first[RUN], values[RUN];
    philox::Block blocks[RUN];
    auto at = [&](const char* x, i64 i) { return job.dtype == DG_FLOAT32 ? ((float*)x)[i] : ((double*)x)[i]; };
    for (i64 start = begin; start < end; start += RUN) {
        const int n = math::at_most<i64>(RUN, end - start);
        auto element = [&](int i) { return philox::Element{job.seed, job.number, u64(start + i), blocks[i]}; };
        auto second = [&](int i) { return KIND == philox::BINOMIAL ? at(job.second, start + i) : 0; };
        for (int i = 0; i < n; i++) first[i] = at(job.first, start + i);
        for (int i = 0; i < n; i++) blocks[i] = philox::first_block(KIND, job.seed, job.number, start + i);
        for (int i = 0; i < n; i++) values[i] = philox::prepare(KIND, first[i], blocks[i]);
        for (int i = 0; i < n; i++) values[i] = philox::decide(KIND, first[i], second(i), values[i], element(i));
        for (int i = 0; i < n; i++) values[i] = philox::finish(KIND, values[i]);
        for (int i = 0; i < n; i++) values[i] += philox::shift(KIND, first[i], element(i));
        with_float(job.dtype, [&](auto zero) {
            for (int i = 0; i < n; i++) ((decltype(zero)*)job.out)[start + i] = values[i];
        });
    }
}

void sample_elements(void* data, int64_t begin, int64_t end, char*) {
    constexpr decltype(&sample_range<0>) KINDS[] = {sample_range<0>, sample_range<1>, sample_range<2>, sample_range<3>};
    KINDS[((Sampling*)data)->kind](*(Sampling*)data, begin, end);
}

}  // namespace
