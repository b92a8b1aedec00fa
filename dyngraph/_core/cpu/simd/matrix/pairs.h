// bfloat16 products by `vdpbf16ps`, which makes the two multiply-adds of a pair of terms at the price of one.
//
// It takes the upper half of 32 bits first, so the earlier term is packed there. Then it rounds as the float32 tile
// does, except that it takes subnormal numbers for zeros. So the packers give the lowest exponent, zeros aside.
#pragma once
#include "../tile.h"

#if defined(__AVX512F__)
namespace {

struct Lowest {
    __m512i sizes = _mm512_set1_epi16(-1);

    // One less than the magnitude, so that a zero becomes the largest.
    DG_INLINE __m512i noted(__m512i pairs) {
        const __m512i magnitudes = _mm512_and_si512(pairs, _mm512_set1_epi16(0x7fff));
        sizes = _mm512_min_epu16(sizes, _mm512_add_epi16(magnitudes, _mm512_set1_epi16(-1)));
        return pairs;
    }

    DG_INLINE int exponent() const {
        const __m512i upper = _mm512_srli_epi32(sizes, 16);
        return (_mm512_reduce_min_epu32(_mm512_min_epu16(sizes, upper)) + 1) >> 7;
    }
};

DG_INLINE u32 first_bits(int64_t count) { return count >= 32 ? ~0u : (1u << count) - 1; }

// Pairs the neighbours within each row. The last of an odd number gets a zero.
int pair_along(char* out, int64_t out_step, const char* source, int64_t step, int64_t rows, int64_t length) {
    Lowest lowest;
    for (int64_t i = 0; i < rows; i++, out += 4 * out_step, source += 2 * step)
        for (int64_t j = 0; j < length; j += 32) {
            __builtin_prefetch(source + 16 * step + 2 * j);
            const __m512i given = _mm512_maskz_loadu_epi16(first_bits(length - j), source + 2 * j);
            _mm512_storeu_si512(out + 2 * j, lowest.noted(_mm512_rol_epi32(given, 16)));
        }
    return lowest.exponent();
}

// Pairs neighbouring rows.
int pair_across(char* out, int64_t out_step, const char* source, int64_t step, int64_t rows, int64_t length) {
    const __m512i low = (__m512i)((Vector<u32>{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}) * 0x10001 + 32);
    const __m512i high = _mm512_add_epi16(low, _mm512_set1_epi16(16));
    Lowest lowest;
    for (int64_t i = 0; i < rows; i += 2, out += 4 * out_step, source += 4 * step)
        for (int64_t j = 0; j < length; j += 32) {
            __builtin_prefetch(source + 16 * step + 2 * j);
            __builtin_prefetch(source + 18 * step + 2 * j);
            const u32 mask = first_bits(length - j);
            const __m512i earlier = _mm512_maskz_loadu_epi16(mask, source + 2 * j);
            const __m512i later = _mm512_maskz_loadu_epi16(i + 1 < rows ? mask : 0, source + 2 * (step + j));
            _mm512_storeu_si512(out + 4 * j, lowest.noted(_mm512_permutex2var_epi16(earlier, low, later)));
            _mm512_storeu_si512(out + 4 * j + 64, lowest.noted(_mm512_permutex2var_epi16(earlier, high, later)));
        }
    return lowest.exponent();
}

}  // namespace
#endif
