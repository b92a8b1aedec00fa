from libc.stdint cimport int64_t

from ..backend cimport Map, Reduction


cdef bytearray plan_lines(Reduction kind, const Map* terms, int64_t length, double divisor, bint root)
cdef void fold_some_lines(const void* plan, char** operands, int64_t count) noexcept nogil
