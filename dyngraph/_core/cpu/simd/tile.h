// The register tiles under matrix products and convolutions.
#pragma once
#include "copy.h"
#include "table.h"
#include "vector.h"

namespace {

// Each element is one chain of multiply-adds in the order of k, so the tile's size does not show in the result.
template <class T, int ROWS, int VECTORS, bool INDEXED>
void multiply_tile(const Tile* tile) {
    constexpr int WIDTH = VECTOR_BYTES / sizeof(T);
    const T* a[ROWS];
    Vector<T> sums[ROWS][VECTORS];
    DG_UNROLL
    for (int i = 0; i < ROWS; i++) {
        a[i] = (const T*)tile->a + (INDEXED ? tile->row_offsets[i] : i * tile->a_row);
        DG_UNROLL
        for (int v = 0; v < VECTORS; v++) sums[i][v] = Vector<T>{};
    }
    const T* b = (const T*)tile->b;
    const int64_t* offsets = tile->depth_offsets;
    const int64_t depth = tile->depth, b_step = tile->b_step, a_depth = tile->a_depth;
    _Pragma("GCC unroll 2")
    for (int64_t k = 0; k < depth; k++, b += b_step) {
        int64_t offset = INDEXED ? offsets[k] : k * a_depth;
        Vector<T> right[VECTORS];
        DG_UNROLL
        for (int v = 0; v < VECTORS; v++) right[v] = load(b + v * WIDTH);
        DG_UNROLL
        for (int i = 0; i < ROWS; i++) {
            Vector<T> left = broadcast(a[i][offset]);
            DG_UNROLL
            for (int v = 0; v < VECTORS; v++) sums[i][v] = multiply_add(left, right[v], sums[i][v]);
        }
    }

    T* c = (T*)tile->c;
    const T* initial = (const T*)tile->initial;
    const int64_t columns = tile->columns, c_step = tile->c_step, initial_step = tile->initial_step;
    if (columns == VECTORS * WIDTH) {
        DG_UNROLL
        for (int i = 0; i < ROWS; i++) {
            DG_UNROLL
            for (int v = 0; v < VECTORS; v++) {
                if (initial) sums[i][v] += load(initial + i * initial_step + v * WIDTH);
                store(c + i * c_step + v * WIDTH, sums[i][v]);
            }
        }
        return;
    }
    T ragged[ROWS][VECTORS * WIDTH];
    DG_UNROLL
    for (int i = 0; i < ROWS; i++) {
        DG_UNROLL
        for (int v = 0; v < VECTORS; v++) store(ragged[i] + v * WIDTH, sums[i][v]);
    }
    _Pragma("GCC unroll 1")
    for (int i = 0; i < ROWS; i++) {
        DG_INDEPENDENT
        for (int64_t j = 0; j < columns; j++)
            c[i * c_step + j] = initial ? ragged[i][j] + initial[i * initial_step + j] : ragged[i][j];
    }
}

// Picks the smallest tile that covers the rows and columns.
template <class T, int ROWS = TILE_ROWS, int VECTORS = TILE_VECTORS>
void multiply_any_tile(const Tile* tile) {
    if constexpr (ROWS > 1)
        if (tile->rows < ROWS) return multiply_any_tile<T, ROWS - 1, VECTORS>(tile);
    if constexpr (VECTORS > 1)
        if (tile->columns * sizeof(T) <= (VECTORS - 1) * VECTOR_BYTES) return multiply_any_tile<T, ROWS, VECTORS - 1>(tile);
    if (tile->depth_offsets) multiply_tile<T, ROWS, VECTORS, true>(tile);
    else multiply_tile<T, ROWS, VECTORS, false>(tile);
}

// Dot products run over 32 bytes of lanes on every instruction set, then over the leftover elements in order.
template <class T, int COLUMNS>
DG_INLINE void dot_columns(T* c, const T* initial, const T* a, const T* b, int64_t b_step, int64_t depth) {
    constexpr int WIDTH = 32 / sizeof(T);
    Vector<T, 32> sums[COLUMNS] = {};
    int64_t k = 0;
    for (; k + WIDTH <= depth; k += WIDTH) {
        DG_UNROLL
        for (int j = 0; j < COLUMNS; j++) sums[j] = multiply_add(load<32>(a + k), load<32>(b + j * b_step + k), sums[j]);
    }
    T lanes[COLUMNS][WIDTH];
    T totals[WIDTH][COLUMNS];
    DG_UNROLL
    for (int j = 0; j < COLUMNS; j++) store(lanes[j], sums[j]);
    if constexpr (COLUMNS == WIDTH) transpose_square(totals[0], WIDTH, lanes[0], WIDTH);
    else for (int lane = 0; lane < WIDTH; lane++) totals[lane][0] = lanes[0][lane];
    using Row = Vector<T, sizeof totals[0]>;
    Row rows[WIDTH];
    DG_UNROLL
    for (int lane = 0; lane < WIDTH; lane++) rows[lane] = load<sizeof(Row)>(totals[lane]);
    DG_UNROLL
    for (int width = WIDTH / 2; width; width /= 2) {
        DG_UNROLL
        for (int lane = 0; lane < width; lane++) rows[lane] += rows[lane + width];
    }
    for (; k < depth; k++) {
        DG_UNROLL
        for (int j = 0; j < COLUMNS; j++) rows[0][j] = multiply_add(a[k], b[j * b_step + k], rows[0][j]);
    }
    store(c, initial ? rows[0] + load<sizeof(Row)>(initial) : rows[0]);
}

// For a few rows against a b whose k is contiguous, where packing would cost more than the product.
// Here b_step leads from one column of b to the next.
template <class T>
void multiply_dots(const Tile* tile) {
    constexpr int WIDTH = 32 / sizeof(T);
    for (int64_t j = 0; j < tile->columns;) {
        bool whole = j + WIDTH <= tile->columns;
        for (int64_t i = 0; i < tile->rows; i++) {
            T* c = (T*)tile->c + i * tile->c_step + j;
            const T* initial = tile->initial ? (const T*)tile->initial + i * tile->initial_step + j : nullptr;
            const T* a = (const T*)tile->a + i * tile->a_row;
            const T* b = (const T*)tile->b + j * tile->b_step;
            if (whole) dot_columns<T, WIDTH>(c, initial, a, b, tile->b_step, tile->depth);
            else dot_columns<T, 1>(c, initial, a, b, tile->b_step, tile->depth);
        }
        j += whole ? WIDTH : 1;
    }
}

}  // namespace
