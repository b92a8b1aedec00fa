cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint64_t
from libcpp.unordered_set cimport unordered_set
from libcpp.vector cimport vector

from .backend cimport Draw, View


@cython.final
cdef class Batch:
    cdef readonly int64_t size
    cdef readonly str randomness
    cdef dict first_draws  # by seed, the number of the first draw that the function made
    cdef readonly dict streams  # where each stream stood before that
    cdef vector[uint64_t] nodes  # the numbers, ascending, of those whose results differ between the examples
    cdef unordered_set[void*] linked  # its living twins that tensors outside are on
    cdef public int derivatives  # how many reverse-mode transforms are recording inside it
    cdef int exits  # how many nodes outside lead into its graph

    cdef bint has_node(self, uint64_t number) noexcept
    cdef bint draws_apart(self, const Draw* draw) except -1


@cython.final
cdef class Twin:
    cdef Batch batch
    cdef Twin next  # of the same block, in another batch
    cdef object storage  # that has the examples' memory
    cdef int64_t shift  # from an address in the block to the first example's
    cdef int64_t stride  # from one example to the next, in bytes
    cdef bint overlaps  # the examples share memory
    # If it is linked: the `Storage` that owns the block, and the versions of the two when they last agreed.
    cdef PyObject* example
    cdef uint64_t example_version, batch_version


cdef struct Block:
    int64_t size
    uint64_t serial  # counts allocations; 0 for a block that has no memory
    unsigned long thread
    bint written
    bint lent  # its address has been given out
    PyObject* twins  # owned; NULL if all examples share it


cdef int open_count  # on all threads
cdef int64_t twins_alive
cdef uint64_t blocks_made

cpdef tuple open_batches()
cdef tuple set_open_batches(tuple batches)
cdef int add_block(size_t address, int64_t size, bint has_memory) except -1
cdef void drop_block(size_t address) noexcept
cdef Block* block_of(const View* view, size_t* start=*) noexcept
cdef int add_twin(Block* block, Batch batch, Twin twin) except -1
cdef int count_open(int change) except -1


cdef inline bint is_guarding() noexcept:
    """Whether any kernel call may meet an example."""
    return open_count != 0 or twins_alive != 0


cdef inline Twin twin_in(const Block* block, Batch batch):
    cdef Twin twin = None if block == NULL or block.twins == NULL else <Twin>block.twins
    while twin is not None and twin.batch is not batch:
        twin = twin.next
    return twin


cdef inline bint differs(const View* view) noexcept:
    """Whether it is an example of any batch."""
    cdef Block* block = block_of(view) if twins_alive else <Block*>NULL
    return block != NULL and block.twins != NULL
