// Complex matrix products, through the real loops. A complex row is a real one of twice the length.
#pragma once
#include "tile.h"

namespace {

// a b = Re(a) b + i Im(a) b. The two are joined after each chain, so how the caller cuts k does not show in the result.
template <class R, void (*MULTIPLY)(const Tile*)>
void multiply_by_parts(const Tile* tile) {
    constexpr int64_t ROOM = 3072, PANEL = TILE_VECTORS * VECTOR_BYTES / sizeof(Complex<R>);
    alignas(64) Complex<R> sums[2][ROOM];
    const int64_t height = math::at_most<int64_t>(tile->rows, 2 * TILE_ROWS * (tile->columns <= PANEL ? 4 : 1));
    const int64_t width = height * tile->columns <= ROOM ? tile->columns : ROOM / height / PANEL * PANEL;
    const int64_t b_panel = MULTIPLY == multiply_sweep<R> ? PANEL : tile->b_panel;
    Tile real = {};
    real.a_row = 2 * tile->a_row, real.a_depth = 2 * tile->a_depth;
    real.b_step = 2 * tile->b_step, real.b_panel = 2 * b_panel;
    for (int64_t row = 0; row < tile->rows; row += height) {
        real.rows = math::at_most(height, tile->rows - row);
        for (int64_t column = 0; column < tile->columns; column += width) {
            const int64_t n = math::at_most(width, tile->columns - column);
            real.columns = real.c_step = 2 * n;
            for (int64_t start = 0; start == 0 || start < tile->depth; start += DG_CHAIN) {
                real.depth = math::at_most<int64_t>(tile->depth - start, DG_CHAIN);
                real.b = (const char*)((const Complex<R>*)tile->b + start * tile->b_step + column / PANEL * b_panel);
                for (int part = 0; part < 2; part++) {
                    real.a = (const char*)((const R*)tile->a + row * real.a_row + start * real.a_depth + part);
                    real.c = (char*)sums[part];
                    MULTIPLY(&real);
                }
                for (int64_t i = 0; i < real.rows; i++) {
                    Complex<R>* c = (Complex<R>*)tile->c + (row + i) * tile->c_step + column;
                    const Complex<R>*p = sums[0] + i * n, *q = sums[1] + i * n, *initial = start ? c : nullptr;
                    if (!start && tile->initial)
                        initial = (const Complex<R>*)tile->initial + (row + i) * tile->initial_step + column;
                    DG_INDEPENDENT
                    for (int64_t j = 0; j < n; j++) {
                        const Complex<R> term = {p[j].real - q[j].imag, p[j].imag + q[j].real};
                        c[j] = initial ? term + initial[j] : term;
                    }
                }
            }
        }
    }
}

// Against interleaved parts, the conjugate of a row gives the real part of a dot product, and its swap the other.
template <class R>
void multiply_complex_dots(const Tile* tile) {
    constexpr int64_t DEPTH = 1024, COLUMNS = 256;
    alignas(64) Complex<R> rows[2][DEPTH];
    R sums[2][COLUMNS];
    Tile real = {};
    real.a = (const char*)rows, real.rows = 2, real.a_row = 2 * DEPTH;
    real.b_step = 2 * tile->b_step;
    real.c = (char*)sums, real.c_step = COLUMNS;
    for (int64_t i = 0; i < tile->rows; i++) {
        Complex<R>* c = (Complex<R>*)tile->c + i * tile->c_step;
        const Complex<R>* initial = tile->initial ? (const Complex<R>*)tile->initial + i * tile->initial_step : nullptr;
        for (int64_t start = 0; start < tile->depth; start += DEPTH, initial = c) {
            const Complex<R>* a = (const Complex<R>*)tile->a + i * tile->a_row + start;
            real.depth = 2 * math::at_most(DEPTH, tile->depth - start);
            for (int64_t k = 0; k < real.depth / 2; k++)
                rows[0][k] = {a[k].real, -a[k].imag}, rows[1][k] = {a[k].imag, a[k].real};
            for (int64_t column = 0; column < tile->columns; column += COLUMNS) {
                real.columns = math::at_most(COLUMNS, tile->columns - column);
                real.b = (const char*)((const Complex<R>*)tile->b + column * tile->b_step + start);
                multiply_dots<R>(&real);
                for (int64_t j = 0; j < real.columns; j++) {
                    const Complex<R> term = {sums[0][j], sums[1][j]};
                    c[column + j] = initial ? term + initial[column + j] : term;
                }
            }
        }
    }
}

}  // namespace
