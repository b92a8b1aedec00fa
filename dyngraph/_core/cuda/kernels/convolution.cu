// Convolution: the copies around its matrix product, and the direct form for filters with few channels.
// A column is one output pixel of one image. `pixels` leads to each column of the output's first channel.
#include "block.h"
#include "packs.h"

namespace {

struct Tap {
    i64 offsets[3];  // from the window's corner
};

template <class Visit>
DG_INLINE void for_each_tap(const Windows& g, Visit visit) {
#pragma unroll 1
    for (i64 d = 0; d < g.size[0]; d++)
#pragma unroll 1
        for (i64 h = 0; h < g.size[1]; h++)
#pragma unroll 1
            for (i64 w = 0; w < g.size[2]; w++) visit(Tap{{d * g.dilation[0], h * g.dilation[1], w * g.dilation[2]}});
}

DG_INLINE i64 volume(const long long* sizes) { return sizes[0] * sizes[1] * sizes[2]; }

// A column's window.
struct Patch {
    i64 corner[3], image;

    Patch() = default;
    DG_INLINE Patch(const Windows& g, i64 column) : image(column) {
#pragma unroll
        for (int axis = 2; axis >= 0; axis--)
            corner[axis] = split(image, g.output[axis]) * g.stride[axis] - g.padding[axis];
    }

    DG_INLINE T read(const Filters& job, const E* x, i64 channel, Tap tap) const {
        i64 offset = image * job.groups * job.inputs + channel;
        bool is_inside = image < job.images;
#pragma unroll
        for (int axis = 0; axis < 3; axis++) {
            const i64 at = corner[axis] + tap.offsets[axis];
            is_inside &= u64(at) < u64(job.windows.input[axis]);
            offset = offset * job.windows.input[axis] + at;
        }
        return is_inside ? widen(x[offset]) : T(0);
    }
};

DG_INLINE T term(const Filters& job, T left, T image) {
    return job.chained == 1 ? chained(left, image) : job.chained == 2 ? chained(image, left) : left * image;
}

// Up to `left` columns of one channel.
struct Stretch {
    const DeviceStream& pixels;
    E* channel;
    i64 column, left, offset;

    DG_INLINE Stretch(const DeviceStream& pixels, i64 channel_offset, i64 column, i64 left)
        : pixels(pixels), channel((E*)pixels.data + channel_offset), column(column), left(left),
          offset(offset_of(pixels, column)) {}

    DG_INLINE bool is_adjacent() const {
        return left >= PACK && offset_of(pixels, column + PACK - 1) == offset + PACK - 1;
    }

    DG_INLINE Pack read() const {
        if (is_adjacent()) return read_pack(channel + offset, PACK);
        Pack pack = {};
        DG_LANES(lane) if (lane < left) pack[lane] = widen(channel[offset_of(pixels, column + lane)]);
        return pack;
    }

    DG_INLINE void write(const Pack& pack) const {
        if (is_adjacent()) return write_pack(channel + offset, PACK, pack);
        DG_LANES(lane) if (lane < left) assign(channel[offset_of(pixels, column + lane)], pack[lane]);
    }
};

}  // namespace

// These three cover `columns` columns from `first` on, in matrices whose rows are aligned and `step` apart.

// out is (channels, taps, columns).
DG_KERNEL unfold(E* out, const E* x, const DG_CONSTANT Filters job, i64 first, i64 columns, i64 step) {
    DG_EACH(i, job.groups * job.inputs * packs_in(columns)) {
        i64 channel = i;
        const i64 column = split(channel, packs_in(columns)) * PACK;
        Patch patches[PACK];
        DG_LANES(lane) patches[lane] = Patch(job.windows, first + column + lane);
        E* to = out + channel * volume(job.windows.size) * step + column;
        for_each_tap(job.windows, [&](Tap tap) {
            Pack pack;
            DG_LANES(lane) pack[lane] = patches[lane].read(job, x, channel, tap);
            write_aligned(to, pack);
            to += step;
        });
    }
}

// `matrix` is (channels, columns). With a bias it is of the compute type, so that the sum is rounded once.
DG_KERNEL write_columns(const DG_CONSTANT DeviceStream pixels, i64 channel_step, const char* matrix, const E* bias,
                        i64 channels, i64 first, i64 columns, i64 step) {
    DG_EACH(i, channels * packs_in(columns)) {
        i64 channel = i;
        const i64 column = split(channel, packs_in(columns)) * PACK, at = channel * step + column;
        Pack pack = bias ? read_aligned((const T*)matrix + at) : read_aligned((const E*)matrix + at);
        DG_LANES(lane) if (bias) pack[lane] += widen(bias[channel]);
        Stretch(pixels, channel * channel_step, first + column, columns - column).write(pack);
    }
}

DG_KERNEL read_columns(const DG_CONSTANT DeviceStream pixels, i64 channel_step, E* matrix, i64 channels, i64 first,
                       i64 columns, i64 step) {
    DG_EACH(i, channels * packs_in(columns)) {
        i64 channel = i;
        const i64 column = split(channel, packs_in(columns)) * PACK;
        const Stretch stretch(pixels, channel * channel_step, first + column, columns - column);
        write_aligned(matrix + channel * step + column, stretch.read());
    }
}

// A thread for each element of the output. With `mends` it recomputes only the NaNs, without the gradient's zeros.
DG_KERNEL convolve_directly(const DG_CONSTANT DeviceStream out, const E* x, const E* weight, const E* bias,
                            const DG_CONSTANT Filters job, i64 mends) {
    const i64 plane = volume(job.windows.output), channels = job.groups * job.outputs;
    DG_EACH(i, job.images * channels * plane) {
        E& element = ((E*)out.data)[offset_of(out, i)];
        if (mends && widen(element) == widen(element)) continue;
        i64 image = i;
        const i64 pixel = split(image, plane), channel = split(image, channels);
        const Patch patch(job.windows, image * plane + pixel);
        const E* factor = weight + channel * job.inputs * volume(job.windows.size);
        i64 group = channel;
        split(group, job.outputs);
        T total = 0;
        for (i64 input = group * job.inputs; input < (group + 1) * job.inputs && total == total; input++)
            for_each_tap(job.windows, [&](Tap tap) {
                total += term(job, widen(*factor++), patch.read(job, x, input, tap));
            });
        assign(element, bias ? total + widen(bias[channel]) : total);
    }
}

// A block has one pair of channels and one chunk of the columns. out is (groups, outputs, inputs, taps, chunks).
DG_KERNEL correlate_directly(T* out, const E* x, const E* grad, const DG_CONSTANT Filters job, i64 chunks) {
    const i64 plane = volume(job.windows.output), channels = job.groups * job.outputs;
    DG_EACH_BLOCK(unit, channels * job.inputs * chunks) {
        const i64 chunk = unit % chunks, pair = unit / chunks, channel = pair / job.inputs;
        const i64 input = channel / job.outputs * job.inputs + pair % job.inputs;
        Patch patches[DG_KEPT];
        T g[DG_KEPT];
#pragma unroll
        for (int k = 0; k < DG_KEPT; k++) {
            const i64 column = (chunk * DG_KEPT + k) * blockDim.x + threadIdx.x;
            patches[k] = Patch(job.windows, column);
            const i64 image = patches[k].image;
            g[k] = image < job.images ? widen(grad[(image * (channels - 1) + channel) * plane + column]) : T(0);
        }
        T* to = out + pair * volume(job.windows.size) * chunks + chunk;
        for_each_tap(job.windows, [&](Tap tap) {
            T total = 0;
#pragma unroll
            for (int k = 0; k < DG_KEPT; k++) total += term(job, g[k], patches[k].read(job, x, input, tap));
            total = block_fold<Sum>(total);
            if (threadIdx.x == 0) *to = total;
            to += chunks;
        });
    }
}

// Recomputes the NaNs of a weight's gradient, without the gradient's zeros.
DG_KERNEL mend_weight_gradient(E* out, const E* x, const E* grad, const DG_CONSTANT Filters job) {
    const Windows& g = job.windows;
    const i64 plane = volume(g.output), channels = job.groups * job.outputs;
    DG_EACH(i, channels * job.inputs * volume(g.size)) {
        if (widen(out[i]) == widen(out[i])) continue;
        i64 channel = i;
        Tap tap;
#pragma unroll
        for (int axis = 2; axis >= 0; axis--) tap.offsets[axis] = split(channel, g.size[axis]) * g.dilation[axis];
        const i64 within = split(channel, job.inputs), input = channel / job.outputs * job.inputs + within;
        double total = 0;
        for (i64 column = 0; column < job.images * plane && total == total; column++) {
            const Patch patch(g, column);
            const T left = widen(grad[(patch.image * (channels - 1) + channel) * plane + column]);
            total += term(job, left, patch.read(job, x, input, tap));
        }
        assign(out[i], T(total));
    }
}
