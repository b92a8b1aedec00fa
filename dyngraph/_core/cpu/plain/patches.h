// Between planes and the columns of their windows: (height, width) and (window's rows and columns, windows' likewise).
#pragma once
#include "types.h"

namespace {

struct Patches {
    char *columns, *image;
    int64_t sizes[2], counts[2], window[2], stride[2], padding[2], dilation[2];
    int dtype;
    bool fold;
};

template <class T>
void move_patches(const Patches job, i64 plane) {
    const i64 area = job.sizes[0] * job.sizes[1], width = job.counts[1], stride = job.stride[1];
    const i64 elements = job.window[0] * job.window[1] * job.counts[0] * width;
    T* __restrict image = (T*)job.image + plane * area;
    T* __restrict row = (T*)job.columns + plane * elements;
    if (job.fold) __builtin_memset(image, 0, area * sizeof(T));
    else if (job.padding[0] || job.padding[1]) __builtin_memset(row, 0, elements * sizeof(T));
    for (i64 i = 0; i < job.window[0]; i++)
        for (i64 j = 0; j < job.window[1]; j++) {
            // The windows from `first` to `end` have this element inside the image.
            const i64 shift = j * job.dilation[1] - job.padding[1];
            const i64 first = shift < 0 ? (stride - 1 - shift) / stride : 0;
            const i64 end = math::at_most(width, (job.sizes[1] - shift + stride - 1) / stride);
            for (i64 h = 0; h < job.counts[0]; h++, row += width) {
                const i64 y = h * job.stride[0] + i * job.dilation[0] - job.padding[0], at = y * job.sizes[1] + shift;
                if (y < 0 || y >= job.sizes[0]) continue;
                if (job.fold) for (i64 w = first; w < end; w++) image[at + w * stride] += row[w];
                else for (i64 w = first; w < end; w++) row[w] = image[at + w * stride];
            }
        }
}

void move_planes(void* data, int64_t begin, int64_t end, char*) {
    const Patches& job = *(Patches*)data;
    with_number(job.dtype, [&](auto zero) {
        for (i64 plane = begin; plane < end; plane++) move_patches<decltype(zero)>(job, plane);
    });
}

}  // namespace
