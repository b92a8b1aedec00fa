// An extension module that holds this folder's loops for one instruction set.
#pragma once
#include "../extension.h"
#include "elimination.h"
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
    loops->qr = qr<T>;
    loops->form_q = form_q<T>;
    loops->spell_out = spell_out<T>;
    loops->cross = cross<T>;
}

void install(MatrixLoops* tables) {
    install_inexact<float>(tables + DG_FLOAT32);
    install_inexact<double>(tables + DG_FLOAT64);
    install_inexact<Complex<float>>(tables + DG_COMPLEX64);
    install_inexact<Complex<double>>(tables + DG_COMPLEX128);
    tables[DG_INT64].cross = cross<i64>;
}

}  // namespace
