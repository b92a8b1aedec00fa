// The loops of the pointwise table and of the optimizers. They take longest to compile, so they are a module apart.
#pragma once
#include "extension.h"

#include "../../scalar/casts.h"
#include "../../scalar/special.h"
#include "routines.h"
// Generated from tables/formulas/ and tables/updates.py.
#include "table_loops.h"

namespace {

template <class T>
void install_floats(Loops* loops) {
    loops->map = FLOAT_MAPS<T>;
    loops->map_by_value = MAPS_BY_VALUE<T>;
    loops->update = UPDATES<T>;
}

template <class R>
void install_complex(Loops* loops) {
    loops->map = COMPLEX_MAPS<Complex<R>>;
    loops->map_by_value = COMPLEX_MAPS_BY_VALUE<Complex<R>>;
}

void install(Loops* tables) {
    install_floats<float>(tables + DG_FLOAT32);
    install_floats<double>(tables + DG_FLOAT64);
    install_complex<float>(tables + DG_COMPLEX64);
    install_complex<double>(tables + DG_COMPLEX128);
    tables[DG_INT64].map = INTEGER_MAPS<i64>;
    tables[DG_INT32].map = SMALL_INTEGER_MAPS<i32>;
    tables[DG_INT16].map = SMALL_INTEGER_MAPS<short>;
    tables[DG_INT8].map = SMALL_INTEGER_MAPS<signed char>;
    tables[DG_UINT8].map = SMALL_INTEGER_MAPS<unsigned char>;
    tables[DG_BOOL].map = BOOL_MAPS<unsigned char>;
}

PyObject* create_maps(const char* name) {
    PyObject* module = create_module(name, install);
    if (module && PyModule_AddIntConstant(module, "fingerprint", FINGERPRINT) < 0) Py_CLEAR(module);
    return module;
}

}  // namespace
