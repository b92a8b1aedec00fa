from libc.stdint cimport int32_t, int64_t
from libcpp cimport bool

from ..dtypes cimport DTYPE_COUNT
from .loops cimport Tile

cdef extern from "cpu/simd/matrix/table.h" nogil:
    cdef enum:
        LEAF "DG_LEAF"
        MAX_LANES "DG_MAX_LANES"
        SOLVED_VECTORS "DG_SOLVED_VECTORS"

    cdef struct LaneMatrices:
        char* data[MAX_LANES]
        int64_t row_step, column_step

    cdef struct Lanes:
        LaneMatrices out, a, b
        int32_t* pivots[MAX_LANES]
        int32_t info[MAX_LANES]
        int64_t rows, columns
        bool upper, unit, transposed, pivot, has_b

    ctypedef void (*LaneLoop)(Lanes*) noexcept
    ctypedef int (*PairLoop)(char*, int64_t, const char*, int64_t, int64_t, int64_t) noexcept
    ctypedef void (*TileLoop)(const Tile*) noexcept
    ctypedef void (*TinyLoop)(const Tile*, int64_t, int64_t, int64_t) noexcept

    # table.h names the arguments.
    cdef cppclass MatrixLoops:
        void negate(char*, int64_t, bool)
        int32_t first_failure(const char*, int64_t, int64_t, bool)
        void exchange_rows(char*, int64_t, int64_t, int64_t, const int32_t*, int64_t, int64_t, bool)
        void determinant(char*, char*, const char*, int64_t, const int32_t*, int64_t)
        void substitute(char*, int64_t, int64_t, int64_t, const char*, int64_t, int64_t, bool, bool)
        void cholesky(char*, int64_t, int64_t, int64_t)
        void lu(char*, int64_t, int64_t, int64_t, int32_t*, int64_t, bool)
        void qr(char*, int64_t, int64_t, int64_t, char*)
        void form_q(char*, int64_t, int64_t, int64_t, const char*, int64_t, const char*, int64_t)
        void spell_out(char*, int64_t, int64_t, int64_t, char*, const char*, int64_t, bool)
        int32_t ldl(char*, int64_t, int64_t, int32_t*, bool)
        int32_t solve_ldl(char*, int64_t, int64_t, const char*, int64_t, int64_t, const int32_t*, bool)
        LaneLoop cholesky_in_lanes, lu_in_lanes, substitute_in_lanes, solve_in_lanes
        TileLoop dots, sweep, pair_tile
        PairLoop pair_along, pair_across
        TinyLoop tiny_products
        void cross(char*, const char*, const char*, const int64_t*, int64_t)

    ctypedef void (*InstallMatrixLoops)(MatrixLoops*) noexcept


cdef MatrixLoops MATRIX_LOOPS[DTYPE_COUNT]
