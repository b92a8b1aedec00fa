// A checksum of the bits of elements and of their places. Each block adds to a sum of its own.
#include "block.h"

namespace {

// A bijection in which every bit of the result depends on every bit of the argument: SplitMix64's.
DG_INLINE u64 mixed(u64 x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ull;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebull;
    return x ^ (x >> 31);
}

template <class Bits>
DG_INLINE u64 share_of(const char* data, i64 count, u64 salt) {
    u64 total = 0;
    DG_EACH(i, count) total += mixed(u64(((const Bits*)data)[i]) + salt + u64(i) * 0x9e3779b97f4a7c15ull);
    return total;
}

}  // namespace

DG_KERNEL checksum(u64* sums, const char* data, i64 count, i64 size, u64 number) {
    const u64 salt = mixed(number + 1);
    const u64 share = size == 1   ? share_of<unsigned char>(data, count, salt)
                      : size == 2 ? share_of<unsigned short>(data, count, salt)
                      : size == 4 ? share_of<u32>(data, count, salt)
                                  : share_of<u64>(data, count, salt);
    const u64 total = block_fold<Sum>(share);
    if (threadIdx.x == 0) sums[blockIdx.x] += total;
}
