// Finding elements by their place in an order: ranks, modes, runs of equal rows, and bisection.
#pragma once
#include <algorithm>

#include "keys.h"
#include "types.h"

namespace {

enum { KTH, MEDIAN, NAN_MEDIAN };  // as in backend.pxd

// Quickselect without a branch on the keys. Returns the key at `rank`, which becomes its rank among its equals.
template <class Key>
Key key_at_rank(Key* keys, Key* spare, i64 n, i64& rank) {
    for (int round = 0;; round++) {
        const Key a = keys[n / 4], b = keys[n / 2], c = keys[n * 3 / 4];
        Key pivot = std::max(std::min(a, b), std::min(std::max(a, b), c));
        if (round == 64) {
            std::nth_element(keys, keys + rank, keys + n);
            pivot = keys[rank];
        }
        i64 low = 0, high = n;
        for (i64 i = 0; i < n; i++) {
            const Key key = spare[low] = spare[high - 1] = keys[i];
            low += key < pivot;
            high -= key > pivot;
        }
        if (low <= rank && rank < high) return rank -= low, pivot;
        std::swap(keys, spare);
        if (rank < low) n = low;
        else keys += high, n -= high, rank -= high;
    }
}

// The scratch holds two keys an element.
int64_t position_of_rank(int dtype, const char* row, int64_t n, int statistic, int64_t k, char* scratch) {
    i64 position = 0;
    with_number(dtype, [&](auto zero) {
        using T = decltype(zero);
        const T* x = (const T*)row;
        auto* keys = (KeyOf<T>*)scratch;
        i64 numbers = 0;
        for (i64 i = 0; i < n; i++) {
            keys[i] = key_of(x[i]);
            numbers += x[i] == x[i];
        }
        i64 rank = statistic == KTH ? k : statistic == MEDIAN && numbers < n ? numbers : (numbers - 1) / 2;
        const T value = value_of<T>(key_at_rank(keys, keys + n, n, rank));
        for (; position < n - 1; position++)
            if ((value == value ? x[position] == value : x[position] != x[position]) && !rank--) break;
    });
    return position;
}

// The end of the first of the longest runs in a row's order.
int64_t position_of_mode(int dtype, const char* row, const int64_t* order, int64_t n) {
    i64 best = 0;
    with_number(dtype, [&](auto zero) {
        const auto* x = (const decltype(zero)*)row;
        for (i64 i = 1, run = 1, longest = 1; i < n; i++) {
            run = 1 + run * (x[order[i]] == x[order[i - 1]]);
            if (run > longest) longest = run, best = i;
        }
    });
    return order[best];
}

// In the order of a dictionary, and stable.
void sort_rows(int dtype, int64_t* order, const char* rows, int64_t count, int64_t width) {
    for (i64 i = 0; i < count; i++) order[i] = i;
    with_number(dtype, [&](auto zero) {
        const auto* x = (const decltype(zero)*)rows;
        std::sort(order, order + count, [=](i64 a, i64 b) {
            for (auto *p = x + a * width, *q = x + b * width, *end = p + width; p < end; p++, q++)
                if (*p != *q && key_of(*p) != key_of(*q)) return key_of(*p) < key_of(*q);
            return a < b;
        });
    });
}

// Numbers the runs among `count` rows, and returns how many there are. The rows are compared eight at a time,
// since a load may have to wait for the addresses of earlier stores.
template <class RowAt, class Differ>
DG_INLINE i64 number_runs_by(int64_t* numbers, int64_t* starts, i64 count, RowAt row_at, Differ differ) {
    if (!count) return 0;
    i64 run = starts[0] = 0, i = 1;
    auto enter = [&](i64 i, bool begins) {
        starts[run + 1] = i;
        run += begins;
        if (numbers) numbers[row_at(i)] = run;
    };
    auto begins = [=](i64 i) { return differ(row_at(i), row_at(i - 1)); };
    if (numbers) numbers[row_at(0)] = 0;
    for (; i + 8 <= count; i += 8) {
        bool found[8];
#pragma GCC unroll 8
        for (int j = 0; j < 8; j++) found[j] = begins(i + j);
#pragma GCC unroll 8
        for (int j = 0; j < 8; j++) enter(i + j, found[j]);
    }
    for (; i < count; i++) enter(i, begins(i));
    return run + 1;
}

// Of equal rows in `order`, or as they lie if that is null.
int64_t number_runs(int dtype, int64_t* numbers, int64_t* starts, const int64_t* order, const char* rows,
                    int64_t count, int64_t width) {
    i64 runs = 0;
    with_number(dtype, [&](auto zero) {
        const auto* x = (const decltype(zero)*)rows;
        auto elements_differ = [=](i64 a, i64 b) { return x[a] != x[b]; };
        auto rows_differ = [=](i64 a, i64 b) { return !std::equal(x + a * width, x + (a + 1) * width, x + b * width); };
        auto row_at = [=](i64 i) { return order ? order[i] : i; };
        if (width != 1) runs = number_runs_by(numbers, starts, count, row_at, rows_differ);
        else if (order) runs = number_runs_by(numbers, starts, count, row_at, elements_differ);
        else runs = number_runs_by(numbers, starts, count, [](i64 i) { return i; }, elements_differ);
    });
    return runs;
}

// Of the bins from `low` on; others are left out.
void count_values(int64_t* counts, uint64_t length, const int64_t* bins, int64_t n, int64_t low) {
#pragma GCC unroll 4
    for (i64 i = 0; i < n; i++)
        if (const u64 slot = bins[i] - low; __builtin_expect(slot < length, 1)) counts[slot]++;
}

struct Runs {
    int64_t* sizes;
    const int64_t* starts;
};

void measure_runs(void* data, int64_t begin, int64_t end, char*) {
    const auto [sizes, starts] = *(Runs*)data;
    for (i64 run = begin; run < end; run++) sizes[run] = starts[run + 1] - starts[run];
}

// Several bisections go in step, so that none waits for its own loads, and none branches. They probe what
// `insertion_point` does, which shows if the table is not sorted.
template <int LANES, class T, class Passes>
DG_INLINE void bisect(int64_t* out, const T* sorted, i64 length, const T* values, Passes passes) {
    i64 low[LANES] = {}, left[LANES];
    for (int j = 0; j < LANES; j++) left[j] = length;
    for (i64 least = length; least; least = (least - 1) >> 1) {
#pragma GCC unroll 8
        for (int j = 0; j < LANES; j++) {
            const i64 half = left[j] >> 1, passed = -i64(passes(sorted[low[j] + half], values[j]));
            low[j] += (half + 1) & passed;
            left[j] = (left[j] + passed) >> 1;
        }
    }
    if (!length) return (void)__builtin_memset(out, 0, 8 * LANES);
    for (int j = 0; j < LANES; j++) out[j] = low[j] + (left[j] & passes(sorted[low[j] & -left[j]], values[j]));
}

void search_row(int dtype, int64_t* out, const char* table, int64_t length, const char* row, int64_t n, bool right) {
    with_number(dtype, [&](auto zero) {
        using T = decltype(zero);
        const T *sorted = (const T*)table, *values = (const T*)row;
        auto search = [&](auto passes) {
            i64 i = 0;
            for (; i + 6 <= n; i += 6) bisect<6>(out + i, sorted, length, values + i, passes);
            for (; i < n; i++) bisect<1>(out + i, sorted, length, values + i, passes);
        };
        right ? search([](T a, T b) { return a <= b; }) : search([](T a, T b) { return a < b; });
        for (i64 i = 0; i < n; i++)
            if (values[i] != values[i]) out[i] = insertion_point(sorted, length, values[i], right);
    });
}

// The running sums of weights over the largest, so that they neither overflow nor lose the small ones. Returns the
// first weight that is impossible, or else the largest.
double add_up_weights(int dtype, double* sums, const char* row, int64_t n) {
    double found = 0;
    with_float(dtype, [&](auto zero) {
        const auto* x = (const decltype(zero)*)row;
        double largest = 0, total = 0;
        for (i64 i = 0; i < n; i++) {
            if (!(x[i] >= 0 && x[i] < math::INF)) return (void)(found = x[i]);
            largest = math::at_least<double>(largest, x[i]);
        }
        for (i64 i = 0; i < n; i++) sums[i] = total += x[i] / largest;
        found = largest;
    });
    return found;
}

}  // namespace
