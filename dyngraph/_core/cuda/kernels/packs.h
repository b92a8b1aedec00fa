// Neighbouring elements that one instruction loads or stores: as many as make 16 bytes of the compute type.
#pragma once

namespace {

constexpr int PACK = 16 / sizeof(T);

#define DG_LANES(lane) _Pragma("unroll") for (int lane = 0; lane < PACK; lane++)

template <class Element>
struct alignas(PACK * sizeof(Element) < 16 ? PACK * sizeof(Element) : 16) Packed {
    Element lanes[PACK];
    DG_INLINE Element& operator[](int lane) { return lanes[lane]; }
    DG_INLINE const Element& operator[](int lane) const { return lanes[lane]; }
};
using Pack = Packed<T>;

DG_INLINE i64 packs_in(i64 count) { return (count + PACK - 1) / PACK; }

DG_INLINE Pack repeated(T value) {
    Pack pack;
    DG_LANES(lane) pack[lane] = value;
    return pack;
}

template <class Element>
DG_INLINE bool is_aligned(const Element* at) {
    return u64(at) % alignof(Packed<Element>) == 0;
}

template <class Element>
DG_INLINE Pack read_aligned(const Element* at) {
    const Packed<Element> stored = *(const Packed<Element>*)at;
    Pack pack;
    DG_LANES(lane) pack[lane] = widen(stored[lane]);
    return pack;
}

template <class Element>
DG_INLINE void write_aligned(Element* at, const Pack& pack) {
    Packed<Element> stored;
    DG_LANES(lane) assign(stored[lane], pack[lane]);
    *(Packed<Element>*)at = stored;
}

// From any address, with `left` elements from there to the end. The lanes beyond those get `filler`.
template <class Element>
DG_INLINE Pack read_pack(const Element* at, i64 left, T filler = T(0)) {
    if (left >= PACK && is_aligned(at)) return read_aligned(at);
    Pack pack;
    DG_LANES(lane) pack[lane] = lane < left ? widen(at[lane]) : filler;
    return pack;
}

template <class Element>
DG_INLINE void write_pack(Element* at, i64 left, const Pack& pack) {
    if (left >= PACK && is_aligned(at)) return write_aligned(at, pack);
    DG_LANES(lane) if (lane < left) assign(at[lane], pack[lane]);
}

// `with_dtype` for the dtypes that mix in training, as `is_common` lists them for the host. It compiles faster.
template <class Visit>
DG_INLINE void with_common_dtype(char* data, int dtype, Visit visit) {
    if constexpr (PACK == 4) {
        if (dtype == DG_FLOAT16) return visit((Half*)data);
        if (dtype == DG_BFLOAT16) return visit((BFloat*)data);
    }
    if (dtype == DG_BOOL) return visit((Bool*)data);
    visit((T*)data);
}

// These two are for a stream that the host found `in_packs`.
template <bool COMMON>
DG_INLINE Pack load_pack(const DeviceStream& stream, i64 position) {
    if (!stream.data || !stream.strides[0]) return repeated(load(stream, position));
    Pack pack = {};
    const i64 offset = offset_of(stream, position);
    auto read = [&](auto* data) { pack = read_aligned(data + offset); };
    if constexpr (COMMON) with_common_dtype(stream.data, stream.dtype, read);
    else with_dtype(stream.data, stream.dtype, read);
    return pack;
}

template <bool COMMON>
DG_INLINE void store_pack(const DeviceStream& stream, i64 position, const Pack& pack) {
    const i64 offset = offset_of(stream, position);
    auto write = [&](auto* data) { write_aligned(data + offset, pack); };
    if constexpr (COMMON) with_common_dtype(stream.data, stream.dtype, write);
    else with_dtype(stream.data, stream.dtype, write);
}

}  // namespace
