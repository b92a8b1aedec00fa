// The 1-, 2- and infinity-norms of the differences between all pairs of rows. A lane holds one row of a packed panel,
// and takes its terms in order, so no register width shows in a result.
#pragma once
#include <limits>

#include "../../scalar/folds.h"
#include "copy.h"
#include "table.h"
#include "vector.h"

namespace {

enum Norm { MANHATTAN, EUCLIDEAN, CHEBYSHEV };

// So many terms are added in their own type, and those sums in double.
constexpr int DISTANCE_CHAIN = 32;

template <class T, Norm NORM>
struct PairPanel {
    using V = Vector<T>;
    static constexpr int LANES = VECTOR_BYTES / sizeof(T), WIDTH = 2 * LANES;

    static DG_INLINE const T& at(const StridedMatrix& matrix, i64 row, i64 column) {
        return ((const T*)matrix.data)[row * matrix.row + column * matrix.column];
    }

    // Some columns of `count` rows from `first` on, transposed. Idle lanes repeat the first.
    static void pack(T* panel, const StridedMatrix matrix, i64 first, i64 count, i64 column, i64 columns) {
        const char* corner = (const char*)&at(matrix, first, column);
        copy_matrix<T>((char*)panel, WIDTH, 1, corner, matrix.column, matrix.row, columns, count);
        for (i64 j = 0; j < columns; j++)
            for (i64 lane = count; lane < WIDTH; lane++) panel[j * WIDTH + lane] = panel[j * WIDTH];
    }

    static DG_INLINE V magnitude(V x) {
        using Bits = decltype(x < x);
        return (V)((Bits)x & ~(Bits)broadcast(T(-0.0)));
    }

    static DG_INLINE V with_term(V total, V gap) {
        if constexpr (NORM == EUCLIDEAN) return multiply_add(gap, gap, total);
        else if constexpr (NORM == MANHATTAN) return total + magnitude(gap);
        else return ((magnitude(gap) > total) | (gap != gap)) ? magnitude(gap) : total;
    }

    // For a pair whose squares may have left the range.
    static double scaled_distance(const Pairs& job, i64 i, i64 j) {
        auto gap = [&](i64 f) { return double(at(job.a, i, f) - at(job.b, j, f)); };
        double peak = 0, total = 0;
        for (i64 f = 0; f < job.features; f++) peak = math::maximum(peak, math::fabs(gap(f)));
        if (!(peak > 0 && peak < math::INF)) return peak;
        for (i64 f = 0; f < job.features; f++) total += (gap(f) / peak) * (gap(f) / peak);
        return peak * math::sqrt(total);
    }

    // From the rows `begin` to `end` of a, to the panel of b's rows at `first`.
    static void measure(const Pairs job, i64 first, i64 begin, i64 end, T* panel) {
        constexpr int ROWS = 4;
        constexpr T FAINT = sizeof(T) == 4 ? 1e-28 : 1e-280;
        const i64 count = math::at_most<i64>(WIDTH, job.others - first);
        pack(panel, job.b, first, count, 0, job.features);
        for (i64 i = begin; i < end; i += ROWS) {
            const T* rows[ROWS];
            for (int r = 0; r < ROWS; r++) rows[r] = &at(job.a, math::at_most<i64>(i + r, end - 1), 0);
            double totals[ROWS * WIDTH];
            T parts[ROWS * WIDTH];
            for (i64 start = 0; start < job.features; start += DISTANCE_CHAIN) {
                V sums[2 * ROWS] = {};
                for (i64 f = start; f < math::at_most<i64>(start + DISTANCE_CHAIN, job.features); f++) {
                    DG_UNROLL
                    for (int v = 0; v < 2 * ROWS; v++) {
                        const V others = load(panel + f * WIDTH + v % 2 * LANES);
                        sums[v] = with_term(sums[v], rows[v / 2][f * job.a.column] - others);
                    }
                }
                DG_UNROLL
                for (int v = 0; v < 2 * ROWS; v++) store(parts + v * LANES, sums[v]);
                if (job.features <= DISTANCE_CHAIN) break;
                for (int k = 0; !start && k < ROWS * WIDTH; k++) totals[k] = 0;
                for (int k = 0; k < ROWS * WIDTH; k++) {
                    totals[k] = NORM == CHEBYSHEV ? math::maximum(totals[k], double(parts[k])) : totals[k] + parts[k];
                    parts[k] = T(totals[k]);
                }
            }
            T found[ROWS * WIDTH];
            int doubtful = 0;
            auto is_doubtful = [&](int k) {
                return NORM == EUCLIDEAN && !((parts[k] > FAINT) & (parts[k] < T(math::INF)));
            };
            for (int k = 0; k < ROWS * WIDTH; k++) {
                found[k] = NORM == EUCLIDEAN ? math::sqrt(parts[k]) : parts[k];
                doubtful |= is_doubtful(k);
            }
            for (int r = 0; r < math::at_most<i64>(ROWS, end - i); r++) {
                T* out = (T*)job.out + (i + r) * job.others + first;
                if (count == WIDTH) __builtin_memcpy(out, found + r * WIDTH, WIDTH * sizeof(T));
                else __builtin_memcpy(out, found + r * WIDTH, count * sizeof(T));
                for (int j = 0; doubtful && j < count; j++)
                    if (is_doubtful(r * WIDTH + j)) out[j] = T(scaled_distance(job, i + r, first + j));
            }
        }
    }

    static DG_INLINE V with_pull(V total, V gap, V weight, V distance) {
        if constexpr (NORM == EUCLIDEAN) return multiply_add(gap, weight, total);
        const V pull = gap > 0 ? weight : gap < 0 ? -weight : V{};
        if constexpr (NORM == MANHATTAN) return total + pull;
        else return total + (magnitude(gap) == distance ? pull : V{});
    }

    // Turns the gradients of the distances to `count` rows of b into the weights of their pulls.
    static void weigh(const Pairs& job, T* weights, const T* distances, const T* panel, i64 start, i64 count) {
        for (i64 k = 0; NORM != MANHATTAN && k < count * WIDTH; k += LANES) {
            const V g = load(weights + k), distance = load(distances + k);
            if constexpr (NORM == EUCLIDEAN) {
                // A quotient that has lost digits is made a NaN, which sends the sum the slow way.
                const V ratio = g / distance, lost = broadcast(std::numeric_limits<T>::quiet_NaN());
                const V weight = magnitude(ratio) < std::numeric_limits<T>::min() ? lost : ratio;
                store(weights + k, ((g == 0) | (distance == 0)) ? V{} : weight);
            } else {
                decltype(g < g) ties = {};
                const T* other = &at(job.b, start + k / WIDTH, 0);
                for (i64 f = 0; f < job.features; f++)
                    ties -= magnitude(load(panel + f * WIDTH + k % WIDTH) - other[f * job.b.column]) == distance;
                store(weights + k, g / __builtin_convertvector(ties, V));
            }
        }
    }

    // No quotient leaves the range here, and a zero gradient keeps out what is not finite.
    static double careful_pull(const Pairs& job, i64 i, i64 f) {
        double total = 0;
        for (i64 j = 0; j < job.others; j++)
            if (const T distance = at(job.distances, i, j); distance != 0)
                total += chained(at(job.grad, i, j), (at(job.a, i, f) - at(job.b, j, f)) / distance);
        return total;
    }

    // The gradient for the panel of a's rows at `first`.
    static void pull(const Pairs job, i64 first, double* totals) {
        constexpr int FEATURES = 3;
        const i64 count = math::at_most<i64>(WIDTH, job.rows - first);
        T* panel = (T*)(totals + job.features * WIDTH);
        T weights[DISTANCE_CHAIN * WIDTH], distances[DISTANCE_CHAIN * WIDTH];
        pack(panel, job.a, first, count, 0, job.features);
        for (i64 k = 0; k < job.features * WIDTH; k++) totals[k] = 0;
        for (i64 start = 0; start < job.others; start += DISTANCE_CHAIN) {
            const i64 others = math::at_most<i64>(DISTANCE_CHAIN, job.others - start);
            pack(weights, job.grad, first, count, start, others);
            pack(distances, job.distances, first, count, start, others);
            weigh(job, weights, distances, panel, start, others);
            for (i64 f = 0; f < job.features; f += FEATURES) {
                V sums[2 * FEATURES] = {}, own[2 * FEATURES];
                const T* columns[FEATURES];
                DG_UNROLL
                for (int v = 0; v < 2 * FEATURES; v++) {
                    const i64 feature = math::at_most<i64>(f + v / 2, job.features - 1);
                    own[v] = load(panel + feature * WIDTH + v % 2 * LANES);
                    columns[v / 2] = &at(job.b, start, feature);
                }
                for (i64 j = 0; j < others; j++) {
                    DG_UNROLL
                    for (int v = 0; v < 2 * FEATURES; v++) {
                        const i64 k = j * WIDTH + v % 2 * LANES;
                        const V gap = own[v] - columns[v / 2][j * job.b.row];
                        sums[v] = with_pull(sums[v], gap, load(weights + k), load(distances + k));
                    }
                }
                T parts[FEATURES * WIDTH];
                DG_UNROLL
                for (int v = 0; v < 2 * FEATURES; v++) store(parts + v * LANES, sums[v]);
                for (i64 r = 0; r < math::at_most<i64>(FEATURES, job.features - f); r++)
                    for (int lane = 0; lane < WIDTH; lane++) totals[(f + r) * WIDTH + lane] += parts[r * WIDTH + lane];
            }
        }
        for (i64 i = 0; i < count; i++)
            for (i64 f = 0; f < job.features; f++) {
                const double total = totals[f * WIDTH + i];
                const bool stands = NORM != EUCLIDEAN || total - total == 0;
                ((T*)job.out)[(first + i) * job.features + f] = T(stands ? total : careful_pull(job, first + i, f));
            }
    }

    static void run(const Pairs* job, i64 first, i64 begin, i64 end, char* scratch) {
        job->grad.data ? pull(*job, first, (double*)scratch) : measure(*job, first, begin, end, (T*)scratch);
    }
};

template <class T>
void pair_panel(const Pairs* job, int64_t first, int64_t begin, int64_t end, char* scratch) {
    if (job->p == 1) PairPanel<T, MANHATTAN>::run(job, first, begin, end, scratch);
    else if (job->p == 2) PairPanel<T, EUCLIDEAN>::run(job, first, begin, end, scratch);
    else PairPanel<T, CHEBYSHEV>::run(job, first, begin, end, scratch);
}

}  // namespace
