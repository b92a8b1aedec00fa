// Fills, strided copies and transpositions.
#pragma once
#include <string.h>

#include <type_traits>

#include "../../scalar/casts.h"
#include "table.h"
#include "vector.h"

namespace {

// A type of the same size whose loops vectorise.
template <class T, class Large = std::conditional_t<sizeof(T) == 4, u32, std::conditional_t<sizeof(T) == 8, u64, T>>>
using Bits = std::conditional_t<sizeof(T) == 1, unsigned char, std::conditional_t<sizeof(T) == 2, short, Large>>;

template <class T>
DG_OUTLINE void fill_loop(T* to, T value, int64_t n) {
    const T zero{};
    if (n * sizeof(T) >= 4096 && !memcmp(&value, &zero, sizeof(T))) return (void)memset(to, 0, n * sizeof(T));
    for (int64_t i = 0; i < n; i++) to[i] = value;
}

// A run too short to be worth a call of memcpy. The last vector may overlap the one before it.
template <int BYTES, class T>
DG_INLINE void copy_run(T* out, const T* source, int64_t n) {
    constexpr int LANES = BYTES / sizeof(T);
    if (n >= LANES) {
        for (int64_t i = 0; i + LANES < n; i += LANES) store(out + i, load<BYTES>(source + i));
        store(out + n - LANES, load<BYTES>(source + n - LANES));
    } else if constexpr (LANES > 1) {
        copy_run<BYTES / 2>(out, source, n);
    }
}

// Unless its operands are aligned alike, the C library's copy of a long run can be ten times slower on AMD.
DG_OUTLINE void copy_bytes(char* to, const char* from, int64_t n) {
    if (n < 2048 || (to - from) % 64 == 0) return (void)memmove(to, from, n);
    store(to, load(from));
    _Pragma("GCC unroll 4")
    for (int64_t i = -uintptr_t(to) % VECTOR_BYTES; i < n - VECTOR_BYTES; i += VECTOR_BYTES)
        store(to + i, load(from + i));
    store(to + n - VECTOR_BYTES, load(from + n - VECTOR_BYTES));
}

constexpr int COLOURS = 3;  // the step along one channel of a picture as decoders store it

template <class T>
void copy_loop(char* out, int64_t out_step, const char* source, int64_t source_step, int64_t n) {
    T* __restrict to = (T*)out;
    const T* __restrict from = (const T*)source;
    if (out_step == 1 && source_step == 1) {
        if (n * sizeof(T) <= 256) copy_run<VECTOR_BYTES>(out, source, n * sizeof(T));
        else if (to != from) copy_bytes(out, source, n * sizeof(T));
    } else if (out_step == 1 && source_step == -1) {
        for (int64_t i = 0; i < n; i++) to[i] = from[-i];
    } else if (out_step == 1 && source_step == 2) {
        for (int64_t i = 0; i < n; i++) to[i] = from[2 * i];
    } else if (sizeof(T) == 1 && out_step == 1 && source_step == COLOURS) {
        for (int64_t i = 0; i < n; i++) to[i] = from[COLOURS * i];
    } else if (out_step == 1 && source_step == 0) {
        fill_loop(to, *from, n);
    } else {
        int64_t i = 0;
        for (; i + 4 <= n; i += 4, to += 4 * out_step, from += 4 * source_step) {
            const T four[] = {from[0], from[source_step], from[2 * source_step], from[3 * source_step]};
            DG_UNROLL
            for (int j = 0; j < 4; j++) to[j * out_step] = four[j];
            __asm__("");  // vectors would only be taken apart again
        }
        for (; i < n; i++, to += out_step, from += source_step) *to = *from;
    }
}

template <class T, int SIDE = 32 / sizeof(T)>
DG_INLINE void transpose_square(T* out, int64_t out_step, const T* source, int64_t source_step) {
#if defined(__AVX2__)
    if constexpr (sizeof(T) == 8 && SIDE == 4) {
        const double* from = (const double*)source;
        DG_UNROLL
        for (int half = 0; half < 4; half += 2) {
            const __m256d even = _mm256_loadu2_m128d(from + 2 * source_step + half, from + half);
            const __m256d odd = _mm256_loadu2_m128d(from + 3 * source_step + half, from + source_step + half);
            _mm256_storeu_pd((double*)out + half * out_step, _mm256_unpacklo_pd(even, odd));
            _mm256_storeu_pd((double*)out + (half + 1) * out_step, _mm256_unpackhi_pd(even, odd));
        }
        return;
    }
#endif
#if defined(__AVX512F__)
    if constexpr (sizeof(T) == 4 && SIDE == 16) {
        // Four rounds, each of which interleaves the upper rows with the lower ones.
        const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
        __m512 r[5][16];
        DG_UNROLL
        for (int i = 0; i < 16; i++) r[0][i] = load(source + i * source_step);
        DG_UNROLL
        for (int round = 0; round < 4; round++) {
            DG_UNROLL
            for (int i = 0; i < 16; i++)
                r[round + 1][i] = _mm512_permutex2var_ps(r[round][i / 2], i % 2 ? high : low, r[round][8 + i / 2]);
        }
        DG_UNROLL
        for (int i = 0; i < 16; i++) store(out + i * out_step, r[4][i]);
        return;
    }
#endif
#if defined(__AVX2__)
    if constexpr (sizeof(T) == 4 && SIDE == 8) {
        // Loading the two halves from different rows leaves only in-lane shuffles to do.
        DG_UNROLL
        for (int half = 0; half < 8; half += 4) {
            __m256 r[4];
            DG_UNROLL
            for (int i = 0; i < 4; i++)
                r[i] = _mm256_loadu2_m128(source + (i + 4) * source_step + half, source + i * source_step + half);
            __m256 low[2] = {_mm256_unpacklo_ps(r[0], r[1]), _mm256_unpacklo_ps(r[2], r[3])};
            __m256 high[2] = {_mm256_unpackhi_ps(r[0], r[1]), _mm256_unpackhi_ps(r[2], r[3])};
            _mm256_storeu_ps(out + half * out_step, _mm256_shuffle_ps(low[0], low[1], 0x44));
            _mm256_storeu_ps(out + (half + 1) * out_step, _mm256_shuffle_ps(low[0], low[1], 0xee));
            _mm256_storeu_ps(out + (half + 2) * out_step, _mm256_shuffle_ps(high[0], high[1], 0x44));
            _mm256_storeu_ps(out + (half + 3) * out_step, _mm256_shuffle_ps(high[0], high[1], 0xee));
        }
        return;
    }
#endif
#if defined(__x86_64__)
    if constexpr (sizeof(T) < 4) {
        // Each round interleaves the upper rows with the lower ones.
        __m128i r[2][SIDE];
        DG_UNROLL
        for (int i = 0; i < SIDE; i++) r[0][i] = (__m128i)load<16>(source + i * source_step);
        int last = 0;
        DG_UNROLL
        for (int round = 1; round < SIDE; round *= 2, last ^= 1) {
            DG_UNROLL
            for (int i = 0; i < SIDE / 2; i++) {
                const __m128i a = r[last][i], b = r[last][SIDE / 2 + i];
                r[!last][2 * i] = sizeof(T) == 1 ? _mm_unpacklo_epi8(a, b) : _mm_unpacklo_epi16(a, b);
                r[!last][2 * i + 1] = sizeof(T) == 1 ? _mm_unpackhi_epi8(a, b) : _mm_unpackhi_epi16(a, b);
            }
        }
        DG_UNROLL
        for (int i = 0; i < SIDE; i++) _mm_storeu_si128((__m128i*)(out + i * out_step), r[last][i]);
        return;
    }
#endif
    for (int i = 0; i < SIDE; i++)
        for (int j = 0; j < SIDE; j++) out[i * out_step + j] = source[j * source_step + i];
}

// The squares at the edges step back to fit, and copy some elements twice.
template <int SIDE, class T>
DG_INLINE void transpose(T* out, int64_t out_step, const T* source, int64_t source_step, int64_t rows,
                         int64_t columns) {
    for (int64_t next_i = 0; next_i < rows; next_i += SIDE) {
        int64_t i = math::at_most(next_i, rows - SIDE);
        for (int64_t next_j = 0; next_j < columns; next_j += SIDE) {
            int64_t j = math::at_most(next_j, columns - SIDE);
            transpose_square<T, SIDE>(out + i * out_step + j, out_step, source + j * source_step + i, source_step);
        }
    }
}

template <class T>
DG_INLINE void copy_elements(char* out, int64_t out_row, int64_t out_column, const char* source, int64_t row,
                             int64_t column, int64_t rows, int64_t columns) {
    T* to = (T*)out;
    const T* from = (const T*)source;
    if (sizeof(T) == 1 && out_column == 1 && column == COLOURS) {
        for (int64_t i = 0; i < rows; i++)
            copy_loop<Bits<T>>((char*)(to + i * out_row), 1, (char*)(from + i * row), column, columns);
    } else if (columns < 4 && rows > columns) {
        for (int64_t j = 0; j < columns; j++)
            for (int64_t i = 0; i < rows; i++) to[i * out_row + j * out_column] = from[i * row + j * column];
    } else {
        for (int64_t i = 0; i < rows; i++)
            for (int64_t j = 0; j < columns; j++) to[i * out_row + j * out_column] = from[i * row + j * column];
    }
}

// Rows of at most COUNT vectors, of which the last may overlap. Shorter rows take fewer, and then narrower ones.
template <int COUNT, int BYTES>
DG_INLINE void copy_short_rows(char* out, int64_t out_step, const char* source, int64_t step, int64_t rows,
                               int64_t bytes) {
    if constexpr (COUNT > 2) {
        if (bytes <= (COUNT - 1) * BYTES)
            return copy_short_rows<COUNT - 1, BYTES>(out, out_step, source, step, rows, bytes);
    } else if constexpr (BYTES > 1) {
        if (bytes < BYTES) return copy_short_rows<2, BYTES / 2>(out, out_step, source, step, rows, bytes);
    }
    for (; rows > 0; rows--, out += out_step, source += step) {
        // Packing takes short runs from rows that lie far apart.
        if (FETCHES_AHEAD && step >= 512) prefetch(source + 16 * step, bytes);
        DG_UNROLL
        for (int v = 0; v < COUNT; v++) {
            const int64_t at = v + 1 < COUNT ? v * BYTES : bytes - BYTES;
            store(out + at, load<BYTES>(source + at));
        }
    }
}

DG_OUTLINE void copy_rows(char* out, int64_t out_step, const char* source, int64_t step, int64_t rows, int64_t bytes) {
    if (0 < bytes && bytes <= 4 * VECTOR_BYTES)
        return copy_short_rows<4, VECTOR_BYTES>(out, out_step, source, step, rows, bytes);
    for (; rows > 0; rows--, out += out_step, source += step) {
        if (FETCHES_AHEAD && step >= 512 && bytes <= 2048) prefetch(source + 16 * step, bytes);
        bytes > 2048 ? copy_bytes(out, source, bytes) : copy_run<VECTOR_BYTES>(out, source, bytes);
    }
}

template <class T>
void copy_matrix(char* out, int64_t out_row, int64_t out_column, const char* source, int64_t row, int64_t column,
                 int64_t rows, int64_t columns) {
    constexpr int SIDE = (sizeof(T) < 4 ? 16 : 32) / sizeof(T), WIDE = VECTOR_BYTES == 64 && sizeof(T) == 4 ? 16 : SIDE;
    T* to = (T*)out;
    const T* from = (const T*)source;
    if (out_column == 1 && column == 1) {
        copy_rows(out, out_row * int64_t(sizeof(T)), source, row * int64_t(sizeof(T)), rows, columns * sizeof(T));
    } else if (out_column == 1 && row == 1 && rows >= WIDE && columns >= WIDE) {
        transpose<WIDE>(to, out_row, from, column, rows, columns);
    } else if (out_column == 1 && row == 1 && rows >= SIDE && columns >= SIDE) {
        transpose<SIDE>(to, out_row, from, column, rows, columns);
    } else {
        copy_elements<T>(out, out_row, out_column, source, row, column, rows, columns);
    }
}

}  // namespace
