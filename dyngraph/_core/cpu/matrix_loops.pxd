from libc.stdint cimport int32_t, int64_t
from libcpp cimport bool

from ..dtypes cimport DTYPE_COUNT

cdef extern from "cpu/simd/matrix/table.h" nogil:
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
        void cross(char*, const char*, const char*, const int64_t*, int64_t)

    ctypedef void (*InstallMatrixLoops)(MatrixLoops*) noexcept


cdef MatrixLoops MATRIX_LOOPS[DTYPE_COUNT]
