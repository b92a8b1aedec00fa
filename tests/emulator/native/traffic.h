// Counts the bytes of device memory that a block reads and writes. The compiler's address sanitizer makes the calls.
#pragma once
#include <cstdint>

#include "interface.h"

namespace traffic {

constexpr uintptr_t FIRST_ADDRESS = 1ull << 44, END_ADDRESS = 3ull << 44;  // as in machine.py
constexpr size_t WIDE = 8;
// An access that repeats one of about this many of the block's latest is served by the multiprocessor's cache.
constexpr int REMEMBERED_BITS = 14;

struct Access {
    uintptr_t key;
    unsigned long long block;
};

Access latest[1 << REMEMBERED_BITS];
double bytes, wide_bytes;

inline void note(void* pointer, size_t size, bool writes) {
    const uintptr_t address = uintptr_t(pointer), key = 2 * address + writes;
    if (address < FIRST_ADDRESS || address >= END_ADDRESS) return;
    Access& slot = latest[key * 0x9e3779b97f4a7c15ull >> (64 - REMEMBERED_BITS)];
    if (slot.key == key && slot.block == emulator_block_serial) return;
    slot = {key, emulator_block_serial};
    bytes += size;
    if (size >= WIDE) wide_bytes += size;
}

}  // namespace traffic

extern "C" {
#define TRAFFIC_OF_SIZE(size)                                                          \
    void __asan_load##size##_noabort(void* at) { traffic::note(at, size, false); } \
    void __asan_store##size##_noabort(void* at) { traffic::note(at, size, true); }
TRAFFIC_OF_SIZE(1) TRAFFIC_OF_SIZE(2) TRAFFIC_OF_SIZE(4) TRAFFIC_OF_SIZE(8) TRAFFIC_OF_SIZE(16)
void __asan_loadN_noabort(void* at, size_t size) { traffic::note(at, size, false); }
void __asan_storeN_noabort(void* at, size_t size) { traffic::note(at, size, true); }
void __asan_handle_no_return() {}
void __asan_before_dynamic_init(const char*) {}
void __asan_after_dynamic_init() {}
}
