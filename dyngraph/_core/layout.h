// The structs of layout.pxd. They are C++ so that every copy, even an implicit one, skips the unused dimensions.
#pragma once
#include <cstdint>

enum { DG_MAX_RANK = 32 };

static inline void dg_copy_dims(int64_t* to, const int64_t* from, int ndim) {
    // A fixed length compiles to a few moves, and most tensors need no more.
    constexpr int USUAL = 4;
#pragma GCC unroll 4
    for (int d = 0; d < USUAL; d++) to[d] = from[d];
    for (int d = USUAL; d < ndim; d++) to[d] = from[d];
}

struct DgShape {
    int ndim = 0;
    int64_t sizes[DG_MAX_RANK];

    DgShape() {}
    DgShape(const DgShape& other) { *this = other; }
    DgShape& operator=(const DgShape& other) {
        dg_copy_dims(sizes, other.sizes, ndim = other.ndim);
        return *this;
    }
};

struct DgLayout {
    int64_t count;
    int contiguous;
    DgShape shape;
    int64_t strides[DG_MAX_RANK];

    DgLayout() {}
    DgLayout(const DgLayout& other) { *this = other; }
    DgLayout& operator=(const DgLayout& other) {
        count = other.count;
        contiguous = other.contiguous;
        shape = other.shape;
        dg_copy_dims(strides, other.strides, shape.ndim);
        return *this;
    }
};
