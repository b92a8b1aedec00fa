// The structures that kernels take by value. The host includes this file too.
#pragma once

enum { DG_MAX_DIMS = 32, DG_STEPS = 48, DG_STEP_BLOCK = 4096 };
// How many packs of a row a thread keeps in registers, and how many pixels of a filter's gradient.
enum { DG_KEPT = 4 };

// Laid out like `Stream` in streams.pxd. A null `data` is a scalar, whose bits begin at strides[0].
struct DeviceStream {
    char* data;
    int dtype, ndim;
    long long sizes[DG_MAX_DIMS], strides[DG_MAX_DIMS];
};

struct MapJob {
    long long count;
    long long packs;  // how many whole ones come first: 0 unless every stream is `in_packs`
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

// A convolution of (images, groups * inputs, three axes) to (images, groups * outputs, three axes).
struct Filters {
    Windows windows;
    long long images, groups, inputs, outputs;
    long long chained;  // as in backend.pxd: 1 if the weight or the output is a gradient, 2 if the image is
};

// What a norm standardises: each of the groups of (batch, groups, n). Layer norm has a batch of one.
struct Groups {
    long long batch, groups, n;
    long long per_element;  // the weight runs along n, and not along the groups
    long long chunks;  // of each group, a block for each
    double eps;
};

// A block of attention's scores: (matrices, queries, keys), with rows that are `step` apart.
struct Scores {
    long long matrices, queries, keys, step;
    long long first_matrix, first_query, length, source;  // its place among all scores
    long long causal, bias_step;
    double scale, dropout;
    unsigned long long seed, number;
};

// The arrays of `Recurrence` in backend.pxd.
struct Cells {
    long long kind, width, gate_count;
    char *weight, *bias, *gates, *previous, *memory, *outputs, *hidden, *cell, *gates_gradient, *memory_gradient;
};
