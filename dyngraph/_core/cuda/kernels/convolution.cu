// The copies around a convolution's matrix product. A column is one pixel of one image, and a call covers `columns`
// of them from `first`.

// out is (channels, taps, columns).
DG_KERNEL unfold(T* out, const T* x, const DG_CONSTANT Windows g, i64 channels, i64 first, i64 columns) {
    const i64 plane = g.input[0] * g.input[1] * g.input[2];
    DG_EACH(i, channels * columns) {
        i64 corner[3], image = first + i % columns;
#pragma unroll
        for (int axis = 2; axis >= 0; axis--) {
            corner[axis] = image % g.output[axis] * g.stride[axis] - g.padding[axis];
            image /= g.output[axis];
        }
        const T* source = x + (image * channels + i / columns) * plane;
        T* to = out + i / columns * g.size[0] * g.size[1] * g.size[2] * columns + i % columns;
        for (i64 a = 0, d = corner[0]; a < g.size[0]; a++, d += g.dilation[0])
            for (i64 b = 0, h = corner[1]; b < g.size[1]; b++, h += g.dilation[1])
                for (i64 c = 0, w = corner[2]; c < g.size[2]; c++, w += g.dilation[2], to += columns) {
                    bool inside = u64(d) < u64(g.input[0]) && u64(h) < u64(g.input[1]) && u64(w) < u64(g.input[2]);
                    *to = inside ? source[(d * g.input[1] + h) * g.input[2] + w] : T(0);
                }
    }
}

// `pixels` leads to each column of an output's first channel, and `matrix` is (channels, columns).
DG_KERNEL write_columns(const DG_CONSTANT DeviceStream pixels, i64 channel_step, const T* matrix, const T* bias,
                        i64 channels, i64 first, i64 columns) {
    DG_EACH(i, channels * columns) {
        T value = bias ? matrix[i] + bias[i / columns] : matrix[i];
        ((T*)pixels.data)[offset_of(pixels, first + i % columns) + i / columns * channel_step] = value;
    }
}

DG_KERNEL read_columns(const DG_CONSTANT DeviceStream pixels, i64 channel_step, T* matrix, i64 channels, i64 first,
                       i64 columns) {
    DG_EACH(i, channels * columns)
        matrix[i] = ((const T*)pixels.data)[offset_of(pixels, first + i % columns) + i / columns * channel_step];
}
