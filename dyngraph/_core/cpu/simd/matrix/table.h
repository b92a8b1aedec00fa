// The loops of this folder, as the Cython drivers see them: one table for each dtype. Steps count elements.
#pragma once
#include <stdint.h>

#include "../table.h"

// The most rows that a loop without blocks takes: a multiple of most tiles' height.
enum { DG_LEAF = 12, DG_MAX_LANES = 16 };
// Substitution takes so many vectors of columns together, since each row waits for the division in the one before.
enum { DG_SOLVED_VECTORS = 4 };

struct LaneMatrices {
    char* data[DG_MAX_LANES];
    int64_t row_step, column_step;
};

// A small problem for each lane of a vector. `out` is `rows` by `columns`, and `a` is square. Lanes may repeat.
struct Lanes {
    LaneMatrices out, a, b;
    int32_t* pivots[DG_MAX_LANES];
    int32_t info[DG_MAX_LANES];
    int64_t rows, columns;
    bool upper, unit, transposed, pivot, has_b;
};

typedef void (*LaneLoop)(Lanes*);
// Gives the lowest biased exponent. Rows of `out` are written in whole runs of 32 elements of the source.
typedef int (*PairLoop)(char* out, int64_t out_step, const char* source, int64_t step, int64_t rows, int64_t length);

struct MatrixLoops {
    void (*negate)(char* x, int64_t n, bool conjugate);
    // The first zero on a diagonal, or the first element that is not `positive`, counted from 1. Else 0.
    int32_t (*first_failure)(const char* diagonal, int64_t step, int64_t n, bool positive);
    void (*exchange_rows)(char* x, int64_t row_step, int64_t column_step, int64_t columns, const int32_t* pivots,
                          int64_t begin, int64_t end, bool undo);
    void (*determinant)(char* out, char* logarithm, const char* diagonal, int64_t step, const int32_t* pivots,
                        int64_t n);

    // The unblocked algorithms. Each works in place on `rows` contiguous rows of `length` elements, `step` apart.
    void (*substitute)(char* x, int64_t step, int64_t rows, int64_t length, const char* a, int64_t a_row,
                       int64_t a_column, bool unit, bool negated);
    void (*cholesky)(char* x, int64_t step, int64_t rows, int64_t length);
    void (*lu)(char* x, int64_t step, int64_t rows, int64_t length, int32_t* pivots, int64_t first, bool pivot);
    void (*qr)(char* x, int64_t step, int64_t rows, int64_t length, char* tau);
    void (*form_q)(char* x, int64_t step, int64_t rows, int64_t length, const char* vectors, int64_t count,
                   const char* tau, int64_t tau_step);
    void (*spell_out)(char* x, int64_t step, int64_t rows, int64_t length, char* weighted, const char* tau,
                      int64_t tau_step, bool adjoint);

    int32_t (*ldl)(char* x, int64_t step, int64_t n, int32_t* pivots, bool hermitian);
    int32_t (*solve_ldl)(char* x, int64_t n, int64_t length, const char* factors, int64_t row_step, int64_t column_step,
                         const int32_t* pivots, bool hermitian);

    // Null for complex dtypes.
    LaneLoop cholesky_in_lanes, lu_in_lanes, substitute_in_lanes, solve_in_lanes;

    // For dtypes that compute in a wider one, which the tile has in all but its b. Only halves have a sweep.
    void (*dots)(const Tile*);
    void (*sweep)(const Tile*);
    // For bfloat16, on a CPU where that is quicker.
    PairLoop pair_along, pair_across;
    void (*pair_tile)(const Tile*);

    // A run of products of at most 4 columns, with dense results. Here b_panel leads to the next column of b.
    void (*tiny_products)(const Tile*, int64_t a_batch, int64_t b_batch, int64_t count);
    // `steps` has those from one vector to the next and from one element to the next, of out, a and b.
    void (*cross)(char* out, const char* a, const char* b, const int64_t steps[6], int64_t count);
};

typedef void (*InstallMatrixLoops)(MatrixLoops tables[DG_DTYPES]);
