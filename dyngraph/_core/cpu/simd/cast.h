// Casts between any two dtypes.
#pragma once
#include "copy.h"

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
        const __m256i twice = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i*)address));
        return (__m256)_mm256_shuffle_epi8(twice, upper);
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

template <class To, class From>
void cast_loop(char* out, int64_t out_step, const char* source, int64_t source_step, int64_t n) {
    // Vectors are not worth their code between a complex type and a small one.
    constexpr bool RARE = (IS_COMPLEX<To> && sizeof(From) < 4) || (IS_COMPLEX<From> && sizeof(To) < 4);
    constexpr bool IS_DECODING = std::is_same_v<To, float> && std::is_same_v<From, unsigned char>;
    To* __restrict to = (To*)out;
    const From* __restrict from = (const From*)source;
    if (out_step == 1 && source_step == 1 && !RARE) {
        int64_t done = cast_vectors(to, from, n);
        if constexpr (GOES_THROUGH_INT32<To, From> && std::is_integral_v<To>)
            done = truncate_through_int32(to, from, n);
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

}  // namespace
