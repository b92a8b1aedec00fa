// Along the rows of a matrix: extremes, a stable sort, running sums and searching.
#include "block.h"

namespace {

// Where a line along the middle of (outer, n, inner) begins.
DG_INLINE i64 line_start(i64 line, i64 n, i64 inner) { return line / inner * n * inner + line % inner; }

}  // namespace

DG_KERNEL find_extreme(i64* out, const T* source, i64 rows, i64 n, i64 largest) {
    DG_EACH_BLOCK(row, rows) {
        const T* x = source + row * n;
        T best = x[0];
        DG_EACH_THREAD(i, n) best = largest ? Maximum::join(best, x[i]) : Minimum::join(best, x[i]);
        best = largest ? block_fold<Maximum>(best) : block_fold<Minimum>(best);
        i64 first = threadIdx.x;
        while (first < n && x[first] != best && x[first] == x[first]) first += blockDim.x;
        first = block_fold<Minimum>(first);
        if (threadIdx.x == 0) out[row] = first;
    }
}

// A block scans a row one tile at a time. The first element of a tile competes with the best of those before it.
DG_KERNEL running_extreme(T* out, i64* positions, const T* source, i64 rows, i64 n, i64 inner, i64 largest) {
    __shared__ i64 places[512];
    DG_EACH_BLOCK(row, rows) {
        const i64 first = line_start(row, n, inner);
        const T* x = source + first;
        auto better = [&](i64 earlier, i64 later) {
            const T a = x[earlier * inner], b = x[later * inner];
            return (largest ? b >= a : b <= a) || b != b ? later : earlier;
        };
        for (i64 start = 0; start < n; start += blockDim.x) {
            const i64 column = start + threadIdx.x;
            i64 place = math::at_most(column, n - 1);
            if (start && threadIdx.x == 0) place = better(positions[first + (start - 1) * inner], place);
            for (unsigned distance = 1; distance < blockDim.x; distance *= 2) {
                places[threadIdx.x] = place;
                __syncthreads();
                if (threadIdx.x >= distance) place = better(places[threadIdx.x - distance], place);
                __syncthreads();
            }
            if (column < n) {
                positions[first + column * inner] = place;
                out[first + column * inner] = x[place * inner];
            }
            __syncthreads();
        }
    }
}

// One round of a merge sort: an element's new place is its place in its own run plus its rank in the neighbouring run.
// A null `order` stands for the order as given.
DG_KERNEL merge_runs(i64* merged, const i64* order, const T* source, i64 count, i64 n, i64 run, i64 descending) {
    DG_EACH(i, count) {
        const i64 place = i % n, row = i - place;
        auto position = [&](i64 at) { return order ? order[row + at] : at; };
        auto precedes = [&](T a, T b) { return descending ? before(b, a) : before(a, b); };
        const T key = source[row + position(place)];
        const i64 own = place / run * run, other = own ^ run;
        const i64 begin = math::at_most(other, n);
        const i64 rank = first_failure(begin, math::at_most(other + run, n), [&](i64 at) {
            T rival = source[row + position(at)];
            return other < own ? !precedes(key, rival) : precedes(rival, key);
        }) - begin;
        merged[row + math::at_most(own, other) + (place - own) + rank] = position(place);
    }
}

// A block scans one tile of a row. Without `out` it leaves only the tile's total. `offsets` are the totals, scanned.
DG_KERNEL scan_tiles(T* out, TotalOf<T>::type* totals, const TotalOf<T>::type* offsets, const T* x, i64 rows, i64 n,
                     i64 inner, i64 reverse) {
    using Total = TotalOf<T>::type;
    __shared__ Total sums[512];
    const i64 tiles = (n + blockDim.x - 1) / blockDim.x;
    DG_EACH_BLOCK(tile, rows * tiles) {
        const i64 column = tile % tiles * blockDim.x + threadIdx.x;
        const i64 at = line_start(tile / tiles, n, inner) + (reverse ? n - 1 - column : column) * inner;
        Total sum = column < n ? Total(x[at]) : 0;
        for (unsigned distance = 1; distance < blockDim.x; distance *= 2) {
            sums[threadIdx.x] = sum;
            __syncthreads();
            if (threadIdx.x >= distance) sum += sums[threadIdx.x - distance];
            __syncthreads();
        }
        if (!out && threadIdx.x == blockDim.x - 1) totals[tile] = sum;
        if (out && column < n) out[at] = T(tile % tiles ? offsets[tile - 1] + sum : sum);
    }
}

DG_KERNEL search(i64* out, const T* sorted, const T* values, i64 count, i64 n, i64 length, i64 right) {
    DG_EACH(i, count) out[i] = insertion_point(sorted + i / n * length, length, values[i], right != 0);
}
