// Loops in this folder gain little from an instruction set, and are compiled once, into the module that runs them.
// Most are a `Task` (threads.pxd).
#pragma once
#include <cstdint>

#include "../../scalar/folds.h"
#include "dtype_table.h"

namespace {

// These call `visit` with a zero of the type that a dtype computes in.
template <class Visit>
DG_INLINE void with_float(int dtype, Visit visit) {
    dtype == DG_FLOAT32 ? visit(float()) : visit(double());
}

template <class Visit>
DG_INLINE void with_number(int dtype, Visit visit) {
    dtype == DG_INT64 ? visit(i64()) : with_float(dtype, visit);
}

}  // namespace
