// The loops of this folder, as the Cython drivers see them: one table for each dtype. Steps count elements.
#pragma once
#include <stdint.h>

#include "dtype_table.h"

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

    // `steps` has those from one vector to the next and from one element to the next, of out, a and b.
    void (*cross)(char* out, const char* a, const char* b, const int64_t steps[6], int64_t count);
};

typedef void (*InstallMatrixLoops)(MatrixLoops tables[DG_DTYPES]);
