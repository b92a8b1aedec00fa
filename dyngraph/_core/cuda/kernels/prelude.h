// What every kernel starts from. `T` is the type that the module computes in, and `E` that of its dense elements.
#pragma once

#ifdef __CUDACC_RTC__
#define DG_INLINE __forceinline__
#define DG_CONSTANT __grid_constant__
#define __builtin_huge_valf() __builtin_bit_cast(float, 0x7f800000)
#define __builtin_nanf(payload) __builtin_bit_cast(float, 0x7fc00000)
#else
#define DG_CONSTANT
#endif

#define DG_KERNEL extern "C" __global__ void

#include "casts.h"
#include "jobs.h"

namespace {

using T = DG_TYPE;
using E = DG_ELEMENT;

// This thread's share of 0 to count - 1, however many blocks there are.
#define DG_EACH(i, count) \
    for (i64 i = i64(blockIdx.x) * blockDim.x + threadIdx.x; i < (count); i += i64(gridDim.x) * blockDim.x)
// This block's share, and this thread's share within the block.
#define DG_EACH_BLOCK(i, count) for (i64 i = blockIdx.x; i < (count); i += gridDim.x)
#define DG_EACH_THREAD(i, count) for (i64 i = threadIdx.x; i < (count); i += blockDim.x)

// Divides the index by the size, and returns the remainder.
DG_INLINE i64 split(i64& index, i64 size) {
    // A 64-bit division takes many times as long.
    const i64 whole = index;
    index = (whole | size) >> 32 ? whole / size : i64(u32(whole) / u32(size));
    return whole - index * size;
}

DG_INLINE i64 offset_of(const DeviceStream& stream, i64 position) {
    i64 offset = 0;
#pragma unroll 1
    for (int d = 0; d < stream.ndim - 1; d++) offset += split(position, stream.sizes[d]) * stream.strides[d];
    return offset + position * stream.strides[stream.ndim - 1];
}

template <class Element>
DG_INLINE T widen(Element element) {
    return cast<T>(element);
}

template <class Element, class Value>
DG_INLINE void assign(Element& element, Value value) {
    element = cast<Element>(value);
}

#ifdef __CUDACC_RTC__
// One instruction each, with the rounding of casts.h.
DG_INLINE T widen(Half element) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(element.bits));
    return cast<T>(value);
}

DG_INLINE void assign(Half& element, float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(element.bits) : "f"(value)); }
#endif

// Calls `visit` with `data` as a pointer to its dtype.
template <class Visit>
DG_INLINE void with_dtype(char* data, int dtype, Visit visit) {
    switch (dtype) {
#define DG_CASE(code, Element) \
    case code: return visit((Element*)data);
        DG_EACH_DTYPE(DG_CASE)
#undef DG_CASE
    }
}

DG_INLINE T load_at(const DeviceStream& stream, i64 offset) {
    T value = 0;
    with_dtype(stream.data, stream.dtype, [&](auto* data) { value = widen(data[offset]); });
    return value;
}

DG_INLINE T scalar_of(const DeviceStream& stream) {
    if (stream.dtype == DG_COMPLEX128)
        return cast<T>(Complex<double>(bits_as<double>(stream.strides[0]), bits_as<double>(stream.strides[1])));
    return stream.dtype == DG_FLOAT64 ? cast<T>(bits_as<double>(stream.strides[0])) : cast<T>(stream.strides[0]);
}

DG_INLINE T load(const DeviceStream& stream, i64 position) {
    return stream.data ? load_at(stream, offset_of(stream, position)) : scalar_of(stream);
}

template <class Value>
DG_INLINE void store_at(const DeviceStream& stream, i64 offset, Value value) {
    with_dtype(stream.data, stream.dtype, [&](auto* data) { assign(data[offset], value); });
}

template <class Value>
DG_INLINE void store(const DeviceStream& stream, i64 position, Value value) {
    store_at(stream, offset_of(stream, position), value);
}

// Whether 0 <= index < length. If not, the host learns of it at its next wait.
DG_INLINE bool check_index(Fault* fault, i64 op, i64 index, i64 length) {
    if (u64(index) < u64(length)) return true;
    if (atomicCAS(&fault->op, 0ull, u64(op)) == 0) {
        fault->index = index;
        fault->length = length;
    }
    return false;
}

}  // namespace
