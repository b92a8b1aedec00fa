// Random draws. A call covers at most DRAW_BLOCK elements, from a multiple of it.
#pragma once
#include "../../scalar/philox.h"
#include "table.h"
#include "vector.h"

namespace {

constexpr int DRAW_BLOCK = 512;

// The words of elements begin to begin + n: one each for float32, two for the wider types.
template <class T>
struct Words {
    static constexpr int EACH = sizeof(T) / 4;
    static constexpr int WIDTH = VECTOR_BYTES / 8;
    u32 words[DRAW_BLOCK * EACH];

    // A word lives in the low half of a 64-bit lane, where the multiplication wants it; the high half is junk.
    DG_INLINE Words(const Drawing* drawing, int64_t begin, int64_t n) {
        constexpr int CHAINS = 2;
        const u64 seed = drawing->seed;
        Vector<u64> lanes;
        for (int lane = 0; lane < WIDTH; lane++) lanes[lane] = begin * EACH / 4 + lane;
        for (int64_t block = 0; block * 4 < n * EACH; block += CHAINS * WIDTH) {
            Vector<u64> x[CHAINS][4];
            DG_UNROLL
            for (int c = 0; c < CHAINS; c++) {
                x[c][0] = lanes + u64(block + c * WIDTH);
                x[c][1] = x[c][0] >> 32;
                x[c][2] = broadcast<u64>(drawing->number);
                x[c][3] = x[c][2] >> 32;
            }
            DG_UNROLL
            for (u64 round = 0; round < 10; round++) {
                DG_UNROLL
                for (int c = 0; c < CHAINS; c++) {
                    Vector<u64> first = widening_multiply(x[c][0], broadcast<u64>(philox::MULTIPLIERS[0]));
                    Vector<u64> second = widening_multiply(x[c][2], broadcast<u64>(philox::MULTIPLIERS[1]));
                    x[c][0] = (second >> 32) ^ (x[c][1] ^ (seed + round * philox::KEY_STEPS[0]));
                    x[c][2] = (first >> 32) ^ (x[c][3] ^ ((seed >> 32) + round * philox::KEY_STEPS[1]));
                    x[c][1] = second;
                    x[c][3] = first;
                }
            }
            DG_UNROLL
            for (int c = 0; c < CHAINS; c++) {
                Vector<u64> front = (x[c][0] & 0xffffffff) | x[c][1] << 32;
                Vector<u64> back = (x[c][2] & 0xffffffff) | x[c][3] << 32;
                u64 pairs[2 * WIDTH];
                DG_UNROLL
                for (int lane = 0; lane < WIDTH; lane++) {
                    pairs[2 * lane] = front[lane];
                    pairs[2 * lane + 1] = back[lane];
                }
                __builtin_memcpy(words + 4 * (block + c * WIDTH), pairs, sizeof pairs);
            }
        }
    }

    DG_INLINE const u32* of(int64_t element) const { return words + element * EACH; }
};

template <class T>
void draw_uniform(char* out, const Drawing* drawing, int64_t begin, int64_t n) {
    Words<T> words(drawing, begin, n);
    T low = T(drawing->reals[0]), high = T(drawing->reals[1]);
    for (int64_t i = 0; i < n; i++) ((T*)out)[i] = philox::uniform(words.of(i), low, high);
}

template <class T>
void draw_normal(char* out, const Drawing* drawing, int64_t begin, int64_t n) {
    Words<T> words(drawing, begin, n);
    T mean = T(drawing->reals[0]), deviation = T(drawing->reals[1]);
    T* y = (T*)out;
    for (int64_t i = 0; i < n / 2; i++) {
        philox::Pair<T> pair = philox::normals(T(), words.of(2 * i));
        y[2 * i] = pair.first * deviation + mean;
        y[2 * i + 1] = pair.second * deviation + mean;
    }
    if (n % 2) y[n - 1] = philox::normals(T(), words.of(n - 1)).first * deviation + mean;
}

template <class T>
void draw_exponential(char* out, const Drawing* drawing, int64_t begin, int64_t n) {
    Words<T> words(drawing, begin, n);
    T rate = T(drawing->reals[0]);
    for (int64_t i = 0; i < n; i++) ((T*)out)[i] = philox::exponential(T(), words.of(i)) / rate;
}

template <class T>
void draw_truncated_normal(char* out, const Drawing* drawing, int64_t begin, int64_t n) {
    const auto [mean, deviation, low, high] = drawing->reals;
    const double a = (low - mean) / deviation, b = (high - mean) / deviation;
    constexpr int HALF = DRAW_BLOCK / 2;
    double first[HALF];
    for (int64_t start = 0; start < n; start += HALF) {
        const int64_t count = math::at_most<int64_t>(n - start, HALF);
        // Between bounds that are wide and around the mean, the first attempt is a plain normal and mostly stands.
        const bool is_wide = a <= 0 && b > 0 && b - a >= 2;
        if (is_wide) {
            Words<double> words(drawing, 2 * (begin + start), 2 * count);
            for (int64_t i = 0; i < count; i++) first[i] = philox::normals(0.0, words.of(2 * i)).first;
        }
        for (int64_t i = 0; i < count; i++) {
            const double z = is_wide && a <= first[i] && first[i] <= b
                                 ? first[i]
                                 : philox::truncated_normal(a, b, drawing->seed, drawing->number, begin + start + i);
            ((T*)out)[start + i] = T(philox::placed(z, mean, deviation, low, high));
        }
    }
}

inline void draw_integer(char* out, const Drawing* drawing, int64_t begin, int64_t n) {
    Words<i64> words(drawing, begin, n);
    const Drawing own = *drawing;  // which no store can change
    if (own.range == 0) {
        for (int64_t i = 0; i < n; i++) ((i64*)out)[i] = own.low + philox::joined(words.of(i));
        return;
    }
    for (int64_t i = 0; i < n; i++) {
        const u64 bits = philox::joined(words.of(i));
        ((i64*)out)[i] = own.low + philox::below(own.range, bits, own.seed, own.number, begin + i);
    }
}

template <class T>
void dropout(char* out, const char* source, const Drawing* drawing, int64_t begin, int64_t n) {
    Words<float> words(drawing, begin, n);
    double p = drawing->reals[0];
    DG_INDEPENDENT
    for (int64_t i = 0; i < n; i++) ((T*)out)[i] = ((const T*)source)[i] * philox::dropout_factor<T>(*words.of(i), p);
}

}  // namespace
