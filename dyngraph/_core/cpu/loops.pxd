from libc.stdint cimport int64_t, uint64_t
from libcpp cimport bool

cdef extern from "cpu/simd/table.h" nogil:
    cdef struct Tile:
        const char* a
        const int64_t* row_offsets
        const int64_t* depth_offsets
        int64_t a_row, a_depth
        const char* b
        int64_t b_step
        char* c
        int64_t c_step
        const char* initial
        int64_t initial_step
        int64_t rows, columns, depth

    cdef struct Span:
        int64_t begin, end, counted

    cdef struct Plane:
        const Span* spans[3]
        int64_t input[3]
        int64_t output[3]
        int64_t dilation[3]
        double divisor

    cdef struct Drawing:
        uint64_t seed, number
        double reals[4]
        int64_t low
        uint64_t range

    ctypedef void (*MapLoop)(char*, const char**, const double*, int64_t) noexcept
    ctypedef void (*UpdateLoop)(char**, const double*, int64_t) noexcept
    ctypedef void (*CastLoop)(char*, int64_t, const char*, int64_t, int64_t) noexcept
    ctypedef void (*FoldLoop)(char*, const char*, int64_t, int64_t, int64_t, bool) noexcept
    ctypedef void (*DrawLoop)(char*, const Drawing*, int64_t, int64_t) noexcept

    # table.h names the arguments.
    cdef cppclass Loops:
        int64_t itemsize
        const MapLoop* map
        const UpdateLoop* update
        CastLoop* load
        CastLoop* store
        FoldLoop* fold
        DrawLoop* draw
        int64_t tile_rows, tile_columns, vector_lanes
        void copy_matrix(char*, int64_t, int64_t, const char*, int64_t, int64_t, int64_t, int64_t)
        bool all_finite(const char*, int64_t)
        void tile(const Tile*)
        void dots(const Tile*)
        void softmax(char*, const char*, int64_t, bool)
        void softmax_gradient(char*, const char*, const char*, int64_t, bool)
        void cross_entropy(char*, double*, const char*, int64_t, int64_t)
        void cross_entropy_gradient(char*, const char*, const double*, const char*, int64_t, int64_t)
        void moments(double*, const char*, int64_t, int64_t, int64_t)
        void layer_norm(char*, const char*, const char*, const char*, const double*, double, int64_t)
        void layer_norm_gradient(char*, char*, const char*, const char*, const char*, const double*, double, int64_t)
        void batch_norm(char*, const char*, const char*, const char*, const double*, double, int64_t, int64_t, int64_t)
        void batch_norm_gradient(
            char*, char*, char*, const char*, const char*, const char*, const double*, double, int64_t, int64_t, int64_t
        )
        void max_pool(char*, int64_t*, const char*, const Plane*, int64_t)
        void average_pool(char*, char*, const Plane*, int64_t, bool)
        void dropout(char*, const char*, const Drawing*, int64_t, int64_t)
        int64_t extreme(const char*, int64_t, bool)
        void argsort(int64_t*, const char*, int64_t, bool, char*)
        void cumsum(char*, const char*, int64_t)
        void search(int64_t*, const char*, int64_t, const char*, int64_t, bool)
        void scatter_add(char*, int64_t, const int64_t*, int64_t, const char*, int64_t, int64_t, int64_t)

    ctypedef void (*InstallLoops)(Loops*, Loops*, Loops*) noexcept


# For each dtype, the loops of the type that it computes in.
cdef Loops* LOOPS[10]
