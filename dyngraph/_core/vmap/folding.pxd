from ..batches cimport Batch
from ..interpose.calls cimport Call


cdef bint fold(Call call, list twins, Batch batch) except -1
cdef int fold_draw(Call call, list twins, Batch batch) except -1
