// Runs the threads of a block, each as far ahead of the others as its barriers allow.
// A fiber runs thread after thread, and another takes over only when one of them has to wait.
#pragma once

#include "fiber.h"
#include "interface.h"

dim3 threadIdx, blockIdx, blockDim, gridDim;
unsigned long long emulator_block_serial;

// Abandons the launch.
[[noreturn]] void fail(const char* format, ...);

namespace block {

constexpr int MAX_THREADS = 1024, WARP = 32;
// Not a multiple of the page size, or the tops of all stacks would compete for the same cache lines.
constexpr size_t STACK_SIZE = 65536 + 320;

struct Thread {
    dim3 index;
    Fiber* fiber;
    unsigned long long shuffled;
    int lane_mask;
};

alignas(16) char stacks[MAX_THREADS][STACK_SIZE];
Fiber scheduler, fibers[MAX_THREADS];
Thread threads[MAX_THREADS];
int order[MAX_THREADS], ready[MAX_THREADS], at_shuffle[MAX_THREADS / WARP];
int size, current, started, finished, fibers_used, ready_count, at_barrier, barrier_site;
Fiber* running;
const Kernel* kernel;
char* const* arguments;

// A missing barrier shows only if a reader runs before its writer. So odd threads go down, even ones go up, and
// neither the lowest nor the highest thread comes first or last.
void prepare(const Kernel* launched, char* const* values) {
    kernel = launched;
    arguments = values;
    size = blockDim.x * blockDim.y * blockDim.z;
    for (int t = 0; t < size; t++) {
        threads[t].index = {t % blockDim.x, t / blockDim.x % blockDim.y, t / blockDim.x / blockDim.y};
        const int place = t % 2 ? size / 2 - 1 - t / 2 : size / 2 + t / 2;
        order[(place + size - size / 4) % size] = t;
    }
}

void enter(int thread) {
    current = thread;
    threadIdx = threads[thread].index;
}

void start_threads();

// The threads released last go first, so that a warp runs ahead of the others too.
void pass_on() {
    Fiber* from = running;
    if (ready_count) {
        enter(ready[--ready_count]);
        running = threads[current].fiber;
    } else if (started < size) {
        running = &fibers[fibers_used];
        running->prepare(stacks[fibers_used++], STACK_SIZE, start_threads);
    } else {
        running = &scheduler;
    }
    if (running != from) from->switch_to(*running);
}

void start_threads() {
    while (started < size) {
        enter(order[started++]);
        threads[current].fiber = running;
        kernel->run_thread(arguments);
        finished++;
    }
    pass_on();
}

void run() {
    emulator_block_serial++;
    started = finished = fibers_used = ready_count = at_barrier = 0;
    for (int& lanes : at_shuffle) lanes = 0;
    running = &scheduler;
    pass_on();
    if (finished < size)
        fail("divergent barrier: %d threads wait at __syncthreads, %d wait at a shuffle, and %d have returned",
             at_barrier, size - finished - at_barrier, finished);
}

}  // namespace block

void emulator_barrier(int site) {
    using namespace block;
    if (at_barrier && site != barrier_site) fail("divergent barrier: threads wait at different calls of __syncthreads");
    barrier_site = site;
    if (++at_barrier == size) {
        at_barrier = 0;
        for (int i = size - 1; i >= 0; i--) ready[ready_count++] = order[i];
    }
    pass_on();
}

unsigned long long emulator_shuffle(unsigned mask, unsigned long long value, int lane_mask) {
    using namespace block;
    const int first = current / WARP * WARP;
    if (mask != ~0u || first + WARP > size || unsigned(lane_mask) >= WARP) fail("a shuffle must span one whole warp");
    Thread& self = threads[current];
    self.shuffled = value;
    self.lane_mask = lane_mask;
    if (++at_shuffle[first / WARP] == WARP) {
        at_shuffle[first / WARP] = 0;
        unsigned long long given[WARP];
        for (int lane = 0; lane < WARP; lane++) given[lane] = threads[first + lane].shuffled;
        for (int lane = 0; lane < WARP; lane++) {
            threads[first + lane].shuffled = given[lane ^ threads[first + lane].lane_mask];
            ready[ready_count++] = first + (lane * 13 + 5) % WARP;
        }
    }
    pass_on();
    return self.shuffled;
}
