// The vector type of the instruction set that is being compiled.
#pragma once
#include <stdint.h>

#include "../../scalar/base.h"
#if defined(__x86_64__)
#include <immintrin.h>
#endif

// Operands are either the same array or apart: the operations copy any that overlap.
#if defined(__clang__)
#define DG_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define DG_INDEPENDENT _Pragma("GCC ivdep")
#endif
#define DG_LAMBDA __attribute__((always_inline))
#define DG_UNROLL _Pragma("GCC unroll 32")

namespace {

// A tile of fewer than TILE_VECTORS has NARROW_ROWS.
#if defined(__AVX512F__)
constexpr int VECTOR_BYTES = 64, TILE_ROWS = 6, TILE_VECTORS = 4, NARROW_ROWS = 8;
#elif defined(__AVX2__)
constexpr int VECTOR_BYTES = 32, TILE_ROWS = 6, TILE_VECTORS = 2, NARROW_ROWS = 6;
#elif defined(__aarch64__)
constexpr int VECTOR_BYTES = 16, TILE_ROWS = 6, TILE_VECTORS = 4, NARROW_ROWS = 6;
#else
constexpr int VECTOR_BYTES = 16, TILE_ROWS = 4, TILE_VECTORS = 2, NARROW_ROWS = 4;
#endif

template <class T, int BYTES>
struct VectorOf {
    typedef T type __attribute__((vector_size(BYTES)));
    typedef T unaligned __attribute__((vector_size(BYTES), aligned(1), may_alias));
};
template <class T, int BYTES = VECTOR_BYTES>
using Vector = typename VectorOf<T, BYTES>::type;

template <int BYTES = VECTOR_BYTES, class T>
DG_INLINE Vector<T, BYTES> load(const T* address) {
    return *(const typename VectorOf<T, BYTES>::unaligned*)address;
}

template <class T, class V>
DG_INLINE void store(T* address, V vector) {
    *(typename VectorOf<T, sizeof(V)>::unaligned*)address = vector;
}

// Fills COUNT elements with the n at `from`, and then with copies of the first.
template <int COUNT, class T>
DG_INLINE void pad(T* to, const T* from, int64_t n) {
#if defined(__AVX512F__)
    if constexpr (sizeof(T) == 4) {
        const __m512 first = _mm512_set1_ps(*from);
        return _mm512_storeu_ps(to, _mm512_mask_loadu_ps(first, (1 << n) - 1, from));
    } else if constexpr (sizeof(T) == 8) {
        const __m512i first = _mm512_set1_epi64(bits_as<i64>(*from));
        for (int i = 0; i < COUNT; i += 8)
            _mm512_storeu_si512(to + i, _mm512_mask_loadu_epi64(first, ((1 << n) - 1) >> i, from + i));
        return;
    }
#endif
    for (int i = 0; i < COUNT; i++) to[i] = from[i < n ? i : 0];
}

// The processor follows a stream by itself, but not a jump to the next row or plane. Any address is harmless.
template <class T>
DG_INLINE void prefetch(const T* address, int64_t count) {
    for (int64_t i = 0; i < count; i += 64 / sizeof(T)) __builtin_prefetch(address + i, 0, 2);
}

// On the server processors that have AVX-512, even a stream is left waiting for memory.
constexpr bool FETCHES_AHEAD = VECTOR_BYTES == 64;
constexpr int STRETCH = 64;

template <class T, class... Others>
DG_INLINE void fetch_ahead(int64_t start, const T* array, const Others*... others) {
    DG_UNROLL
    for (int i = 0; i < STRETCH; i += 64 / sizeof(T)) {
        __builtin_prefetch(array + start + 8 * STRETCH + i);
        (__builtin_prefetch(others + start + 8 * STRETCH + i), ...);
    }
}

// There, this loops over whole stretches, and before each asks for a later one of the arrays. It leaves `start` at the
// elements that remain, which elsewhere are all.
#define DG_EACH_IN_STRETCHES(i, start, n, ...) \
    for (; FETCHES_AHEAD && start + STRETCH <= n && (fetch_ahead(start, __VA_ARGS__), true); start += STRETCH) \
        DG_INDEPENDENT for (int64_t i = start; i != start + STRETCH; i++)

// Subtracting zero keeps the sign of a zero, so it compiles to a plain broadcast.
template <class T>
DG_INLINE Vector<T> broadcast(T value) {
    return value - Vector<T>{};
}

DG_INLINE float multiply_add(float a, float b, float c) { return math::fma(a, b, c); }
DG_INLINE double multiply_add(double a, double b, double c) { return math::fma(a, b, c); }
DG_INLINE i64 multiply_add(i64 a, i64 b, i64 c) { return a * b + c; }

template <class V>
DG_INLINE V multiply_add(V a, V b, V c) {
    DG_UNROLL
    for (unsigned lane = 0; lane < sizeof(V) / sizeof(a[0]); lane++) c[lane] = multiply_add(a[lane], b[lane], c[lane]);
    return c;
}

#define DG_MULTIPLY_ADD(T, BYTES, instruction) \
    DG_INLINE Vector<T, BYTES> multiply_add(Vector<T, BYTES> a, Vector<T, BYTES> b, Vector<T, BYTES> c) { \
        return instruction(a, b, c); \
    }
#if defined(__AVX2__)
DG_MULTIPLY_ADD(float, 32, _mm256_fmadd_ps)
DG_MULTIPLY_ADD(double, 32, _mm256_fmadd_pd)
#endif
#if defined(__AVX512F__)
DG_MULTIPLY_ADD(float, 64, _mm512_fmadd_ps)
DG_MULTIPLY_ADD(double, 64, _mm512_fmadd_pd)
#endif

// total + x in float64, for as many floats as that takes.
DG_INLINE Vector<double> add_widened(Vector<double> total, const float* x) {
#if defined(__AVX512F__)
    return total + _mm512_cvtps_pd(_mm256_loadu_ps(x));
#elif defined(__AVX2__)
    // Conversions keep the adders busy, so the multipliers add. The compiler must not see that the factor is 1.
    Vector<double> one = broadcast(1.0);
    __asm__("" : "+x"(one));
    return _mm256_fmadd_pd(_mm256_cvtps_pd(_mm_loadu_ps(x)), one, total);
#else
    return total + __builtin_convertvector(load<VECTOR_BYTES / 2>(x), Vector<double>);
#endif
}

// The full products of the low halves of 64-bit lanes.
DG_INLINE Vector<u64> widening_multiply(Vector<u64> a, Vector<u64> b) {
#if defined(__AVX512F__)
    return (Vector<u64>)_mm512_mul_epu32((__m512i)a, (__m512i)b);
#elif defined(__AVX2__)
    return (Vector<u64>)_mm256_mul_epu32((__m256i)a, (__m256i)b);
#elif defined(__x86_64__)
    return (Vector<u64>)_mm_mul_epu32((__m128i)a, (__m128i)b);
#else
    return (a & 0xffffffff) * (b & 0xffffffff);
#endif
}

}  // namespace
