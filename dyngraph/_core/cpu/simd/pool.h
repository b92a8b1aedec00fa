// Pooling over consecutive planes of three spatial axes.
#pragma once
#include <utility>

#include "copy.h"

namespace {

template <class Visit>
DG_INLINE void for_each_window(const Plane& plane, Visit visit) {
    int64_t index = 0;
    for (int64_t d = 0; d < plane.output[0]; d++)
        for (int64_t h = 0; h < plane.output[1]; h++)
            for (int64_t w = 0; w < plane.output[2]; w++)
                visit(index++, plane.spans[0][d], plane.spans[1][h], plane.spans[2][w]);
}

template <class Visit>
DG_INLINE void for_each_tap(const Plane& plane, Span depth, Span height, Span width, Visit visit) {
    for (int64_t d = depth.begin; d < depth.end; d += plane.dilation[0])
        for (int64_t h = height.begin; h < height.end; h += plane.dilation[1])
            for (int64_t w = width.begin; w < width.end; w += plane.dilation[2])
                visit((d * plane.input[1] + h) * plane.input[2] + w);
}

// The first maximum wins, and any NaN beats it.
template <class T>
DG_OUTLINE void max_of_window(T* out, int64_t* position, const T* x, const Plane& plane, Span depth, Span height,
                              Span width) {
    T best = -math::INF;
    int64_t where = (depth.begin * plane.input[1] + height.begin) * plane.input[2] + width.begin, nan = -1;
    for_each_tap(plane, depth, height, width, [&](int64_t tap) {
        where += (tap - where) & -int64_t(x[tap] > best);
        best = math::at_least(best, x[tap]);
        if (__builtin_expect(x[tap] != x[tap], 0)) nan = tap;
    });
    *out = nan < 0 ? best : x[nan];
    *position = nan < 0 ? where : nan;
}

// Every STRIDE-th of the elements of STRIDE vectors, from the FIRST on.
template <int STRIDE, int FIRST, class T, int... LANE>
DG_INLINE Vector<T> load_every(const T* x, std::integer_sequence<int, LANE...>) {
    constexpr int WIDTH = sizeof...(LANE);
    const Vector<T> low = load(x), high = load(x + (STRIDE - 1) * WIDTH);
    return Vector<T>{(FIRST + STRIDE * LANE < WIDTH ? low : high)[(FIRST + STRIDE * LANE) % WIDTH]...};
}

template <class V>
DG_INLINE void store_widened(int64_t* to, V vector) {
#if defined(__AVX2__)
    if constexpr (sizeof(vector[0]) == 4) {
        Vector<i32, 16> parts[sizeof(V) / 16];
        __builtin_memcpy(parts, &vector, sizeof(V));
        for (unsigned i = 0; i < sizeof(V) / 16; i++) store((i64*)to + 4 * i, _mm256_cvtepi32_epi64((__m128i)parts[i]));
        return;
    }
#endif
    for (unsigned lane = 0; lane < sizeof(V) / sizeof(vector[0]); lane++) to[lane] = vector[lane];
}

// A lane takes one of a row's windows. The lanes past its end write to later rows, which come in their turn.
template <int SIZE, int STRIDE, class T>
DG_OUTLINE void max_pool_along(T* out, int64_t* positions, const T* x, const Plane& plane, int64_t planes) {
    constexpr int WIDTH = VECTOR_BYTES / sizeof(T);
    constexpr auto LANES = std::make_integer_sequence<int, WIDTH>();
    using Positions = decltype(Vector<T>{} > Vector<T>{});
    using Position = decltype(+Positions{}[0]);
    const int64_t length = plane.input[2], windows = plane.output[2], padding = plane.padding;
    const int64_t inputs = plane.input[1] * length, rows = plane.output[1];
    const T *const first = x, *const last = x + planes * inputs, *const end = out + planes * rows * windows;
    Positions lanes;
    for (int lane = 0; lane < WIDTH; lane++) lanes[lane] = lane * STRIDE - padding;
    for (; x < last; x += inputs) {
        for (const Span* height = plane.spans[1]; height < plane.spans[1] + rows; height++) {
            const int64_t top = height->begin * length, bottom = height->end * length;
            // There, whole vectors would reach outside the operands.
            const bool at_edge = x - first + top < padding || last - x - bottom < 2 * SIZE + STRIDE * WIDTH ||
                                 end - out < windows + WIDTH;
            for (int64_t w = 0; at_edge && w < windows; w++)
                max_of_window(out + w, positions + w, x, plane, *plane.spans[0], *height, plane.spans[2][w]);
            for (int64_t w = 0; !at_edge && w < windows; w += WIDTH) {
                const Positions begins = lanes + Position(w * STRIDE);
                Positions where = (begins > 0 ? begins : Positions{}) + Position(top);
                Vector<T> best = broadcast(T(-math::INF));
                for (int64_t row = top; row < bottom; row += length) {
                    const T* taps = x + row + w * STRIDE - padding;
                    DG_UNROLL
                    for (int tap = 0; tap < SIZE; tap++) {
                        const auto value = tap % STRIDE ? load_every<STRIDE, STRIDE - 1>(taps + tap - 1, LANES)
                                                        : load_every<STRIDE, 0>(taps + tap, LANES);
                        const Positions inside = (begins > -tap - 1) & (begins < Position(length - tap));
                        const Positions wins = ((value > best) | (value != value)) & inside;
                        best = wins ? value : best;
                        where = wins ? begins + Position(row + tap) : where;
                    }
                }
                store(out + w, best);
                store_widened(positions + w, where);
            }
            out += windows, positions += windows;
        }
    }
}

// The usual windows go along their rows, if those are long enough. Otherwise a lane takes a plane.
template <class T>
void max_pool(char* out, int64_t* positions, const char* source, const Plane* geometry, int64_t planes) {
    constexpr int WIDTH = VECTOR_BYTES / sizeof(T);
    const Plane plane = *geometry;
    const int64_t inputs = plane.input[0] * plane.input[1] * plane.input[2];
    const int64_t outputs = plane.output[0] * plane.output[1] * plane.output[2];
    const bool is_flat = plane.input[0] * plane.output[0] == 1 && plane.spans[0]->end == 1;
    if (is_flat && plane.dilation[1] * plane.dilation[2] == 1 && 4 * plane.output[2] > WIDTH && inputs < 1 << 30) {
        auto along = plane.size == 2 && plane.stride == 2   ? max_pool_along<2, 2, T>
                     : plane.size == 3 && plane.stride == 2 ? max_pool_along<3, 2, T>
                     : plane.size == 3 && plane.stride == 1 ? max_pool_along<3, 1, T>
                                                            : nullptr;
        if (along) return along((T*)out, positions, (const T*)source, plane, planes);
    }
    const int64_t share = outputs ? WIDTH * inputs / outputs : 0;
    for (int64_t first = 0; first < planes; first += WIDTH) {
        const int count = math::at_most<int64_t>(planes - first, WIDTH);
        if (count <= WIDTH / 4) {
            for (; first < planes; first++)
                for_each_window(plane, [&](int64_t index, Span depth, Span height, Span width) {
                    max_of_window((T*)out + first * outputs + index, positions + first * outputs + index,
                                  (const T*)source + first * inputs, plane, depth, height, width);
                });
            return;
        }
        const T* x[WIDTH];
        for (int lane = 0; lane < WIDTH; lane++)
            x[lane] = (const T*)source + (first + (lane < count ? lane : 0)) * inputs;
        for_each_window(plane, [&](int64_t index, Span depth, Span height, Span width) {
            // Each window fetches its share of the next planes.
            prefetch(x[0] + WIDTH * inputs + index * share, share);
            prefetch((T*)out + (first + WIDTH) * outputs + index * WIDTH, WIDTH);
            prefetch(positions + (first + WIDTH) * outputs + index * WIDTH, WIDTH);
            Vector<T> best = broadcast(T(-math::INF));
            using Positions = decltype(best > best);
            using Position = decltype(+Positions{}[0]);
            Positions where =
                Positions{} + Position((depth.begin * plane.input[1] + height.begin) * plane.input[2] + width.begin);
            for_each_tap(plane, depth, height, width, [&](int64_t tap) {
                Vector<T> value;
                DG_UNROLL
                for (int lane = 0; lane < WIDTH; lane++) value[lane] = x[lane][tap];
                Positions wins = (value > best) | (value != value);
                best = wins ? value : best;
                where = wins ? Positions{} + Position(tap) : where;
            });
            for (int lane = 0; lane < count; lane++) {
                ((T*)out)[(first + lane) * outputs + index] = best[lane];
                positions[(first + lane) * outputs + index] = where[lane];
            }
        });
    }
}

// Backward, it adds y's shares to x.
template <class T>
void average_pool(char* pooled, char* unpooled, const Plane* geometry, int64_t planes, bool backward) {
    const Plane plane = *geometry;
    T *y = (T*)pooled, *x = (T*)unpooled;
    for (int64_t done = 0; done < planes; done++) {
        for_each_window(plane, [&](int64_t index, Span depth, Span height, Span width) {
            double divisor = plane.divisor ? plane.divisor : depth.counted * height.counted * width.counted;
            if (backward) {
                T share = y[index] / T(divisor);
                for_each_tap(plane, depth, height, width, [&](int64_t tap) { x[tap] += share; });
            } else {
                double total = 0;
                for_each_tap(plane, depth, height, width, [&](int64_t tap) { total += x[tap]; });
                y[index] = T(total / divisor);
            }
        });
        x += plane.input[0] * plane.input[1] * plane.input[2];
        y += plane.output[0] * plane.output[1] * plane.output[2];
    }
}

}  // namespace
