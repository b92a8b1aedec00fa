// As much of CUDA C++ as the kernels use, for a host compiler. Standard headers would triple the time to compile.
#pragma once
#include "interface.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __grid_constant__
// Forcing every call inline only slows the compiler down.
#define DG_INLINE inline

// For kernels that users write.
#define EMULATOR_MATH(name) \
    extern "C" float name##f(float); \
    extern "C" double name(double);
EMULATOR_MATH(sin) EMULATOR_MATH(cos) EMULATOR_MATH(exp) EMULATOR_MATH(log) EMULATOR_MATH(sqrt) EMULATOR_MATH(tanh)

#define __syncthreads() emulator_barrier(__COUNTER__)

template <class Value>
inline Value __shfl_xor_sync(unsigned mask, Value value, int lane_mask) {
    static_assert(sizeof value == 4 || sizeof value == 8);
    unsigned long long bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    bits = emulator_shuffle(mask, bits, lane_mask);
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

// Threads change only at barriers and shuffles, so this is atomic.
template <class Value>
inline Value atomicCAS(Value* address, Value expected, Value value) {
    const Value old = *address;
    if (old == expected) *address = value;
    return old;
}

// It follows each `__shared__` declaration: a block finds NaNs there, not what the last block left.
#define EMULATOR_POISON(variable)                            \
    {                                                        \
        static unsigned long long serial;                    \
        if (serial != emulator_block_serial)                 \
            __builtin_memset(&variable, 0xff, sizeof variable); \
        serial = emulator_block_serial;                      \
    }

namespace emulator {

template <class Parameter>
struct Stored {
    using type = Parameter;
};
template <class Parameter>
struct Stored<Parameter&> : Stored<Parameter> {};

template <auto kernel, class... Rest>
struct Call {
    template <class... Taken>
    static void with(char* const*, Taken&... taken) {
        kernel(taken...);
    }
};
template <auto kernel, class Next, class... Rest>
struct Call<kernel, Next, Rest...> {
    template <class... Taken>
    static void with(char* const* arguments, Taken&... taken) {
        Call<kernel, Rest...>::with(arguments + 1, taken..., *(typename Stored<Next>::type*)*arguments);
    }
};

template <auto kernel, class... Parameters>
constexpr Kernel describe(void (*)(Parameters...)) {
    return {Call<kernel, Parameters...>::template with<>, sizeof...(Parameters), {sizeof(Parameters)...}};
}

}  // namespace emulator

#define EMULATOR_EXPORT(name) \
    extern "C" __attribute__((visibility("default"))) const Kernel emulated_##name = emulator::describe<name>(name);
