// Substitution, and the Cholesky and LU factorizations, without blocks. A row here is a column of the user's factor.
#pragma once
#include "../../../scalar/functions.h"
#include "elements.h"
#include "table.h"

namespace {

template <class T>
int32_t first_failure(const char* diagonal, int64_t step, int64_t n, bool positive) {
    for (int64_t i = 0; i < n; i++) {
        const T element = ((const T*)diagonal)[i * step];
        if (positive ? !(real_part(element) > 0) : element == T(0)) return i + 1;
    }
    return 0;
}

template <class T>
DG_INLINE void exchange(T& a, T& b) {
    const T kept = a;
    a = b, b = kept;
}

template <class T>
void exchange_rows(char* data, int64_t row_step, int64_t column_step, int64_t columns, const int32_t* pivots,
                   int64_t begin, int64_t end, bool undo) {
    const int64_t run = column_step == 1 ? columns : 1;
    for (int64_t column = 0; column < columns; column += run) {
        T* x = (T*)data + column * column_step;
        for (int64_t done = begin; done < end; done++) {
            const int64_t i = undo ? begin + end - 1 - done : done;
            T *own = x + i * row_step, *other = x + (pivots[i] - 1) * row_step;
            if (run == 1) {
                __builtin_prefetch(other + 2 * column_step, 1);
                exchange(*own, *other);
            } else {
                DG_INDEPENDENT
                for (int64_t j = 0; j < run; j++) exchange(own[j], other[j]);
            }
        }
    }
}

// COUNT elements of each row, which are numbers or vectors of them.
template <class Element, int COUNT, class T>
DG_INLINE void substitute_columns(T* x, int64_t step, int64_t rows, const T* a, int64_t a_row, int64_t a_column,
                                  bool unit, bool negated) {
    for (int64_t i = 0; i < rows; i++, a += a_row) {
        Element rest[COUNT], known;
        __builtin_memcpy(rest, x + i * step, sizeof rest);
        DG_UNROLL
        for (int j = 0; j < COUNT; j++) rest[j] = negated ? Element{} - rest[j] : rest[j];
        for (int64_t k = 0; k < i; k++) {
            DG_UNROLL
            for (int j = 0; j < COUNT; j++) {
                __builtin_memcpy(&known, (const char*)(x + k * step) + j * sizeof known, sizeof known);
                rest[j] = rest[j] - a[k * a_column] * known;
            }
        }
        DG_UNROLL
        for (int j = 0; j < COUNT; j++) {
            known = unit ? rest[j] : rest[j] / a[i * a_column];
            __builtin_memcpy((char*)(x + i * step) + j * sizeof known, &known, sizeof known);
        }
    }
}

// x = a^-1 x, or a^-1 (-x) if `negated`, for a lower triangle.
template <class T>
void substitute(char* data, int64_t step, int64_t rows, int64_t length, const char* triangle, int64_t a_row,
                int64_t a_column, bool unit, bool negated) {
    T* x = (T*)data;
    const T* a = (const T*)triangle;
    if constexpr (IS_COMPLEX<T>) {
        for (int64_t i = 0; i < rows; i++, a += a_row) {
            for (int64_t j = 0; j < length && negated; j++) x[i * step + j] = T(0) - x[i * step + j];
            for (int64_t k = 0; k < i; k++) subtract_multiple(x + i * step, a[k * a_column], x + k * step, length);
            if (!unit) divide(x + i * step, a[i * a_column], length);
        }
    } else {
        constexpr int WIDTH = VECTOR_BYTES / sizeof(T);
        int64_t j = 0;
        for (; j + DG_SOLVED_VECTORS * WIDTH <= length; j += DG_SOLVED_VECTORS * WIDTH)
            substitute_columns<Vector<T>, DG_SOLVED_VECTORS>(x + j, step, rows, a, a_row, a_column, unit, negated);
        for (; j + WIDTH <= length; j += WIDTH)
            substitute_columns<Vector<T>, 1>(x + j, step, rows, a, a_row, a_column, unit, negated);
        for (; j + 2 <= length; j += 2)
            substitute_columns<Vector<T, 2 * sizeof(T)>, 1>(x + j, step, rows, a, a_row, a_column, unit, negated);
        if (j < length) substitute_columns<T, 1>(x + j, step, rows, a, a_row, a_column, unit, negated);
    }
}

// The first rows of the upper triangle U with U^H U = x. After a pivot that is not positive, they are not finite.
template <class T>
void cholesky(char* data, int64_t step, int64_t rows, int64_t length) {
    T* x = (T*)data;
    for (int64_t k = 0; k < rows; k++, x += step + 1, length--) {
        const Real<T> root = math::sqrt(real_part(x[0]));
        x[0] = root;
        Real<T>* beside = (Real<T>*)(x + 1);
        divide(beside, root, (length - 1) * (1 + IS_COMPLEX<T>));
        for (int64_t i = 1; i < rows - k; i++) subtract_multiple(x + i * step + i, conjugate(x[i]), x + i, length - i);
    }
}

// The first of the largest. A NaN beats all numbers, so that it is not taken for a zero.
template <class T>
DG_INLINE int64_t find_pivot(const T* x, int64_t n) {
    using Bits = std::conditional_t<sizeof(Real<T>) == 4, u32, u64>;
    Bits best = 0;
    for (int64_t j = 0; j < n; j++) best = math::at_least(bits_as<Bits>(rough_size(x[j])), best);
    int64_t found = 0;
    while (bits_as<Bits>(rough_size(x[found])) != best) found++;
    return found;
}

// The rows begin on the diagonal, `first` steps into the matrix. Only they are exchanged.
template <class T>
void lu(char* data, int64_t step, int64_t rows, int64_t length, int32_t* pivots, int64_t first, bool pivot) {
    T* x = (T*)data;
    for (int64_t k = 0; k < rows && k < length; k++) {
        T* own = x + k * step + k;
        const int64_t chosen = pivot ? k + find_pivot(own, length - k) : k;
        pivots[first + k] = first + chosen + 1;
        for (int64_t i = 0; i < rows; i++) exchange(x[i * step + k], x[i * step + chosen]);
        if (own[0] != T(0)) divide(own + 1, own[0], length - k - 1);
        for (int64_t i = 1; i < rows - k; i++)
            subtract_multiple(own + i * step + 1, own[i * step], own + 1, length - k - 1);
    }
}

// Moves a power of two from a huge or tiny number to `exponent`.
template <class Wide>
DG_INLINE Wide in_range(Wide x, int64_t& exponent) {
    const double size = rough_size(x);
    if ((size > 0x1p-200 && size < 0x1p200) || size == 0 || size != size) return x;
    const int power = __builtin_ilogb(math::at_most(size, 0x1p1023));
    exponent += power;
    return on_parts(x, [&](double part) { return __builtin_ldexp(part, -power); });
}

// From the diagonal of U. With a `logarithm`, `out` gets the sign. No product on the way overflows.
template <class T>
void determinant(char* out, char* logarithm, const char* diagonal, int64_t step, const int32_t* pivots, int64_t n) {
    using Wide = std::conditional_t<IS_COMPLEX<T>, Complex<double>, double>;
    Wide product = 1;
    int64_t exponent = 0;
    for (int64_t i = 0; i < n; i++) {
        const T element = ((const T*)diagonal)[i * step];
        Wide factor = real_part(element);
        if constexpr (IS_COMPLEX<T>) factor.imag = element.imag;
        product = in_range(product * in_range(pivots[i] == i + 1 ? factor : -factor, exponent), exponent);
    }
    if (logarithm) {
        double size = rough_size(product);
        if constexpr (IS_COMPLEX<T>) size = math::sqrt(product.real * product.real + product.imag * product.imag);
        *(Real<T>*)logarithm = math::log(size) + exponent * 0x1.62e42fefa39efp-1;
        if (!IS_COMPLEX<T> && size > 0) product = math::copysign(1.0, real_part(product));
        else if (size != 0) product = on_parts(product, [&](double part) { return part / size; });
    } else if (exponent) {
        const int power = math::at_least<int64_t>(math::at_most<int64_t>(exponent, 4096), -4096);
        product = on_parts(product, [&](double part) { return __builtin_ldexp(part, power); });
    }
    // Adding zero drops the sign of a zero.
    product = product + Wide(0);
    if constexpr (IS_COMPLEX<T>) *(T*)out = T(product.real, product.imag);
    else *(T*)out = product;
}

}  // namespace
