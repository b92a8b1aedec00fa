// What a module of kernels and the device's program know of each other.
#pragma once

struct dim3 {
    unsigned x, y, z;
};

extern "C" {
extern dim3 threadIdx, blockIdx, blockDim, gridDim;
// It differs for every block that has ever run.
extern unsigned long long emulator_block_serial;
void emulator_barrier(int site);
unsigned long long emulator_shuffle(unsigned mask, unsigned long long value, int lane_mask);
}

// A module exports one as `emulated_<kernel>`.
struct Kernel {
    void (*run_thread)(char* const* arguments);
    int parameters;
    unsigned sizes[32];
};
