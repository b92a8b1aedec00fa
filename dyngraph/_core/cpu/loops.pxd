from libc.stdint cimport int64_t, uint64_t
from libcpp cimport bool

from ..dtypes cimport DTYPE_COUNT

cdef extern from "cpu/simd/table.h" nogil:
    cdef enum:
        CHAIN "DG_CHAIN"
        QUERY_STRIP "DG_STRIP"

    cdef struct Ahead:
        const char* run
        int64_t runs, bytes, step, done, pace

    cdef struct Tile:
        const char* a
        const int64_t* row_offsets
        const int64_t* depth_offsets
        int64_t a_row, a_depth
        const char* b
        int64_t b_step, b_panel
        char* c
        int64_t c_step
        const char* initial
        int64_t initial_step
        int64_t rows, columns, depth
        Ahead* ahead

    cdef struct Transform:
        char* points[36]
        char* coefficients
        int64_t step, lanes, repeats, points_step, coefficients_step
        const char* bias

    cdef struct CellRow:
        char* gates
        char* previous
        char* memory
        char* outputs
        char* hidden
        char* cell
        char* gates_gradient
        char* memory_gradient
        int64_t width, columns

    cdef struct Scores:
        char* data
        int64_t rows, columns, step
        double scale

    cdef struct Labels:
        const int64_t* targets
        int64_t rows, classes, ignored

    cdef struct Scatter:
        char* table
        const char* source
        const int64_t* index
        int64_t step, index_step, count, width, low, high
        double* totals

    cdef struct Span:
        int64_t begin, end, counted

    cdef struct Plane:
        const Span* spans[3]
        int64_t input[3]
        int64_t output[3]
        int64_t dilation[3]
        int64_t size, stride, padding
        double divisor

    cdef struct Fourier:
        char* out
        const char* x
        const char* roots
        int64_t length, inner
        double scale
        bool inverse, real

    cdef struct SparseProduct:
        char* out
        const int64_t* rows
        const int64_t* columns
        const char* values
        const char* x
        int64_t height, depth, width

    cdef struct StridedMatrix:
        const char* data
        int64_t row, column

    cdef struct Pairs:
        char* out
        StridedMatrix a, b, grad, distances
        int64_t rows, others, features
        double p

    cdef struct Drawing:
        uint64_t seed, number
        double reals[4]
        int64_t low
        uint64_t range

    ctypedef void (*MapLoop)(char*, const char**, const double*, int64_t) noexcept
    ctypedef void (*UpdateLoop)(char**, const double*, int64_t) noexcept
    ctypedef void (*CastLoop)(char*, int64_t, const char*, int64_t, int64_t) noexcept
    ctypedef void (*FoldLoop)(char*, const char*, int64_t, int64_t, int64_t, bool) noexcept
    ctypedef void (*SparseLoop)(const SparseProduct*, int64_t, int64_t) noexcept
    ctypedef void (*FourierLoop)(const Fourier*, int64_t, int64_t, char*) noexcept
    ctypedef void (*DrawLoop)(char*, const Drawing*, int64_t, int64_t) noexcept
    ctypedef void (*TransformLoop)(const Transform*) noexcept
    ctypedef void (*CellLoop)(const CellRow*) noexcept

    # table.h names the arguments.
    cdef cppclass Loops:
        int64_t itemsize
        const MapLoop* map
        const MapLoop* map_by_value
        const UpdateLoop* update
        CastLoop* load
        CastLoop* store
        FoldLoop* fold
        DrawLoop* draw
        int64_t tile_rows, tile_columns, vector_lanes
        void copy_matrix(char*, int64_t, int64_t, const char*, int64_t, int64_t, int64_t, int64_t)
        bool all_finite(const char*, int64_t)
        void tile(const Tile*)
        void lanewise_tile(const Tile*)
        void dots(const Tile*)
        void sweep(const Tile*)
        SparseLoop sparse_multiply
        SparseLoop sampled_multiply
        FourierLoop fourier
        TransformLoop* transform
        CellLoop* cell_forward
        CellLoop* cell_backward
        void attention_weights(const Scores*, const char*, int64_t, int64_t, int64_t)
        void attention_gradient(const Scores*, const char*)
        void softmax_columns(char*, const char*, const char*, int64_t, int64_t, int64_t, bool)
        void softmax(char*, const char*, int64_t, int64_t, bool)
        void softmax_gradient(char*, const char*, const char*, int64_t, bool)
        void cross_entropy(char*, double*, const char*, const Labels*)
        void cross_entropy_gradient(char*, const char*, const double*, const char*, const Labels*)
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
        void argsort(int64_t*, int64_t, const char*, int64_t, bool, char*)
        void scatter_add(const Scatter*)
        void scatter_lines(const Scatter*, int64_t, int64_t)
        void pair_panel(const Pairs*, int64_t, int64_t, int64_t, char*)

    ctypedef void (*InstallLoops)(Loops*) noexcept


# For each dtype, the loops of the type that it computes in.
cdef Loops* LOOPS[DTYPE_COUNT]
# And those for its own elements.
cdef Loops* OWN_LOOPS[DTYPE_COUNT]

cdef Loops* fitted_loops(int dtype, int64_t columns, int64_t most_bytes) noexcept
