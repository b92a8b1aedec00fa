// An extension module that holds this folder's loops for one instruction set.
#pragma once
#include "../extension.h"
#include "elimination.h"
#include "indefinite.h"
#include "lanes.h"
#include "pairs.h"
#include "reflections.h"
#include "small_products.h"
#include "table.h"

namespace {

template <class T>
void install_inexact(MatrixLoops* loops) {
    loops->negate = negate<T>;
    loops->first_failure = first_failure<T>;
    loops->exchange_rows = exchange_rows<T>;
    loops->determinant = determinant<T>;
    loops->substitute = substitute<T>;
    loops->cholesky = cholesky<T>;
    loops->lu = lu<T>;
    loops->ldl = ldl<T>;
    loops->solve_ldl = solve_ldl<T>;
    loops->qr = qr<T>;
    loops->form_q = form_q<T>;
    loops->spell_out = spell_out<T>;
    loops->cross = cross<T>;
    if constexpr (!IS_COMPLEX<T>) {
        loops->cholesky_in_lanes = cholesky_in_lanes<T>;
        loops->lu_in_lanes = lu_in_lanes<T>;
        loops->substitute_in_lanes = substitute_in_lanes<T>;
        loops->solve_in_lanes = solve_in_lanes<T>;
        loops->tiny_products = tiny_products<T>;
    }
}

void install(MatrixLoops* tables) {
    install_inexact<float>(tables + DG_FLOAT32);
    install_inexact<double>(tables + DG_FLOAT64);
    install_inexact<Complex<float>>(tables + DG_COMPLEX64);
    install_inexact<Complex<double>>(tables + DG_COMPLEX128);
    tables[DG_INT64].cross = cross<i64>;
    tables[DG_FLOAT16].dots = multiply_dots<float, Half>;
    tables[DG_BFLOAT16].dots = multiply_dots<float, BFloat>;
    tables[DG_FLOAT16].sweep = multiply_sweep<float, Half>;
    tables[DG_BFLOAT16].sweep = multiply_sweep<float, BFloat>;
    tables[DG_UINT8].dots = multiply_dots<i64, unsigned char>;
    tables[DG_INT8].dots = multiply_dots<i64, signed char>;
    tables[DG_INT16].dots = multiply_dots<i64, short>;
    tables[DG_INT32].dots = multiply_dots<i64, i32>;
#if defined(__AVX512F__)
    // On Intel's processors the instruction is no quicker than two multiply-adds.
    if (__builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd")) {
        tables[DG_BFLOAT16].pair_along = pair_along;
        tables[DG_BFLOAT16].pair_across = pair_across;
        tables[DG_BFLOAT16].pair_tile = multiply_rows<float, PAIRED>;
    }
#endif
}

}  // namespace
