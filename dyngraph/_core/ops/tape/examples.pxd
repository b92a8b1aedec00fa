from ...backend cimport View
from ...batches cimport Batch, Twin
from ...tensor cimport Tensor


cdef Tensor example_of(Tensor stack, Batch batch)
cdef Tensor stack_of(Tensor example, Batch batch)
cdef Tensor stack_across(Tensor example, tuple batches)
cdef Twin twin_of(Tensor example, Batch batch)
cdef int link_versions(Tensor example, Twin twin) except -1
cdef int share_changes(Batch batch) except -1
cdef bint stack_view(View* view, Twin twin, Batch batch, int rank) noexcept
