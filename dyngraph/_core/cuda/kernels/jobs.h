// The structures that kernels take by value. The host includes this file too.
#pragma once

enum { DG_MAX_DIMS = 32, DG_STEPS = 48, DG_STEP_BLOCK = 4096 };

// Laid out like `Stream` in streams.pxd. A null `data` is a scalar, whose bits begin at strides[0].
struct DeviceStream {
    char* data;
    int dtype, ndim;
    long long sizes[DG_MAX_DIMS], strides[DG_MAX_DIMS];
};

struct MapJob {
    long long count;
    long long dense;  // every tensor is contiguous, of the compute type, and aligned to 16 bytes
    double params[3];
    DeviceStream out, inputs[4];
};

struct UpdateJob {
    double coefficients[12];
    char* arrays[DG_STEPS][5];
    long long counts[DG_STEPS];
    long long block_ends[DG_STEPS];
};

static_assert(sizeof(MapJob) <= 4096 && sizeof(UpdateJob) <= 4096, "a launch carries 4 KiB of arguments");

// The first bad index since the last wait.
struct Fault {
    unsigned long long op;  // 0 while there is none
    long long index, length;
};

// Windows that slide, or adapt, over images with three axes.
struct Windows {
    long long input[3], output[3], size[3], stride[3], padding[3], dilation[3];
};
