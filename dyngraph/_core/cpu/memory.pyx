"""A pool of 64-byte-aligned blocks in size classes. The GIL guards it.

Freed blocks are kept, large ones too, since faulting in fresh pages costs more than most kernels.
"""

cimport cython
from libc.stdlib cimport free
from posix.stdlib cimport posix_memalign

from ..backend cimport Backend, cpu

import gc
import os

from ..backend import OutOfMemoryError

cdef extern from *:
    """
    #include <sys/mman.h>
    // The pool would hide overruns and uses after free from AddressSanitizer.
    #ifdef __SANITIZE_ADDRESS__
    #include <sanitizer/asan_interface.h>
    #else
    #define ASAN_POISON_MEMORY_REGION(data, size)
    #define ASAN_UNPOISON_MEMORY_REGION(data, size)
    #endif
    static void dg_prefer_huge_pages(char* data, size_t size) {
    #ifdef MADV_HUGEPAGE
        size_t skipped = -(size_t)data % 4096;
        madvise(data + skipped, size - skipped, MADV_HUGEPAGE);
    #endif
    }
    """
    void dg_prefer_huge_pages(char* data, size_t size)
    void forbid "ASAN_POISON_MEMORY_REGION"(char* data, size_t size)
    void allow "ASAN_UNPOISON_MEMORY_REGION"(char* data, size_t size)
    int leading_zeros "__builtin_clzll"(unsigned long long)

cdef enum:
    CLASSES = 512

# Blocks from this size on have their pages to themselves, so that `share_memory_` can replace them.
cdef int64_t WHOLE_PAGES_FROM = 1 << 20
cdef size_t PAGE = os.sysconf("SC_PAGE_SIZE")
cdef int64_t HUGE_PAGES_FROM = 4 << 20
cdef int64_t FIRST_CACHE_LIMIT = 1 << 30
# The pool grows to this much above the peak of live memory, plus a quarter, before it returns idle blocks.
cdef int64_t SLACK = 32 << 20

cdef char* idle[CLASSES]  # each block's first word links to the next
cdef int64_t cached = 0, live = 0, peak = 0, earlier_peak = 0  # the peaks since and before `restart_cpu_peak`
# Idle bytes above the limit go back to the system. A block that has to be fetched again raises the limit, so one huge
# tensor leaves nothing behind, and a huge training step soon stops faulting.
cdef int64_t cache_limit = FIRST_CACHE_LIMIT
cdef int64_t returned[CLASSES]  # how many blocks the limit has sent back


cdef inline int class_of(int64_t size) noexcept:
    """Steps of 64 bytes up to 1 KiB, then eight classes to each doubling."""
    if size <= 1024:
        return max(size - 1, 0) >> 6
    cdef int shift = 60 - leading_zeros(size - 1)
    return 8 * (shift - 6) + ((size - 1) >> shift)


cdef inline int64_t size_of(int size_class) noexcept:
    if size_class < 16:
        return 64 * (size_class + 1)
    return <int64_t>(9 + size_class % 8) << (5 + size_class // 8)


cdef inline char* pop(int size_class) noexcept:
    global cached
    cdef char* block = idle[size_class]
    allow(block, sizeof(char*))
    idle[size_class] = (<char**>block)[0]
    cached -= size_of(size_class)
    return block


cdef void trim(int64_t limit, bint remember) noexcept:
    cdef int size_class = CLASSES - 1
    while cached > limit:
        if idle[size_class] == NULL:
            size_class -= 1
        else:
            free(pop(size_class))
            returned[size_class] += remember


cdef char* grow(int size_class) except NULL:
    global cache_limit
    cdef void* block = NULL
    cdef int64_t size = size_of(size_class), high = max(peak, earlier_peak, live + size)
    cdef size_t alignment = PAGE if size >= WHOLE_PAGES_FROM else 64
    if returned[size_class]:
        returned[size_class] -= 1
        cache_limit += size
    trim(high + high // 4 + SLACK - (live + size), False)
    if posix_memalign(&block, alignment, size):
        trim(0, False)
        if posix_memalign(&block, alignment, size):
            raise OutOfMemoryError(f"cannot allocate {size:,} bytes of CPU memory; tensors hold {live:,} already")
    if size >= HUGE_PAGES_FROM:
        dg_prefer_huge_pages(<char*>block, size)
    return <char*>block


cdef char* take(int64_t size) except NULL:
    global live, peak
    cdef int size_class = class_of(size)
    cdef char* block = grow(size_class) if idle[size_class] == NULL else pop(size_class)
    live += size_of(size_class)
    peak = max(peak, live)
    forbid(block, size_of(size_class))
    allow(block, size)
    return block


cdef void give_back(char* data, int64_t size) noexcept:
    global cached, live
    cdef int size_class = class_of(size)
    live -= size_of(size_class)
    cached += size_of(size_class)
    allow(data, sizeof(char*))
    (<char**>data)[0] = idle[size_class]
    forbid(data, size_of(size_class))
    idle[size_class] = data
    if cached > cache_limit:
        trim(cache_limit, True)


cdef object after_collection(str phase, dict details):
    """`gc.collect()` is how programs ask for their memory back."""
    global cache_limit
    if phase == "stop" and details["generation"] == 2:
        cache_limit = FIRST_CACHE_LIMIT
        trim(cache_limit, True)


@cython.freelist(8)
cdef class Scratch:
    def __dealloc__(self):
        if self.data != NULL:
            give_back(self.data, self.size)


cdef Scratch new_scratch(int64_t size):
    cdef Scratch scratch = Scratch.__new__(Scratch)
    if size < 0 or size > 1LL << 60:
        raise OutOfMemoryError("a kernel's working memory is too large; its size overflows")
    scratch.data = take(size)
    scratch.size = size
    return scratch


cdef char* allocate(Backend* backend, int64_t size) except NULL:
    return take(size)


cdef void release(Backend* backend, char* data, int64_t size) noexcept:
    give_back(data, size)


def cpu_memory_stats():
    """Bytes in use, and bytes kept for reuse."""
    return {"live": live, "cached": cached}


def restart_cpu_peak():
    """The most bytes that were in use since the last call."""
    global peak, earlier_peak
    found, earlier_peak, peak = peak, max(peak, earlier_peak), live
    return found


cpu.allocate = allocate
cpu.release = release
gc.callbacks.append(after_collection)
