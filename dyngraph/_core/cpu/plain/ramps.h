// Evenly spaced numbers.
#pragma once
#include "types.h"

namespace {

void count_integers(int64_t* out, int64_t start, int64_t step, int64_t n) {
    for (i64 i = 0; i < n; i++, start += step) out[i] = start;
}

// out[i] = start + (first + i) * step. A position is counted in a float, since not every vector converts an integer.
void count_reals(double* out, double first, double start, double step, int64_t n) {
    typedef double Two __attribute__((vector_size(16), aligned(8)));
    Two even = {0, 1}, odd = {2, 3};
    i64 i = 0;
    for (; i + 4 <= n; i += 4, even += 4, odd += 4) {
        *(Two*)(out + i) = start + (first + even) * step;
        *(Two*)(out + i + 2) = start + (first + odd) * step;
    }
    for (; i < n; i++) out[i] = start + (first + double(i)) * step;
}

struct TrianglePlaces {
    int64_t* out;
    int64_t count, columns, offset;
    bool upper;
};

// A unit is an element of the triangle.
void list_places(void* data, int64_t begin, int64_t end, char*) {
    const auto [out, count, columns, offset, upper] = *(TrianglePlaces*)data;
    for (i64 row = upper ? 0 : math::at_least<i64>(-offset, 0), done = 0; done < end; row++) {
        const i64 first = upper ? math::at_least<i64>(row + offset, 0) : 0;
        const i64 length = upper ? columns - first : math::at_most<i64>(row + offset + 1, columns);
        const i64 low = math::at_least<i64>(done, begin), high = math::at_most<i64>(done + length, end);
        count_integers(out + low, row, 0, high - low);
        count_integers(out + count + low, first + low - done, 1, high - low);
        done += length;
    }
}

}  // namespace
