// Unsigned keys that are in the order of the values.
#pragma once
#include <type_traits>

#include "../../scalar/base.h"

namespace {

template <class T>
using KeyOf = std::conditional_t<sizeof(T) == 4, u32, u64>;

// The two zeros are equal, and every NaN is the largest value.
template <class T>
DG_INLINE KeyOf<T> key_of(T x) {
    using Key = KeyOf<T>;
    constexpr Key SIGN = Key(1) << (8 * sizeof(T) - 1);
    if constexpr (std::is_integral_v<T>) {
        return Key(x) ^ SIGN;
    } else {
        const Key bits = bits_as<Key>(x), magnitude = bits & ~SIGN, negative = -(bits >> (8 * sizeof(T) - 1));
        return choose(x != x, ~Key(0), SIGN + ((magnitude ^ negative) - negative));
    }
}

template <class T>
DG_INLINE T value_of(KeyOf<T> key) {
    const KeyOf<T> zero = key_of(T(0));
    return bits_as<T>(std::is_integral_v<T> || key >= zero ? key - zero : (zero - key) | zero);
}

}  // namespace
