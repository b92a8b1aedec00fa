from ..backend cimport View

# Our own kernel for the same views.
ctypedef int (*Own)(const View** views, const void* context) except -1

cdef bint uses_cudnn

cdef bint offload(
    str kind, tuple options, const View** views, int written, int count, Own own, const void* context
) except -1
