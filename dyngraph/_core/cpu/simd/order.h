// Loops that go through one line of elements in order: extremes and scattered sums.
#pragma once
#include "../plain/keys.h"
#include "fold.h"

namespace {

// A maximum of integers is a comparison and a blend anyway, so the positions go along in the same pass.
template <bool LARGEST>
int64_t find_extreme_integer(const i64* x, int64_t n) {
    constexpr int WIDTH = VECTOR_BYTES / 8, CHAINS = 2;
    auto beats = [](auto a, auto b) DG_LAMBDA { return LARGEST ? a > b : a < b; };
    Vector<i64> best[CHAINS], places[CHAINS] = {}, place = {};
    for (auto& each : best) each = broadcast(x[0]);
    i64 i = 0;
    for (; i + CHAINS * WIDTH <= n; i += CHAINS * WIDTH, place += CHAINS * WIDTH) {
        DG_UNROLL
        for (int c = 0; c < CHAINS; c++) {
            const Vector<i64> values = load(x + i + c * WIDTH);
            const auto wins = beats(values, best[c]);
            best[c] = wins ? values : best[c];
            places[c] = wins ? place : places[c];
        }
    }
    i64 extreme = x[0], found = 0;
    auto meet = [&](i64 value, i64 position) DG_LAMBDA {
        const i64 wins = -i64(beats(value, extreme) | ((value == extreme) & (position < found)));
        found ^= (found ^ position) & wins;
        extreme = beats(value, extreme) ? value : extreme;
    };
    DG_UNROLL
    for (int k = 0; k < CHAINS * WIDTH; k++) meet(best[k / WIDTH][k % WIDTH], places[k / WIDTH][k % WIDTH] + k);
    for (; i < n; i++) meet(x[i], i);
    return found;
}

template <class T>
DG_INLINE int64_t find_extreme_of_few(const T* x, int64_t n, bool largest) {
    const KeyOf<T> flip = KeyOf<T>(largest) - 1;
    KeyOf<T> best = 0;
    int64_t found = 0;
    for (int64_t i = 0; i < n; i++) {
        const KeyOf<T> key = (key_of(x[i]) ^ flip) | -KeyOf<T>(x[i] != x[i]);
        found ^= (found ^ i) & -int64_t(key > best);
        best = math::at_least(best, key);
    }
    return found;
}

// The position of the first NaN or, without one, of the first extreme.
template <class T>
int64_t find_extreme(const char* source, int64_t n, bool largest) {
    const T* x = (const T*)source;
    if (n < LANES) return find_extreme_of_few(x, n, largest);
    if constexpr (std::is_integral_v<T>)
        return largest ? find_extreme_integer<true>(x, n) : find_extreme_integer<false>(x, n);
    auto term = [&](int64_t i) { return x[i]; };
    T best = largest ? fold_terms<Maximum>(n, term) : fold_terms<Minimum>(n, term);
    int64_t i = 0;
    for (; i + 2 * LANES < n; i += 2 * LANES) {
        int found = 0;
        for (int lane = 0; lane < 2 * LANES; lane++) found |= (x[i + lane] == best) | (x[i + lane] != x[i + lane]);
        if (found) break;
    }
    while (i < n - 1 && x[i] != best && x[i] == x[i]) i++;
    return i;
}

template <class A, class T>
DG_INLINE void scatter_into(A* __restrict rows, int64_t row_step, const T* __restrict x, const Scatter job) {
    const u64 count = job.high - job.low;
    auto row_of = [&](int64_t i) { return u64(job.index[i * job.index_step] - job.low); };
    if (job.width == 1) {
        // Indices are read several at a time, since a load may have to wait for the addresses of earlier stores.
        auto add = [&](u64 row, int64_t i) {
            if (row < count) rows[row * row_step] += x[i * job.step];
        };
        int64_t i = 0;
        for (; i + 4 <= job.count; i += 4) {
            const u64 places[4] = {row_of(i), row_of(i + 1), row_of(i + 2), row_of(i + 3)};
            DG_UNROLL
            for (int j = 0; j < 4; j++) add(places[j], i + j);
        }
        for (; i < job.count; i++) add(row_of(i), i);
        return;
    }
    // The terms in range are listed first, since a branch on that would often be mispredicted.
    constexpr int64_t BLOCK = 256;
    int64_t places[BLOCK], terms[BLOCK];
    for (int64_t begin = 0; begin < job.count; begin += BLOCK) {
        int64_t found = 0;
        for (int64_t i = begin; i < math::at_most(begin + BLOCK, job.count); i++) {
            const u64 row = row_of(i);
            places[found] = row;
            terms[found] = i;
            found += row < count;
        }
        for (int64_t i = 0; i < found; i++) {
            A* __restrict to = rows + places[i] * row_step;
            const T* __restrict from = x + terms[i] * job.step;
            int64_t j = 0;
            // The compiler's own loop takes as long to start as a short row takes to add.
            if constexpr (std::is_same_v<A, T>)
                for (constexpr int WIDTH = VECTOR_BYTES / sizeof(T); j + WIDTH <= job.width; j += WIDTH)
                    store(to + j, load(to + j) + load(from + j));
            for (; j < job.width; j++) to[j] += from[j];
        }
    }
}

// Many short lines of single elements, each into a line of the table.
template <class T>
void scatter_lines(const Scatter* first, int64_t lines, int64_t line_step) {
    Scatter job = *first;
    T* __restrict table = (T*)job.table;
    const T* __restrict x = (const T*)job.source;
    for (; lines > 0; lines--, table += job.high, x += job.count, job.index += line_step)
        for (int64_t i = 0; i < job.count; i++)
            if (const u64 place = job.index[i * job.index_step]; place < u64(job.high)) table[place] += x[i];
}

template <class T>
void scatter_add(const Scatter* job) {
    T* table = (T*)job->table + job->low * job->step;
    if (!job->totals) return scatter_into(table, job->step, (const T*)job->source, *job);
    const int64_t rows = job->high - job->low, width = job->width;
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < width; j++) job->totals[i * width + j] = table[i * job->step + j];
    scatter_into(job->totals, width, (const T*)job->source, *job);
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < width; j++) table[i * job->step + j] = T(job->totals[i * width + j]);
}

}  // namespace
