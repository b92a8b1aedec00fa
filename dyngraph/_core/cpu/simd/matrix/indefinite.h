// The LDL factorization with Bunch and Kaufman's pivots, in LAPACK's format. Two negative pivots mark a 2 x 2 block.
#pragma once
#include "elimination.h"

namespace {

// A block [a, above; below, c], scaled so that its determinant cannot overflow.
template <class T>
struct Block {
    T a, below, above, c, divisor;

    DG_INLINE Block(T first, T across, T second, bool hermitian) {
        const Real<T> scale = across == T(0) ? 1 : rough_size(across);
        const auto scaled = [&](Real<T> part) { return part / scale; };
        a = on_parts(first, scaled), below = on_parts(across, scaled), c = on_parts(second, scaled);
        above = hermitian ? conjugate(below) : below;
        divisor = (a * c - below * above) * T(scale);
    }
};

// A row of x is a column of the lower triangle. Gives the first pivot that is zero or NaN, counted from 1, or 0.
template <class T>
int32_t ldl(char* data, int64_t step, int64_t n, int32_t* pivots, bool hermitian) {
    // This threshold, (1 + sqrt(17)) / 8, gives the least bound on the growth of the elements.
    constexpr Real<T> ALPHA = 0.6403882032022076;
    const auto at = [&](int64_t i, int64_t j) -> T& { return ((T*)data)[j * step + i]; };
    const auto diagonal = [&](int64_t i) -> T& { return at(i, i) = hermitian ? T(real_part(at(i, i))) : at(i, i); };
    const auto mirror = [&](T x) { return hermitian ? conjugate(x) : x; };
    int32_t info = 0;
    for (int64_t k = 0, last; k < n; k = last + 1) {
        int64_t chosen = last = k;
        const int64_t row = k + 1 < n ? k + 1 + find_pivot(&at(k + 1, k), n - k - 1) : k;
        if (const Real<T> corner = rough_size(diagonal(k)), below = rough_size(at(row, k)); corner < ALPHA * below) {
            Real<T> beside = 0;
            for (int64_t j = k; j < n; j++)
                if (j != row) beside = math::at_least(rough_size(j < row ? at(row, j) : at(j, row)), beside);
            if (corner < ALPHA * below * (below / beside))
                chosen = row, last = k + (rough_size(diagonal(row)) < ALPHA * beside);
        }
        pivots[k] = pivots[last] = last > k ? -(chosen + 1) : chosen + 1;
        if (chosen != last) {
            for (int64_t i = chosen + 1; i < n; i++) exchange(at(i, last), at(i, chosen));
            for (int64_t j = last + 1; j < chosen; j++) {
                const T kept = at(j, last);
                at(j, last) = mirror(at(chosen, j)), at(chosen, j) = mirror(kept);
            }
            at(chosen, last) = mirror(at(chosen, last));
            exchange(at(last, last), at(chosen, chosen));
            if (last > k) exchange(at(last, k), at(chosen, k));
        }
        const T pivot = diagonal(k);
        if (!info && (pivot != pivot || (last == k && pivot == T(0)))) info = k + 1;
        if (!info && diagonal(last) != at(last, last)) info = last + 1;
        const Block<T> block(pivot, at(last, k), diagonal(last), hermitian);
        for (int64_t j = last + 1; j < n; j++) {
            const T x = at(j, k), y = at(j, last);
            T first = pivot == T(0) ? x : x / pivot;
            if (last > k) {
                const T second = (y * block.a - x * block.above) / block.divisor;
                first = (x * block.c - y * block.below) / block.divisor;
                subtract_multiple(&at(j, j), mirror(second), &at(j, last), n - j);
                at(j, last) = second;
            }
            subtract_multiple(&at(j, j), mirror(first), &at(j, k), n - j);
            at(j, k) = first;
        }
    }
    return info;
}

// In place, on n dense rows. Gives the first singular block, counted from 1, or 0.
template <class T>
int32_t solve_ldl(char* data, int64_t n, int64_t length, const char* factors, int64_t row_step, int64_t column_step,
                  const int32_t* pivots, bool hermitian) {
    const auto at = [&](int64_t i, int64_t j) { return ((const T*)factors)[i * row_step + j * column_step]; };
    const auto row = [&](int64_t i) { return (T*)data + i * length; };
    const auto permute = [&](int64_t i) {
        T *own = row(i), *other = row(__builtin_abs(pivots[i]) - 1);
        for (int64_t j = 0; j < length; j++) exchange(own[j], other[j]);
    };
    for (int64_t k = 0, last; k < n; k = last + 1) {
        permute(last = k + (pivots[k] < 0));
        for (int64_t j = k; j <= last; j++)
            for (int64_t i = last + 1; i < n; i++) subtract_multiple(row(i), at(i, j), row(j), length);
        const Block<T> block(at(k, k), at(last, k), at(last, last), hermitian);
        if ((last > k ? block.divisor : at(k, k)) == T(0)) return k + 1;
        if (last == k) divide(row(k), at(k, k), length);
        for (int64_t j = 0; j < length && last > k; j++) {
            const T x = row(k)[j], y = row(last)[j];
            row(k)[j] = (block.c * x - block.above * y) / block.divisor;
            row(last)[j] = (block.a * y - block.below * x) / block.divisor;
        }
    }
    for (int64_t last = n - 1, k; last >= 0; last = k - 1) {
        k = last - (pivots[last] < 0);
        for (int64_t j = k; j <= last; j++)
            for (int64_t i = last + 1; i < n; i++)
                subtract_multiple(row(j), hermitian ? conjugate(at(i, j)) : at(i, j), row(i), length);
        permute(last);
    }
    return 0;
}

}  // namespace
