// Products that are too small for the tile.
#pragma once
#include "elements.h"

namespace {

template <class T>
void cross(char* result, const char* left, const char* right, const int64_t steps[6], int64_t count) {
    T* out = (T*)result;
    const T *a = (const T*)left, *b = (const T*)right;
    const int64_t o = steps[1], p = steps[3], q = steps[5];
    for (int64_t i = 0; i < count; i++, out += steps[0], a += steps[2], b += steps[4]) {
        const T x[3] = {a[0], a[p], a[2 * p]}, y[3] = {b[0], b[q], b[2 * q]};
        DG_UNROLL
        for (int j = 0; j < 3; j++) out[j * o] = x[(j + 1) % 3] * y[(j + 2) % 3] - x[(j + 2) % 3] * y[(j + 1) % 3];
    }
}

}  // namespace
