// Pooling over consecutive planes of three spatial axes.
#pragma once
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

// For planes that would fill few lanes.
template <class T>
DG_INLINE void max_pool_alone(T* out, int64_t* positions, const T* x, const Plane& plane) {
    for_each_window(plane, [&](int64_t index, Span depth, Span height, Span width) {
        T best = -math::INF;
        int64_t where = (depth.begin * plane.input[1] + height.begin) * plane.input[2] + width.begin, nan = -1;
        for_each_tap(plane, depth, height, width, [&](int64_t tap) {
            where += (tap - where) & -int64_t(x[tap] > best);
            best = math::at_least(best, x[tap]);
            if (__builtin_expect(x[tap] != x[tap], 0)) nan = tap;
        });
        out[index] = nan < 0 ? best : x[nan];
        positions[index] = nan < 0 ? where : nan;
    });
}

// Rows are too short to vectorise along, so a lane takes a plane. The first maximum wins, and any NaN beats it.
template <class T>
void max_pool(char* out, int64_t* positions, const char* source, const Plane* geometry, int64_t planes) {
    constexpr int WIDTH = VECTOR_BYTES / sizeof(T);
    const Plane plane = *geometry;
    const int64_t inputs = plane.input[0] * plane.input[1] * plane.input[2];
    const int64_t outputs = plane.output[0] * plane.output[1] * plane.output[2];
    const int64_t share = outputs ? WIDTH * inputs / outputs : 0;
    for (int64_t first = 0; first < planes; first += WIDTH) {
        const int count = math::at_most<int64_t>(planes - first, WIDTH);
        if (count <= WIDTH / 4) {
            for (; first < planes; first++)
                max_pool_alone((T*)out + first * outputs, positions + first * outputs,
                               (const T*)source + first * inputs, plane);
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
