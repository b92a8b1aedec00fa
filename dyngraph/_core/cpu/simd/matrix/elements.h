// What lets one algorithm serve real and complex matrices.
#pragma once
#include <type_traits>

#include "../../../scalar/complex.h"
#include "../vector.h"

namespace {

template <class T>
DG_INLINE T real_part(T x) { return x; }
template <class R>
DG_INLINE R real_part(Complex<R> z) { return z.real; }
template <class T>
using Real = decltype(real_part(T()));

template <class T>
DG_INLINE T conjugate(T x) { return x; }
template <class R>
DG_INLINE Complex<R> conjugate(Complex<R> z) { return {z.real, -z.imag}; }

// The size by which LAPACK picks a pivot.
template <class T>
DG_INLINE T rough_size(T x) { return math::fabs(x); }
template <class R>
DG_INLINE R rough_size(Complex<R> z) { return math::fabs(z.real) + math::fabs(z.imag); }

template <class T, class F>
DG_INLINE T on_parts(T x, F function) { return function(x); }
template <class R, class F>
DG_INLINE Complex<R> on_parts(Complex<R> z, F function) { return {function(z.real), function(z.imag)}; }

// Not fused, so that a row which is a multiple of another more often leaves a true zero.
template <class T>
DG_INLINE void subtract_multiple(T* x, T factor, const T* y, int64_t n) {
    DG_INDEPENDENT
    for (int64_t j = 0; j < n; j++) x[j] = x[j] - factor * y[j];
}

template <class T>
DG_INLINE void divide(T* x, T divisor, int64_t n) {
    for (int64_t j = 0; j < n; j++) x[j] = x[j] / divisor;
}

template <class T>
void negate(char* data, int64_t n, bool conjugated) {
    Real<T>* x = (Real<T>*)data;
    if (IS_COMPLEX<T> && conjugated)
        for (int64_t j = 0; j < n; j++) x[2 * j] = -x[2 * j];
    else
        for (int64_t j = 0; j < n * (1 + IS_COMPLEX<T>); j++) x[j] = -x[j];
}

}  // namespace
