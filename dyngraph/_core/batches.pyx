"""The state of `vmap`: which memory, nodes and draws differ between the examples of a batch.

The mapped function runs once, on tensors of one example's shape. A block of memory whose content differs between the
examples is never touched. Its twin, which holds them all, is used in its place (vmap/batching.pyx).
"""

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cython.operator cimport dereference, predecrement
from libcpp.algorithm cimport binary_search
from libcpp.map cimport map

from .upcalls cimport upward

cdef extern from *:
    """
    static thread_local PyObject* dg_open_batches = nullptr;
    """
    PyObject* dg_open_batches

# By address, the living blocks that were allocated under a `vmap`. It is never destroyed, as tensors die late at exit.
cdef map[size_t, Block]* blocks = new map[size_t, Block]()


@cython.final
cdef class Batch:
    """One call of a mapped function. It lasts as long as its graph, whose backward runs in the same batch."""

    def __cinit__(self, int64_t size, str randomness):
        self.size, self.randomness, self.first_draws, self.streams = size, randomness, {}, {}

    cdef bint has_node(self, uint64_t number) noexcept:
        return binary_search(self.nodes.begin(), self.nodes.end(), number)

    cdef bint draws_apart(self, const Draw* draw) except -1:
        """Backward repeats draws, also those from before the batch, which all its examples share."""
        if self.randomness != "different" or draw.seed not in self.first_draws:
            return False
        return draw.number >= self.first_draws[draw.seed]

    def note_draw(self, str op, stream):
        """The function is about to draw from a generator's stream."""
        if self.randomness == "error":
            raise RuntimeError(
                f"vmap: {op} draws random numbers, so it needs randomness='different' or randomness='same'"
            )
        self.streams.setdefault(stream, stream.counter)
        self.first_draws[stream.key] = min(self.first_draws.get(stream.key, stream.counter), stream.counter)


@cython.final
@cython.no_gc
@cython.freelist(64)
cdef class Twin:
    def __dealloc__(self):
        global twins_alive
        if self.batch is not None:
            self.batch.linked.erase(<void*>self)
            twins_alive -= 1
            stop_guarding()


cpdef tuple open_batches():
    """Those that this thread computes in, the outermost first."""
    return () if dg_open_batches == NULL else <tuple>dg_open_batches


cdef tuple set_open_batches(tuple batches):
    global dg_open_batches
    cdef tuple before = open_batches()
    Py_XDECREF(dg_open_batches)
    dg_open_batches = NULL
    if batches:
        Py_INCREF(batches)
        dg_open_batches = <PyObject*>batches
    return before


cdef int count_open(int change) except -1:
    global open_count
    open_count += change
    return stop_guarding()


cdef int stop_guarding() except -1:
    """Once the last example has gone, kernels are called directly again."""
    if is_guarding():
        return 0
    blocks.clear()
    return upward.update_tables()


cdef int add_block(size_t address, int64_t size, bint has_memory) except -1:
    global blocks_made
    # Each of the thread's batches hears of an allocation.
    if size > 0 and not blocks.count(address):
        blocks_made += 1
        blocks[0][address] = Block(size, blocks_made * has_memory, PyThread_get_thread_ident(), False, False, NULL)
    return 0


cdef void drop_block(size_t address) noexcept:
    cdef map[size_t, Block].iterator found = blocks.find(address)
    cdef PyObject* twins
    if found != blocks.end():
        twins = dereference(found).second.twins
        blocks.erase(found)
        Py_XDECREF(twins)


cdef Block* block_of(const View* view, size_t* start=NULL) noexcept:
    """NULL if the view is empty, or its memory is from outside every `vmap`."""
    cdef map[size_t, Block].iterator found = blocks.upper_bound(<size_t>view.data)
    if view.layout.count == 0 or found == blocks.begin():
        return NULL
    predecrement(found)
    if <size_t>view.data - dereference(found).first >= <size_t>dereference(found).second.size:
        return NULL
    if start != NULL:
        start[0] = dereference(found).first
    return &dereference(found).second


cdef int add_twin(Block* block, Batch batch, Twin twin) except -1:
    global twins_alive
    twin.batch = batch
    twins_alive += 1
    twin.next = None if block.twins == NULL else <Twin>block.twins
    Py_XDECREF(block.twins)
    Py_INCREF(twin)
    block.twins = <PyObject*>twin
    return 0
