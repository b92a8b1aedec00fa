// Philox4x32-10, and the distributions made from its words. Changing anything here changes users' seeded results.
#pragma once
#include "functions.h"

namespace {
namespace philox {

constexpr u32 MULTIPLIERS[2] = {0xD2511F53, 0xCD9E8D57};
constexpr u32 KEY_STEPS[2] = {0x9E3779B9, 0xBB67AE85};

struct Block {
    u32 words[4];
};

// The 128-bit counter is (index of the block within its draw, number of the draw).
DG_INLINE Block block(u64 seed, u64 draw, u64 index) {
    Block x = {{u32(index), u32(index >> 32), u32(draw), u32(draw >> 32)}};
    for (u32 round = 0; round < 10; round++) {
        u64 first = u64(MULTIPLIERS[0]) * x.words[0];
        u64 second = u64(MULTIPLIERS[1]) * x.words[2];
        u32 low_key = u32(seed) + round * KEY_STEPS[0];
        u32 high_key = u32(seed >> 32) + round * KEY_STEPS[1];
        x = {{u32(second >> 32) ^ x.words[1] ^ low_key, u32(second), u32(first >> 32) ^ x.words[3] ^ high_key,
              u32(first)}};
    }
    return x;
}

// A rejected element tries again in blocks of its own, which the top 16 bits of the index set apart.
DG_INLINE Block retry(u64 seed, u64 draw, u64 element, u64 attempt) {
    return block(seed, draw, element | attempt << 48);
}

DG_INLINE u64 joined(const u32* words) { return words[0] | u64(words[1]) << 32; }

// In [0, 1), from one word for float32 and two for float64.
DG_INLINE float unit(float, const u32* words) { return float(i32(words[0] >> 8)) * 0x1p-24f; }
DG_INLINE double unit(double, const u32* words) {
    return double(i32(words[1] >> 1)) * 0x1p-31 + double(i32(words[0] >> 10)) * 0x1p-53;
}

// A standard exponential, never zero or infinite.
DG_INLINE float exponential(float, const u32* words) {
    return -math::log(math::at_most((float(i32(words[0] >> 1)) + 0.5f) * 0x1p-31f, 0x1.fffffep-1f));
}
DG_INLINE double exponential(double, const u32* words) { return -wide::log(math::at_least(unit(0.0, words), 0x1p-54)); }

template <class T>
DG_INLINE T uniform(const u32* words, T low, T high) {
    T value = low + unit(T(), words) * (high - low);
    return choose(value < high, value, low);
}

template <class T>
struct Pair {
    T first, second;
};

// Box-Muller: two standard normals from the words of two elements.
DG_INLINE Pair<float> normals(float, const u32* words) {
    float radius = math::sqrt(2 * exponential(0.0f, words));
    float f = float(i32(words[1] << 2)) * 0x1p-32f;
    float sin = f * math::polynomial(f * f, 1.57079637f, -0.645966649f, 0.079712525f, -0.00468597189f);
    float cos = math::polynomial(f * f, 1.0f, -1.23370051f, 0.253668547f, -0.0208555963f, 0.00089448638f);
    // The two top bits carry this quarter of the circle to the other three.
    radius = bits_as<float>(bits_as<u32>(radius) | (words[1] & 0x80000000));
    bool swapped = words[1] & 0x40000000;
    return {radius * choose(swapped, sin, cos), radius * choose(swapped, cos, sin)};
}

DG_INLINE Pair<double> normals(double, const u32* words) {
    double radius = math::sqrt(2 * exponential(0.0, words));
    wide::Angle angle = wide::angle<8>(words[2] & 3, (unit(0.0, words + 2) - 0.5) * 0.25);
    return {radius * angle.cos, radius * angle.sin};
}

// Uniform in [0, range) without bias, by Lemire's multiply-and-reject. A range of 0 stands for 2^64.
DG_INLINE u64 below(u64 range, u64 bits, u64 seed, u64 draw, u64 element) {
    if (range == 0) return bits;
    for (u64 attempt = 1; bits * range < range && bits * range < -range % range; attempt++)
        bits = joined(retry(seed, draw, element, attempt).words);
#ifdef __CUDACC_RTC__
    return __umul64hi(bits, range);
#else
    return u64((unsigned __int128)bits * range >> 64);
#endif
}

// A standard normal within [low, high], by Robert's rejection method: every case accepts a third or more.
inline double truncated_normal(double low, double high, u64 seed, u64 draw, u64 element) {
    double sign = high <= 0 ? -1 : 1;
    double a = sign > 0 ? low : -high;
    double b = sign > 0 ? high : -low;
    double nearest = a > 0 ? a : 0;
    double rate = nearest > 1e100 ? nearest : (nearest + math::sqrt(nearest * nearest + 4)) / 2;
    for (u64 attempt = 0;; attempt++) {
        Block x = retry(seed, draw, element, attempt);
        double z;
        double penalty = 0;
        if ((b - a) * rate < (a > 0 ? 1 : 2)) {
            z = a + (b - a) * unit(0.0, x.words);
            penalty = (z - nearest) * (z / 2 + nearest / 2);
        } else if (a > 0) {
            z = a + exponential(0.0, x.words) / rate;
            penalty = (z - rate) * (z - rate) / 2;
        } else {
            z = normals(0.0, x.words).first;
        }
        if (a <= z && z <= b && (penalty == 0 || penalty <= exponential(0.0, x.words + 2))) return sign * z;
    }
}

// Rounding must not carry the scaled draw past a bound.
DG_INLINE double placed(double z, double mean, double deviation, double low, double high) {
    return math::at_most(math::at_least(z * deviation + mean, low), high);
}

// A truncated normal within the bounds `low` and `high` of a normal with this mean and deviation.
DG_INLINE double truncated(double mean, double deviation, double low, double high, u64 seed, u64 draw, u64 element) {
    double z = truncated_normal((low - mean) / deviation, (high - mean) / deviation, seed, draw, element);
    return placed(z, mean, deviation, low, high);
}

// What dropout multiplies an element by. It takes one word whatever its type, so all precisions drop the same places.
template <class T>
DG_INLINE T dropout_factor(u32 word, double p) {
    return choose(word >> 1 < u32(p * 0x1p31), T(0), T(1 / (1 - p)));
}

}  // namespace philox
}  // namespace
