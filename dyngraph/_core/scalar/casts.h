// Conversions between element types, defined for every value so that all targets agree.
#pragma once
#include "complex.h"
#include "dtype_table.h"

namespace {

// A byte, of which any value but zero is true: memory from elsewhere need not hold only 0 and 1.
struct Bool {
    unsigned char byte;
    static DG_INLINE Bool from(bool value) { return {value}; }
    DG_INLINE i32 value() const { return byte != 0; }
};

struct Half {
    unsigned short bits;

    static DG_INLINE Half from(float value) {
        u32 all = bits_as<u32>(value);
        u32 size = all & 0x7fffffff;
        u32 normal = (size - (112u << 23) + 0xfff + (size >> 13 & 1)) >> 13;
        u32 subnormal = bits_as<u32>(bits_as<float>(size) + 0.5f) - 0x3f000000;
        u32 finite = choose(size < 0x38800000, subnormal, normal);
        u32 result = choose(size >= 0x47800000, choose(size > 0x7f800000, 0x7e00u, 0x7c00u), finite);
        return {(unsigned short)(result | (all >> 16 & 0x8000))};
    }

    DG_INLINE float value() const {
        u32 size = bits & 0x7fff;
        u32 normal = (size << 13) + choose(size >= 0x7c00, 224u << 23, 112u << 23);
        u32 subnormal = bits_as<u32>(float(i32(size)) * 0x1p-24f);
        return bits_as<float>(choose(size < 0x400, subnormal, normal) | u32(bits & 0x8000) << 16);
    }
};

struct BFloat {
    unsigned short bits;

    static DG_INLINE BFloat from(float value) {
        u32 all = bits_as<u32>(value);
        return {(unsigned short)choose(value != value, 0x7fc0u, (all + 0x7fff + (all >> 16 & 1)) >> 16)};
    }

    DG_INLINE float value() const { return bits_as<float>(u32(bits) << 16); }
};

template <class T>
DG_INLINE T number(T value) {
    return value;
}
DG_INLINE i32 number(Bool value) { return value.value(); }
DG_INLINE float number(Half value) { return value.value(); }
DG_INLINE float number(BFloat value) { return value.value(); }

// Floats reach integers through int64, and what does not fit there becomes its lowest value, as on x86.
template <class T>
DG_INLINE i64 whole(T value) {
    if constexpr (T(0.5) == 0) return value;
    else return math::fabs(value) < T(0x1p63) ? i64(value) : i64(1ull << 63);
}

// What is left of a complex number in a real type.
template <class R>
DG_INLINE R real_for(const void*, Complex<R> value) {
    return value.real;
}
template <class R>
DG_INLINE i32 real_for(const Bool*, Complex<R> value) {
    return value != 0;
}

template <class To>
struct Cast {
    template <class T>
    static DG_INLINE To from(T value) {
        if constexpr (To(0.5) == 0) return To(whole(value));
        else return To(value);
    }
};
template <>
struct Cast<Bool> : Bool {};
template <>
struct Cast<Half> : Half {};
template <>
struct Cast<BFloat> : BFloat {};

template <class R>
struct Cast<Complex<R>> {
    template <class T>
    static DG_INLINE Complex<R> from(T value) {
        if constexpr (IS_COMPLEX<T>) return {R(value.real), R(value.imag)};
        else return R(value);
    }
};

template <class To, class From>
DG_INLINE To cast(From value) {
    if constexpr (IS_COMPLEX<From> && !IS_COMPLEX<To>) return cast<To>(real_for((To*)nullptr, value));
    else return Cast<To>::from(number(value));
}

}  // namespace
