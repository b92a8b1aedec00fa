// The register tiles under matrix products and convolutions.
#pragma once
#include "cast.h"
#include "table.h"
#include "vector.h"

namespace {

// How a tile finds an element of a: by steps or by tables of offsets. Or each lane has an element of its own there.
// Or a has steps, and the table of depth offsets leads to the rows of b. Or there are steps, and each element of a
// and b is a pair of bfloat16 numbers (matrix/pairs.h).
enum Access { STRIDED, INDEXED, LANEWISE, SHIFTED, PAIRED };

constexpr bool has_steps(Access access) { return access != INDEXED && access != LANEWISE; }

// In assembly, since only this instruction needs more than the module's flags.
template <class V>
DG_INLINE V add_pair_products(V a, V b, V sum) {
#if defined(__AVX512F__)
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#endif
    return sum;
}

// Where one call of `multiply_tile` works, within the block.
struct Place {
    int64_t row, rows, column, columns, start, depth;
};

// c = sums + initial for the columns from `done` on, in vectors that narrow by halves.
template <int BYTES, class T>
DG_INLINE void store_ragged(T* c, int64_t c_step, const T* initial, int64_t initial_step, const T* sums, int step,
                            int rows, int64_t done, int64_t columns) {
    constexpr int LANES = BYTES / sizeof(T);
    for (; done + LANES <= columns; done += LANES) {
        __asm__("");  // there are too few turns to unroll
        _Pragma("GCC unroll 1")
        for (int i = 0; i < rows; i++) {
            const Vector<T, BYTES> part = load<BYTES>(sums + i * step + done);
            store(c + i * c_step + done, initial ? part + load<BYTES>(initial + i * initial_step + done) : part);
        }
    }
    if constexpr (LANES > 1) store_ragged<BYTES / 2>(c, c_step, initial, initial_step, sums, step, rows, done, columns);
}

// Each element is one chain of multiply-adds in the order of k, so the tile's size does not show in the result.
template <class T, Access ACCESS, int ROWS, int VECTORS>
DG_INLINE void multiply_tile(const Tile* tile, const Place& at, const T* const* a, const T* b, int64_t column) {
    constexpr int WIDTH = VECTOR_BYTES / sizeof(T);
    T* c = (T*)tile->c + at.row * tile->c_step + column;
    Vector<T> sums[ROWS][VECTORS];
    DG_UNROLL
    for (int i = 0; i < ROWS; i++) {
        DG_UNROLL
        for (int last = VECTORS * WIDTH - 1; last >= 0; last -= 64 / sizeof(T))
            __builtin_prefetch(c + i * tile->c_step + last, 1);
        DG_UNROLL
        for (int v = 0; v < VECTORS; v++) sums[i][v] = Vector<T>{};
    }
    const int64_t* offsets = ACCESS == STRIDED || ACCESS == PAIRED ? nullptr : tile->depth_offsets + at.start;
    const int64_t depth = at.depth, b_step = ACCESS == SHIFTED ? 0 : tile->b_step, a_depth = tile->a_depth;
    _Pragma("GCC unroll 2")
    for (int64_t k = 0; k < depth; k++, b += b_step) {
        const int64_t offset = has_steps(ACCESS) ? k * a_depth : offsets[k];
        Vector<T> right[VECTORS];
        DG_UNROLL
        for (int v = 0; v < VECTORS; v++) right[v] = load(b + (ACCESS == SHIFTED ? offsets[k] : 0) + v * WIDTH);
        DG_UNROLL
        for (int i = 0; i < ROWS; i++) {
            DG_UNROLL
            for (int v = 0; v < VECTORS; v++) {
                Vector<T> left = ACCESS == LANEWISE ? load(a[i] + offset + v * WIDTH) : broadcast(a[i][offset]);
                if constexpr (ACCESS == PAIRED) sums[i][v] = add_pair_products(left, right[v], sums[i][v]);
                else sums[i][v] = multiply_add(left, right[v], sums[i][v]);
            }
        }
    }

    const int64_t columns = tile->columns - column, c_step = tile->c_step;
    const int64_t initial_step = at.start ? c_step : tile->initial_step;
    const T* initial = at.start        ? c
                       : tile->initial ? (const T*)tile->initial + at.row * initial_step + column
                                       : nullptr;
    if (columns >= VECTORS * WIDTH) {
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
#if defined(__AVX512F__)
    // Only the last vector is ragged.
    const __mmask16 mask = (1 << (columns - (VECTORS - 1) * WIDTH) * sizeof(T) / 4) - 1;
    DG_UNROLL
    for (int i = 0; i < ROWS; i++) {
        DG_UNROLL
        for (int v = 0; v < VECTORS; v++) {
            const __mmask16 lanes = v + 1 < VECTORS ? 0xffff : mask;
            if (initial) sums[i][v] += (Vector<T>)_mm512_maskz_loadu_ps(lanes, initial + i * initial_step + v * WIDTH);
            _mm512_mask_storeu_ps(c + i * c_step + v * WIDTH, lanes, (__m512)sums[i][v]);
        }
    }
#else
    T ragged[ROWS][VECTORS * WIDTH];
    DG_UNROLL
    for (int i = 0; i < ROWS; i++) {
        DG_UNROLL
        for (int v = 0; v < VECTORS; v++) store(ragged[i] + v * WIDTH, sums[i][v]);
    }
    store_ragged<VECTOR_BYTES>(c, c_step, initial, initial_step, ragged[0], VECTORS * WIDTH, ROWS, 0, columns);
#endif
}

DG_OUTLINE void fetch_more(Ahead* ahead) {
    auto [run, runs, bytes, step, done, pace] = *ahead;
    for (; pace && runs; pace--) {
        __builtin_prefetch(run + done, 0, 2);
        if ((done += 64) >= bytes) run += step, runs--, done = 0;
    }
    ahead->run = run, ahead->runs = runs, ahead->done = done;
}

template <class T, Access ACCESS, int ROWS, int VECTORS>
__attribute__((noinline)) void multiply_panels(const Tile* tile, const Place& at) {
    constexpr int PANEL = TILE_VECTORS * VECTOR_BYTES / sizeof(T);
    const T* a[ROWS];
    DG_UNROLL
    for (int i = 0; i < ROWS; i++) {
        const int64_t row = at.row + i, by_steps = row * tile->a_row + at.start * tile->a_depth;
        a[i] = (const T*)tile->a + (has_steps(ACCESS) ? by_steps : tile->row_offsets[row]);
    }
    const T* b = (const T*)tile->b + at.start * tile->b_step + at.column / PANEL * tile->b_panel;
    for (int64_t column = at.column; column < at.column + at.columns; column += PANEL, b += tile->b_panel) {
        for (int i = 0; tile->ahead && i < 2; i++)
            if (tile->ahead[i].runs) fetch_more(tile->ahead + i);
        multiply_tile<T, ACCESS, ROWS, VECTORS>(tile, at, a, b, column);
    }
}

// Picks the smallest tile that covers the rows and columns.
template <class T, Access ACCESS, int ROWS = TILE_ROWS, int VECTORS = TILE_VECTORS>
DG_INLINE void multiply_any_tile(const Tile* tile, const Place& at) {
    if constexpr (VECTORS > 1 && ROWS == (VECTORS == TILE_VECTORS ? TILE_ROWS : NARROW_ROWS))
        if (at.columns * sizeof(T) <= (VECTORS - 1) * VECTOR_BYTES)
            return multiply_any_tile<T, ACCESS, NARROW_ROWS, VECTORS - 1>(tile, at);
    if constexpr (ROWS > 1)
        if (at.rows < ROWS) return multiply_any_tile<T, ACCESS, ROWS - 1, VECTORS>(tile, at);
    multiply_panels<T, ACCESS, ROWS, VECTORS>(tile, at);
}

// The height of the first of two to four tiles.
DG_INLINE int64_t even_share(uint64_t rows, uint64_t height) {
    return rows <= 2 * height ? (rows + 1) / 2 : rows <= 3 * height ? (rows + 2) / 3 : (rows + 3) / 4;
}

template <class T, Access ACCESS>
void multiply_rows(const Tile* tile) {
    constexpr int WIDTH = VECTOR_BYTES / sizeof(T), PANEL = TILE_VECTORS * WIDTH;
    const int64_t wide = math::at_most(tile->columns, (tile->columns + WIDTH - 1) / PANEL * PANEL);
    const int64_t height = wide ? TILE_ROWS : NARROW_ROWS;
    Place at;
    for (at.row = 0; at.row < tile->rows; at.row += at.rows) {
        // The last tiles share their rows evenly, since a low tile waits for its own sums.
        const int64_t left = tile->rows - at.row;
        at.rows = left <= height ? left : left < 4 * height ? even_share(left, height) : height;
        for (at.start = 0; at.start == 0 || at.start < tile->depth; at.start += DG_CHAIN) {
            at.depth = math::at_most<int64_t>(tile->depth - at.start, DG_CHAIN);
            for (at.column = 0; at.column < tile->columns; at.column += at.columns) {
                at.columns = at.column < wide ? wide : tile->columns - wide;
                multiply_any_tile<T, ACCESS>(tile, at);
            }
        }
    }
}

template <class T>
void multiply_tiles(const Tile* tile) {
    if (!tile->depth_offsets) return multiply_rows<T, STRIDED>(tile);
    if constexpr (std::is_floating_point_v<T>)
        tile->row_offsets ? multiply_rows<T, INDEXED>(tile) : multiply_rows<T, SHIFTED>(tile);
}

// Goes on with the chains of one row of c, over DEPTH rows of b.
template <class T, int DEPTH, class Stored>
DG_INLINE void sweep_rows(T* sums, const T* a, int64_t a_depth, const Stored* b, int64_t b_step, int64_t n) {
    T left[DEPTH];
    for (int k = 0; k < DEPTH; k++) left[k] = a[k * a_depth];
    int64_t done = 0;
    if constexpr (!std::is_same_v<T, Stored>) {
        for (constexpr int WIDTH = 32 / sizeof(T); done + WIDTH <= n; done += WIDTH) {
            // Rows of a narrow type end before the processor has begun to follow them.
            for (int k = 0; k < DEPTH && done * sizeof(Stored) % 64 == 0; k++)
                __builtin_prefetch(b + (DEPTH + k) * b_step + done);
            Vector<T, 32> sum = load<32>(sums + done);
            DG_UNROLL
            for (int k = 0; k < DEPTH; k++)
                sum = multiply_add(left[k] - Vector<T, 32>{}, load_as<T>(b + k * b_step + done), sum);
            store(sums + done, sum);
        }
    }
    DG_INDEPENDENT
    for (int64_t j = done; j < n; j++) {
        T sum = sums[j];
        DG_UNROLL
        for (int k = 0; k < DEPTH; k++) sum = multiply_add(left[k], T(number(b[k * b_step + j])), sum);
        sums[j] = sum;
    }
}

// The tile's sums for a few rows against a large row-major b, which is read once and in the order of its memory.
template <class T, class Stored = T>
void multiply_sweep(const Tile* tile) {
    constexpr int64_t SUMS = 4096;
    alignas(64) T sums[SUMS];
    const int64_t strip = SUMS / tile->rows / 16 * 16;
    for (int64_t column = 0; column < tile->columns; column += strip) {
        const int64_t n = math::at_most(strip, tile->columns - column);
        for (int64_t start = 0; start < tile->depth; start += DG_CHAIN) {
            const int64_t end = math::at_most(start + DG_CHAIN, tile->depth);
            for (int64_t i = 0; i < tile->rows; i++) __builtin_memset(sums + i * strip, 0, n * sizeof(T));
            for (int64_t k = start; k < end; k += k + 8 <= end ? 8 : 1) {
                const Stored* b = (const Stored*)tile->b + k * tile->b_step + column;
                for (int64_t i = 0; i < tile->rows; i++) {
                    const T* a = (const T*)tile->a + i * tile->a_row + k * tile->a_depth;
                    // While the later rows work in the cache, the next rows of b are on their way.
                    for (int64_t ahead = 8 + i; tile->rows > 1 && ahead < 16; ahead += tile->rows)
                        for (int64_t j = 0; j < n; j += 64 / sizeof(Stored))
                            __builtin_prefetch(b + ahead * tile->b_step + j, 0, 2);
                    if (k + 8 <= end) sweep_rows<T, 8>(sums + i * strip, a, tile->a_depth, b, tile->b_step, n);
                    else sweep_rows<T, 1>(sums + i * strip, a, tile->a_depth, b, tile->b_step, n);
                }
            }
            for (int64_t i = 0; i < tile->rows; i++) {
                T* c = (T*)tile->c + i * tile->c_step + column;
                const T* initial = start           ? c
                                   : tile->initial ? (const T*)tile->initial + i * tile->initial_step + column
                                                   : nullptr;
                DG_INDEPENDENT
                for (int64_t j = 0; j < n; j++) c[j] = initial ? sums[i * strip + j] + initial[j] : sums[i * strip + j];
            }
        }
    }
}

// Dot products run over 32 bytes of lanes on every instruction set, then over the leftover elements in order.
template <class T, int COLUMNS, class Stored>
DG_INLINE void dot_columns(T* c, const T* initial, const T* a, const Stored* b, int64_t b_step, int64_t depth) {
    constexpr int WIDTH = 32 / sizeof(T);
    Vector<T, 32> sums[COLUMNS] = {};
    int64_t k = 0;
    for (; k + WIDTH <= depth; k += WIDTH) {
        // Columns of a narrow type end before the processor has begun to follow them.
        if (sizeof(Stored) < sizeof(T) && k * sizeof(Stored) % 64 == 0)
            for (int j = 0; j < COLUMNS; j++) __builtin_prefetch(b + (COLUMNS + j) * b_step + k);
        DG_UNROLL
        for (int j = 0; j < COLUMNS; j++)
            sums[j] = multiply_add(load<32>(a + k), load_as<T>(b + j * b_step + k), sums[j]);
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
        for (int j = 0; j < COLUMNS; j++) rows[0][j] = multiply_add(a[k], T(number(b[j * b_step + k])), rows[0][j]);
    }
    store(c, initial ? rows[0] + load<sizeof(Row)>(initial) : rows[0]);
}

// For a few rows against a b whose k is contiguous, where packing would cost more than the product.
// Here b_step leads from one column of b to the next.
template <class T, class Stored = T>
void multiply_dots(const Tile* tile) {
    constexpr int WIDTH = 32 / sizeof(T);
    for (int64_t j = 0; j < tile->columns;) {
        bool whole = j + WIDTH <= tile->columns;
        for (int64_t i = 0; i < tile->rows; i++) {
            T* c = (T*)tile->c + i * tile->c_step + j;
            const T* initial = tile->initial ? (const T*)tile->initial + i * tile->initial_step + j : nullptr;
            const T* a = (const T*)tile->a + i * tile->a_row;
            const Stored* b = (const Stored*)tile->b + j * tile->b_step;
            if (whole) dot_columns<T, WIDTH>(c, initial, a, b, tile->b_step, tile->depth);
            else dot_columns<T, 1>(c, initial, a, b, tile->b_step, tile->depth);
        }
        j += whole ? WIDTH : 1;
    }
}

}  // namespace
