// Reading images at the points of a grid, and both gradients. The taps of a block of points serve all channels.
#pragma once
#include "resample.h"

namespace {

enum { BILINEAR, NEAREST_TAP, BICUBIC };  // as in nn/functional/grid.py
enum { ZEROS, BORDER, REFLECTION };
constexpr int GRID_BLOCK = 64;

struct Grid {
    char *out, *by_x, *by_grid;  // with a gradient, `out` is the result's
    const char *x, *grid;
    int64_t channels, points, area, sizes[3];  // in the order of a point's coordinates
    int dtype, rank, mode, padding;
    bool align_corners;
};

// Moves a place to where the padding takes its value from, and returns the slope of that.
template <class T>
DG_INLINE T fold_place(const Grid& job, T& place, i64 size) {
    if (job.padding == ZEROS) return 1;
    const T low = job.align_corners ? 0 : -0.5, span = T(size - job.align_corners);
    T slope = 1;
    if (job.padding == REFLECTION && span) {
        const T turn = math::remainder(place - low, 2 * span);
        slope = turn > span ? -1 : 1;
        place = (turn > span ? 2 * span - turn : turn) + low;
    }
    if (!(place <= 0 || place >= size - 1)) return slope;
    place = place <= 0 ? 0 : T(size - 1);
    return 0;
}

// A tap outside has a weight of zero, and reads the first element.
template <class T>
struct AxisTaps {
    i64 places[4];
    T weights[4], slopes[4];

    void find(const Grid& job, T coordinate, i64 size, int count) {
        T place = job.align_corners ? (coordinate + 1) / 2 * T(size - 1) : ((coordinate + 1) * T(size) - 1) / 2;
        const T slope = T(size - job.align_corners) / 2 * (count == 4 ? 1 : fold_place(job, place, size));
        const T below = count == 1 ? math::rint(place) : math::floor(place), share = place - below;
        for (int t = 0; t < count; t++) {
            T tap = below + T(t - (count == 4)), weight = share * 0 + 1, rise = 0;
            if (count == 2) {
                weight = t ? share : 1 - share;
                rise = t ? 1 : -1;
            } else if (count == 4) {
                const T a = -0.75, d = t < 2 ? share + T(1 - t) : T(t - 1) - share;
                weight = cubic(a, d) + share * 0;
                rise = (t % 3 ? (3 * (a + 2) * d - 2 * (a + 3)) * d : a * (d - 2) * (3 * d - 4)) * (t < 2 ? 1 : -1);
                fold_place(job, tap, size);
            }
            const bool inside = tap >= 0 && tap < T(size), counts = inside || coordinate != coordinate;
            places[t] = inside ? math::at_most(i64(tap), size - 1) : 0;
            weights[t] = counts ? weight : 0;
            slopes[t] = counts ? rise * slope : 0;
        }
    }
};

template <class T, int TAPS>
struct PointBlock {
    AxisTaps<T> axes[GRID_BLOCK][3];
    i64 offsets[GRID_BLOCK][TAPS], count, first_point, first_value, first_plane;
    T weights[GRID_BLOCK][TAPS];
    static constexpr int BITS = TAPS == 16 ? 2 : TAPS > 1, RANK = TAPS == 8 ? 3 : 2;

    static int tap_along(int tap, int axis) { return tap >> BITS * axis & ((1 << BITS) - 1); }

    PointBlock(const Grid& job, i64 image, i64 start)
        : count(math::at_most<i64>(GRID_BLOCK, job.points - start)), first_point(image * job.points + start),
          first_value(image * job.channels * job.points + start), first_plane(image * job.channels * job.area) {
        const int rank = TAPS == 1 ? job.rank : RANK;
        for (i64 i = 0; i < count; i++) {
            for (int d = 0; d < rank; d++)
                axes[i][d].find(job, ((const T*)job.grid)[(first_point + i) * rank + d], job.sizes[d], 1 << BITS);
            for (int k = 0; k < TAPS; k++) {
                offsets[i][k] = 0, weights[i][k] = 1;
                for (int d = rank - 1; d >= 0; d--) {
                    offsets[i][k] = offsets[i][k] * job.sizes[d] + axes[i][d].places[tap_along(k, d)];
                    weights[i][k] *= axes[i][d].weights[tap_along(k, d)];
                }
            }
        }
    }

    // Calls visit(the point, the offset of the channel's plane, the point's value in that channel).
    template <class Visit>
    DG_INLINE void each_value(const Grid& job, Visit visit) const {
        for (i64 c = 0, n = count; c < job.channels; c++) {
            T* values = (T*)job.out + first_value + c * job.points;
            for (i64 i = 0, plane = first_plane + c * job.area; i < n; i++) visit(i, plane, values[i]);
        }
    }

    void read(const Grid& job) const {
        each_value(job, [&, x = (const T*)job.x](i64 i, i64 plane, T& value) {
            T sum = 0;
            for (int k = 0; k < TAPS; k++) sum += weights[i][k] * x[plane + offsets[i][k]];
            // A weight of zero may have met an infinity.
            if (sum != sum) {
                sum = 0;
                for (int k = 0; k < TAPS; k++) sum += chained(weights[i][k], x[plane + offsets[i][k]]);
            }
            value = sum;
        });
    }

    void add_to_image(const Grid& job) const {
        each_value(job, [&, by_x = (T*)job.by_x](i64 i, i64 plane, T g) {
            if (g - g != 0)
                for (int k = 0; k < TAPS; k++) by_x[plane + offsets[i][k]] += chained(weights[i][k], g);
            else if (g != 0)
                for (int k = 0; k < TAPS; k++) by_x[plane + offsets[i][k]] += weights[i][k] * g;
        });
    }

    void move_points(const Grid& job) const {
        T sums[GRID_BLOCK][TAPS] = {};
        each_value(job, [&, x = (const T*)job.x](i64 i, i64 plane, T g) {
            if (g != 0)
                for (int k = 0; k < TAPS; k++) sums[i][k] += g * x[plane + offsets[i][k]];
        });
        for (i64 i = 0; i < count; i++)
            for (int moved = 0; moved < job.rank; moved++) {
                T total = 0;
                for (int k = 0; TAPS > 1 && k < TAPS; k++) {
                    T slope = 1;
                    for (int d = 0; d < RANK; d++)
                        slope *= (d == moved ? axes[i][d].slopes : axes[i][d].weights)[tap_along(k, d)];
                    total += sums[i][k] == 0 ? 0 : chained(slope, sums[i][k]);
                }
                ((T*)job.by_grid)[(first_point + i) * job.rank + moved] = total;
            }
    }
};

// A unit is a block of an image's points or, for the gradients, all of them.
template <class T, int TAPS>
void sample_unit(const Grid& job, i64 unit) {
    const i64 blocks = (job.points + GRID_BLOCK - 1) / GRID_BLOCK, values = job.channels * job.area;
    if (!job.by_x && !job.by_grid) return PointBlock<T, TAPS>(job, unit / blocks, unit % blocks * GRID_BLOCK).read(job);
    if (job.by_x) __builtin_memset((T*)job.by_x + unit * values, 0, values * sizeof(T));
    for (i64 start = 0; start < job.points; start += GRID_BLOCK) {
        const PointBlock<T, TAPS> block(job, unit, start);
        if (job.by_x) block.add_to_image(job);
        if (job.by_grid) block.move_points(job);
    }
}

void sample_units(void* data, int64_t begin, int64_t end, char*) {
    const Grid& job = *(Grid*)data;
    with_float(job.dtype, [&](auto zero) {
        using T = decltype(zero);
        auto linear = job.rank == 2 ? sample_unit<T, 4> : sample_unit<T, 8>;
        auto sample = job.mode == BILINEAR ? linear : job.mode == BICUBIC ? sample_unit<T, 16> : sample_unit<T, 1>;
        for (i64 unit = begin; unit < end; unit++) sample(job, unit);
    });
}

}  // namespace
