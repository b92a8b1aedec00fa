// How the long formulas of the pointwise table are run. Each is compiled once, as a loop over whole vectors.
#pragma once
#include <string.h>

#include <type_traits>

#include "../../scalar/quick_complex.h"
#include "table.h"
#include "vector.h"

namespace {

constexpr int64_t PACK = VECTOR_BYTES / 4;  // elements
constexpr int MOST_ARRAYS = 12;

template <class T>
constexpr bool IS_SINGLE = std::is_same_v<T, float> || std::is_same_v<T, Complex<float>>;
template <class T>
using Widened = std::conditional_t<IS_COMPLEX<T>, Complex<double>, double>;

template <class T>
DG_INLINE bool is_unanswered(T value) {
    if constexpr (std::is_integral_v<T>) return value == quick::NONE<T>;
    else return value != value;
}

// `packs` takes a multiple of PACK elements. `rest`, if there is one, takes those that it has left unanswered, in
// multiples of `unit`, which is 1 or PACK.
template <class T>
DG_OUTLINE void run_routine(MapLoop packs, MapLoop rest, int64_t unit, int inputs, char* out, const char* const* arrays,
                            int64_t n) {
    constexpr int64_t BLOCK = 8 * PACK;
    alignas(64) T results[BLOCK], padded[4][PACK];
    const char *at[4], *missed[4];
    for (int64_t start = 0, count; start < n; start += count) {
        count = n - start < PACK ? n - start : math::at_most((n - start) & -PACK, BLOCK);
        for (int k = 0; k < inputs; k++) {
            const T* from = (const T*)arrays[k] + start;
            if (count < PACK) pad<PACK>(padded[k], from, count);
            at[k] = (const char*)(count < PACK ? padded[k] : from);
        }
        const int64_t whole = math::at_least(count, PACK) & -PACK;
        T* to = rest || count < PACK ? results : (T*)out + start;
        packs((char*)to, at, nullptr, whole);
        if (to != results) continue;
        int unanswered = 0;
        for (int64_t i = 0; rest && i < whole; i++) unanswered |= is_unanswered(results[i]);
        for (int64_t i = 0; unanswered && i < count; i++) {
            if (!is_unanswered(results[i])) continue;
            const int64_t first = i & -unit;
            int64_t end = first + unit;
            while (unit > 1 && end < count && is_unanswered(results[end])) end += unit;
            for (int k = 0; k < inputs; k++) missed[k] = at[k] + first * sizeof(T);
            rest((char*)(results + first), missed, nullptr, end - first);
            i = end - 1;
        }
        memcpy((T*)out + start, results, count * sizeof(T));
    }
}

// Runs the loop of float64 on floats. With two `parts`, it is that of complex128.
DG_OUTLINE void run_widened(MapLoop wide, int parts, int inputs, char* out, const char* const* arrays, int64_t n) {
    constexpr int64_t BLOCK = 256;
    alignas(64) double results[BLOCK], blocks[4][BLOCK];
    const char* at[] = {(char*)blocks[0], (char*)blocks[1], (char*)blocks[2], (char*)blocks[3]};
    for (int64_t start = 0; start < n * parts; start += BLOCK) {
        const int64_t count = math::at_most(n * parts - start, BLOCK);
        for (int k = 0; k < inputs; k++)
            for (int64_t i = 0; i < count; i++) blocks[k][i] = ((const float*)arrays[k])[start + i];
        wide((char*)results, at, nullptr, count / parts);
        for (int64_t i = 0; i < count; i++) ((float*)out)[start + i] = float(results[i]);
    }
}

// One step of a formula that calls routines. Slots number the formula's own inputs, and then each stage's result.
struct Stage {
    MapLoop loop;
    unsigned char slots[MOST_ARRAYS];
};

DG_OUTLINE void run_stages(const Stage* stages, int count, int inputs, int64_t itemsize, char* out,
                           const char* const* arrays, const double* scalars, int64_t n) {
    constexpr int64_t BLOCK = 2048;  // bytes
    alignas(64) char results[MOST_ARRAYS][BLOCK];
    const char *slots[4 + MOST_ARRAYS], *at[MOST_ARRAYS];
    for (int64_t start = 0; start < n * itemsize; start += BLOCK) {
        const int64_t length = math::at_most(n * itemsize - start, BLOCK) / itemsize;
        for (int k = 0; k < inputs; k++) slots[k] = arrays[k] + start;
        for (int s = 0; s < count; s++) {
            for (int k = 0; k < MOST_ARRAYS; k++) at[k] = slots[stages[s].slots[k]];
            stages[s].loop(s + 1 < count ? results[s] : out + start, at, scalars, length);
            slots[inputs + s] = results[s];
        }
    }
}

}  // namespace
