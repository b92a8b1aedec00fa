# A scattered sum adds its terms one by one. Both back ends do that in float64 where a place may get very many.

from libc.stdint cimport int64_t

cdef enum:
    CROWDED = 256  # terms for one place
    LONG_SUM = 1 << 15


cdef inline bint surely_crowded(int64_t terms, int64_t places) noexcept:
    return terms // CROWDED > places


cdef inline bint maybe_crowded(int64_t terms, int64_t places) noexcept:
    return surely_crowded(terms, places) or terms > max(<int64_t>LONG_SUM, places)
