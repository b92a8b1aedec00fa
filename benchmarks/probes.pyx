# cython: boundscheck=False
"""Loops that do nothing but reach one limit of the machine. `limits.py` compiles them for the CPU that it runs on."""

cdef extern from *:
    """
    #include <string.h>
    #if defined(__AVX512F__)
    enum { LANES = 16, CHAINS = 12 };
    #elif defined(__AVX__)
    enum { LANES = 8, CHAINS = 12 };
    #elif defined(__aarch64__)
    enum { LANES = 4, CHAINS = 16 };
    #else
    enum { LANES = 4, CHAINS = 12 };
    #endif
    typedef float lanes __attribute__((vector_size(4 * LANES)));
    /* Volatile, so that the compiler can neither know the operands nor drop the results. */
    static volatile float half = 0.5f;
    static volatile lanes sink;

    /* Enough independent chains to hide the latency, and at most the 16 that GCC keeps in registers. */
    static void run_chains(long repeats) {
        lanes sums[CHAINS], factor = (lanes){0} + half;
        for (int i = 0; i < CHAINS; i++) sums[i] = factor * (float)i;
        while (repeats--) {
            _Pragma("GCC unroll 16")
            for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * factor + factor;
        }
        for (int i = 0; i < CHAINS; i++) sink = sums[i];
    }

    static void run_copies(unsigned char *to, unsigned char *from, size_t size, long repeats) {
        while (repeats--) {
            memcpy(to, from, size);
            __asm__ volatile("" ::: "memory");
        }
    }
    """
    int LANES, CHAINS
    void run_chains(long repeats) nogil
    void run_copies(unsigned char *to, unsigned char *source, size_t size, long repeats) nogil


def empty(a, b):
    pass


def multiply_add(long repeats):
    """Returns the number of float32 operations done."""
    with nogil:
        run_chains(repeats)
    return 2 * LANES * CHAINS * repeats


def copy(unsigned char[::1] to, unsigned char[::1] source, long repeats):
    """Returns the number of bytes read and written."""
    with nogil:
        run_copies(&to[0], &source[0], source.shape[0], repeats)
    return 2 * source.shape[0] * repeats
