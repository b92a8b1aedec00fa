// Small real matrices, one in each lane of a vector. The steps are those of elimination.h, and so are the bits.
#pragma once
#include "elements.h"
#include "table.h"

namespace {

template <class T>
struct Square {
    static constexpr int LANES = VECTOR_BYTES / sizeof(T);
    using Numbers = Vector<T>;
    using Integers = decltype(Numbers{} < Numbers{});

    Numbers at[DG_LEAF][DG_LEAF];

    __attribute__((noinline)) void load(const LaneMatrices& from, int64_t rows, int64_t columns) {
        for (int64_t i = 0; i < rows; i++)
            for (int64_t j = 0; j < columns; j++) {
                const int64_t offset = i * from.row_step + j * from.column_step;
                Numbers gathered;
                DG_UNROLL
                for (int lane = 0; lane < LANES; lane++) gathered[lane] = ((const T*)from.data[lane])[offset];
                at[i][j] = gathered;
            }
    }

    // To dense matrices. It is inlined since GCC leaves out `vzeroupper` after such a call, and the caller's SSE
    // instructions then wait about as long as a whole problem takes.
    DG_INLINE void store(const LaneMatrices& to, int64_t rows, int64_t columns) const {
        T* matrices[LANES];
        DG_UNROLL
        for (int lane = 0; lane < LANES; lane++) matrices[lane] = (T*)to.data[lane];
        for (int64_t i = 0; i < rows; i++)
            for (int64_t j = 0; j < columns; j++) {
                __asm__("");  // too few elements for vectors along a row
                const T* lanes = (const T*)&at[i][j];
                DG_UNROLL
                for (int lane = 0; lane < LANES; lane++) matrices[lane][i * columns + j] = lanes[lane];
            }
    }

    // Exchanges row k with the one that each lane has `chosen`.
    DG_INLINE void exchange(int k, Integers chosen, int first, int rows, int columns) {
        for (int i = first; i < rows; i++)
            for (int j = 0; j < columns; j++) {
                const Numbers own = at[k][j], other = at[i][j];
                at[k][j] = chosen == i ? other : own, at[i][j] = chosen == i ? own : other;
            }
    }

    DG_INLINE Integers report(Lanes* job, bool positive) const {
        Integers step = {};
        for (int k = job->rows - 1; k >= 0; k--)
            step = (positive ? !(at[k][k] > 0) : at[k][k] == 0) ? k + 1 + Integers{} : step;
        for (int lane = 0; lane < LANES; lane++) job->info[lane] = step[lane];
        return step;
    }

    // x = a^-1 x, for one triangle.
    __attribute__((noinline)) void substitute(const Square& a, int n, int columns, bool upper, bool unit) {
        const int first = upper ? n - 1 : 0, step = upper ? -1 : 1;
        for (int done = 0, i = first; done < n; done++, i += step)
            for (int j = 0; j < columns; j++) {
                Numbers rest = at[i][j];
                for (int k = first; k != i; k += step) rest = rest - a.at[i][k] * at[k][j];
                at[i][j] = unit ? rest : rest / a.at[i][i];
            }
    }
};

template <class T>
void cholesky_in_lanes(Lanes* job) {
    Square<T> x;
    const int n = job->rows;
    x.load(job->a, n, n);
    for (int k = 0; k < n; k++) {
        for (int lane = 0; lane < x.LANES; lane++) ((T*)&x.at[k][k])[lane] = math::sqrt(((T*)&x.at[k][k])[lane]);
        for (int i = k + 1; i < n; i++) {
            x.at[i][k] /= x.at[k][k], x.at[k][i] = Vector<T>{};
            for (int j = k + 1; j <= i; j++) x.at[i][j] = x.at[i][j] - x.at[j][k] * x.at[i][k];
        }
    }
    x.store(job->out, n, n);
    x.report(job, true);
}

template <class T>
void lu_in_lanes(Lanes* job) {
    using Integers = typename Square<T>::Integers;
    const Integers magnitude = ~(Integers)broadcast(T(-0.0));
    Square<T> x;
    const int n = job->rows;
    x.load(job->a, n, n);
    for (int k = 0; k < n; k++) {
        Integers chosen = k + Integers{}, best = (Integers)x.at[k][k] & magnitude;
        for (int i = k + 1; i < n && job->pivot; i++) {
            const Integers size = (Integers)x.at[i][k] & magnitude;
            chosen = size > best ? i + Integers{} : chosen, best = size > best ? size : best;
        }
        for (int lane = 0; lane < x.LANES; lane++) job->pivots[lane][k] = chosen[lane] + 1;
        x.exchange(k, chosen, k + 1, n, n);
        const Vector<T> divisor = x.at[k][k] != 0 ? x.at[k][k] : broadcast(T(1));
        for (int i = k + 1; i < n; i++) {
            x.at[i][k] /= divisor;
            for (int j = k + 1; j < n; j++) x.at[i][j] = x.at[i][j] - x.at[k][j] * x.at[i][k];
        }
    }
    x.store(job->out, n, n);
    x.report(job, false);
}

template <class T>
void substitute_in_lanes(Lanes* job) {
    Square<T> a, x;
    a.load(job->a, job->rows, job->rows);
    x.load(job->b, job->rows, job->columns);
    x.substitute(a, job->rows, job->columns, job->upper, job->unit);
    x.store(job->out, job->rows, job->columns);
    if (job->unit) __builtin_memset(job->info, 0, sizeof job->info);
    else a.report(job, false);
}

// If the job is `transposed`, the steps of `a` have been exchanged already.
template <class T>
void solve_in_lanes(Lanes* job) {
    Square<T> a, x;
    const int n = job->rows, columns = job->columns;
    const auto exchange = [&](int k) {
        typename Square<T>::Integers chosen;
        for (int lane = 0; lane < x.LANES; lane++) chosen[lane] = job->pivots[lane][k] - 1;
        x.exchange(k, chosen, 0, n, columns);
    };
    a.load(job->a, n, n);
    if (job->has_b) x.load(job->b, n, columns);
    for (int i = 0; i < n && !job->has_b; i++)
        for (int j = 0; j < n; j++) x.at[i][j] = broadcast(T(i == j));
    for (int k = 0; k < n && !job->transposed; k++) exchange(k);
    x.substitute(a, n, columns, false, !job->transposed);
    x.substitute(a, n, columns, true, job->transposed);
    for (int k = n - 1; k >= 0 && job->transposed; k--) exchange(k);
    const auto failed = a.report(job, false);
    for (int i = 0; i < n; i++)
        for (int j = 0; j < columns; j++) x.at[i][j] = failed ? Vector<T>{} : x.at[i][j];
    x.store(job->out, n, columns);
}

}  // namespace
