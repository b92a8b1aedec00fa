// Casts and strided copies.
#pragma once
#include <string.h>

#include <type_traits>

#include "../../scalar/casts.h"
#include "table.h"
#include "vector.h"

namespace {

// 32 bytes of T, from as many elements of a type that may be narrower.
template <class T, class Stored>
DG_INLINE Vector<T, 32> load_as(const Stored* address) {
    if constexpr (std::is_same_v<T, Stored>) return load<32>(address);
#if defined(__AVX2__)
    else if constexpr (std::is_same_v<Stored, Half>) return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i*)address));
    else if constexpr (std::is_same_v<Stored, BFloat>) {
        // One shuffle within the halves both spreads and shifts. A byte of 0x80 gives zero.
        const __m256i upper = _mm256_setr_epi32(0x01008080, 0x03028080, 0x05048080, 0x07068080, 0x09088080, 0x0b0a8080,
                                                0x0d0c8080, 0x0f0e8080);
        return (__m256)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i*)address)), upper);
    }
#endif
    Vector<T, 32> wide;
    for (unsigned lane = 0; lane < 32 / sizeof(T); lane++) wide[lane] = number(address[lane]);
    return wide;
}

// Returns how many elements an instruction has converted.
template <class To, class From>
DG_INLINE int64_t cast_vectors(To* to, const From* from, int64_t n) {
    int64_t i = 0;
#if defined(__AVX512F__)
    if constexpr (std::is_same_v<To, float> && std::is_same_v<From, Half>)
        for (; i + 16 <= n; i += 16)
            _mm512_storeu_ps(to + i, _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i*)(from + i))));
    if constexpr (std::is_same_v<To, Half> && std::is_same_v<From, float>)
        for (; i + 16 <= n; i += 16)
            _mm256_storeu_si256((__m256i*)(to + i), _mm512_cvtps_ph(_mm512_loadu_ps(from + i), 0));
#endif
#if defined(__F16C__)
    constexpr bool SHUFFLES = std::is_same_v<From, BFloat> && VECTOR_BYTES == 32;
    if constexpr (std::is_same_v<To, float> && (std::is_same_v<From, Half> || SHUFFLES)) {
        _Pragma("GCC unroll 4")
        for (; i + 8 <= n; i += 8) store(to + i, load_as<float>(from + i));
    }
    if constexpr (std::is_same_v<To, Half> && std::is_same_v<From, float>)
        for (; i + 8 <= n; i += 8) _mm_storeu_si128((__m128i*)(to + i), _mm256_cvtps_ph(_mm256_loadu_ps(from + i), 0));
    if constexpr (std::is_same_v<To, Half> && std::is_same_v<From, double>)
        for (; i + 4 <= n; i += 4)
            _mm_storel_epi64((__m128i*)(to + i), _mm_cvtps_ph(_mm256_cvtpd_ps(_mm256_loadu_pd(from + i)), 0));
#endif
    return i;
}

// A type of the same size whose loops vectorise.
template <class T, class Large = std::conditional_t<sizeof(T) == 4, u32, std::conditional_t<sizeof(T) == 8, u64, T>>>
using Bits = std::conditional_t<sizeof(T) == 1, unsigned char, std::conditional_t<sizeof(T) == 2, short, Large>>;

// Only AVX-512 converts vectors between int64 and floats. Most numbers fit int32, which every set converts.
template <class To, class From, class Number = decltype(number(From()))>
constexpr bool GOES_THROUGH_INT32 =
    VECTOR_BYTES < 64 && ((std::is_integral_v<To> && std::is_floating_point_v<Number>) ||
                          (std::is_same_v<From, i64> && std::is_floating_point_v<decltype(number(To()))>));

// Eight numbers without their fractions. One that does not fit gives the lowest value.
template <class From>
DG_INLINE Vector<i32, 32> load_truncated(const From* from) {
#if defined(__AVX2__)
    if constexpr (std::is_same_v<From, double>)
        return (Vector<i32, 32>)_mm256_set_m128i(_mm256_cvttpd_epi32(load<32>(from + 4)),
                                                 _mm256_cvttpd_epi32(load<32>(from)));
    else return (Vector<i32, 32>)_mm256_cvttps_epi32(load_as<float>(from));
#else
    Vector<i32, 32> whole;
    for (int lane = 0; lane < 8; lane++) {
        const auto value = number(from[lane]);
        whole[lane] = i32(choose(math::fabs(value) < 0x1p31f, value, decltype(value)(-0x1p31f)));
    }
    return whole;
#endif
}

// These two return how many elements they have converted. They stop at a stretch with one that does not fit.
constexpr int64_t CHECKED = 256;

template <class To, class From>
DG_INLINE int64_t truncate_through_int32(To* __restrict to, const From* __restrict from, int64_t n) {
    n &= -8;
    for (int64_t start = 0; start < n; start += CHECKED) {
        const int64_t count = math::at_most(n - start, CHECKED);
        i32 wholes[CHECKED];
        Vector<i32, 32> misfits = {};
        _Pragma("GCC unroll 2")
        for (int64_t i = 0; i < count; i += 8) {
            const Vector<i32, 32> whole = load_truncated(from + start + i);
            misfits |= whole == INT32_MIN;
            store((std::is_same_v<To, i32> ? (i32*)to + start : wholes) + i, whole);
        }
        const auto halves = (Vector<u64, 32>)misfits;
        if (halves[0] | halves[1] | halves[2] | halves[3]) return start;
        for (int64_t i = 0; i < count && !std::is_same_v<To, i32>; i++) to[start + i] = To(wholes[i]);
    }
    return n;
}

template <class To>
DG_INLINE int64_t round_through_int32(To* __restrict to, const i64* __restrict from, int64_t n) {
    for (int64_t start = 0; start < n; start += CHECKED) {
        u64 misfits = 0;
        const int64_t end = math::at_most(start + CHECKED, n);
        DG_INDEPENDENT
        for (int64_t i = start; i < end; i++) {
            misfits |= (u64(from[i]) + (1u << 31)) >> 32;
            to[i] = cast<To>(i32(from[i]));
        }
        if (misfits) return start;
    }
    return n;
}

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

template <class To, class From>
void cast_loop(char* out, int64_t out_step, const char* source, int64_t source_step, int64_t n) {
    // Vectors are not worth their code between a complex type and a small one.
    constexpr bool RARE = (IS_COMPLEX<To> && sizeof(From) < 4) || (IS_COMPLEX<From> && sizeof(To) < 4);
    constexpr bool IS_DECODING = std::is_same_v<To, float> && std::is_same_v<From, unsigned char>;
    To* __restrict to = (To*)out;
    const From* __restrict from = (const From*)source;
    if (out_step == 1 && source_step == 1 && !RARE) {
        int64_t done = cast_vectors(to, from, n);
        if constexpr (GOES_THROUGH_INT32<To, From> && std::is_integral_v<To>) done = truncate_through_int32(to, from, n);
        else if constexpr (GOES_THROUGH_INT32<To, From>) done = round_through_int32(to, from, n);
        DG_INDEPENDENT
        for (int64_t i = done; i < n; i++) to[i] = cast<To>(from[i]);
    } else if (IS_DECODING && out_step == 1 && source_step == COLOURS) {
        for (int64_t i = 0; i < n; i++) to[i] = cast<To>(from[COLOURS * i]);
    } else if (out_step == 1 && source_step == 0) {
        fill_loop((Bits<To>*)to, bits_as<Bits<To>>(cast<To>(*from)), n);
    } else {
        for (int64_t i = 0; i < n; i++) {
            to[i * out_step] = cast<To>(from[i * source_step]);
            __asm__("");  // one plain loop is enough
        }
    }
}

template <class To, class From>
constexpr CastLoop loop_between() {
    if constexpr (std::is_same_v<To, From>) return copy_loop<Bits<To>>;
    else return cast_loop<To, From>;
}

template <class T>
void install_casts(Loops* loops) {
    loops->itemsize = sizeof(T);
#define DG_INSTALL(dtype, Element) \
    loops->load[dtype] = loop_between<T, Element>(); \
    loops->store[dtype] = loop_between<Element, T>();
    DG_EACH_DTYPE(DG_INSTALL)
#undef DG_INSTALL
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

// Rows of at most COUNT vectors, of which the last may overlap. Shorter rows take fewer vectors, and then narrower ones.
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
