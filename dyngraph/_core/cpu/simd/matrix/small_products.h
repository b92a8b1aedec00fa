// Products that are too small for the tile.
#pragma once
#include "../table.h"
#include "elements.h"

namespace {

// The sums are the tile's.
template <class T, int COLUMNS = 4>
void tiny_products(const Tile* tile, int64_t a_batch, int64_t b_batch, int64_t count) {
    if constexpr (COLUMNS > 1)
        if (tile->columns < COLUMNS) return tiny_products<T, COLUMNS - 1>(tile, a_batch, b_batch, count);
    const Tile own = *tile;
    const T *a = (const T*)own.a, *b = (const T*)own.b, *initial = (const T*)own.initial;
    T* c = (T*)own.c;
    for (; count; count--, a += a_batch, b += b_batch)
        for (int64_t i = 0; i < own.rows; i++, c += COLUMNS) {
            T sums[COLUMNS] = {};
            for (int64_t k = 0; k < own.depth; k++) {
                __asm__("");  // too few terms for vectors
                const T left = a[i * own.a_row + k * own.a_depth];
                DG_UNROLL
                for (int j = 0; j < COLUMNS; j++)
                    sums[j] = multiply_add(left, b[k * own.b_step + j * own.b_panel], sums[j]);
            }
            DG_UNROLL
            for (int j = 0; j < COLUMNS; j++) c[j] = initial ? sums[j] + initial[j] : sums[j];
            initial += own.initial_step;
        }
}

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
