"""Puts back ends between the operations and a device. Each gets every kernel call as a `Call`, whatever the kernel.

While there is an interposer on any thread, the devices' entries are wrappers made from the kernel table; otherwise
nothing of this runs. A call goes through its thread's interposers from the innermost out, then through the observer of
all threads, and then to the device. What one of them calls in turn is seen only by those after it.
"""

cimport cython
from cpython.ref cimport PyObject
from libc.stdlib cimport malloc

from ..backend cimport MAX_ARRAYS, MAX_COEFFICIENTS, backends, cpu
from ..batches cimport Block, block_of, drop_block, is_guarding
from ..upcalls cimport upward

cdef extern from *:
    """
    static thread_local PyObject* dg_innermost = nullptr;
    static thread_local bool dg_unobserved = false;
    """
    PyObject* dg_innermost
    bint dg_unobserved

cdef list entered = []  # on all threads
cdef Interposer observer = None


@cython.final
@cython.freelist(8)
cdef class Call:
    """A kernel call. It owns its arguments, though not their memory, so it can be changed, kept and made again."""

    def __init__(self):
        raise TypeError("a Call comes from calling a kernel")

    cdef int add(self, const char* role, const View** place, bint reads, bint writes) except -1:
        if place[0] != NULL:
            self.operands.push_back(Operand(place[0][0], place, role, reads, writes))
        return 0

    cdef void* keep(self, object value) except NULL:
        if self.kept is None:
            self.kept = []
        self.kept.append(value)
        return <void*>value

    cdef void* copy_of(self, const void* data, size_t size) except NULL:
        cdef bytearray copy = bytearray((<const char*>data)[:size])
        self.keep(copy)
        return <char*>copy

    cpdef int64_t forward(self) except -1:
        """Hand the call to whatever comes next on this thread, and return the kernel's result."""
        global dg_innermost, dg_unobserved
        cdef PyObject* innermost = dg_innermost
        cdef bint unobserved = dg_unobserved
        cdef Interposer level = <Interposer>innermost if innermost != NULL else None if unobserved else observer
        for index in range(self.operands.size()):
            self.operands[index].place[0] = &self.operands[index].view
        if innermost == NULL and not unobserved and is_guarding():
            guard(self)
        dg_innermost = outer_of(level)
        dg_unobserved = unobserved or innermost == NULL
        try:
            self.result = run_entry(self.backend.plain, self) if level is None else level.handle(self)
        finally:
            dg_innermost, dg_unobserved = innermost, unobserved
        return self.result

    cdef Call clone(self):
        """A call that later changes to this one do not reach."""
        cdef Call other = new_call(self.kernel, self.backend)
        cdef char* start = <char*>&self.arguments
        cdef Py_ssize_t shift = <char*>&other.arguments - start
        other.arguments, other.operands, other.result = self.arguments, self.operands, self.result
        other.kept = None if self.kept is None else list(self.kept)
        other.draw = <Draw*>NULL if self.draw == NULL else <Draw*>(<char*>self.draw + shift)
        for index in range(other.operands.size()):
            if <size_t>(<char*>other.operands[index].place - start) < sizeof(Arguments):
                other.operands[index].place = <const View**>(<char*>other.operands[index].place + shift)
        return other

    cdef int64_t launch(self) except -1:
        """Hand the call straight to the device."""
        for index in range(self.operands.size()):
            self.operands[index].place[0] = &self.operands[index].view
        return run_entry(self.backend.plain, self)

    @property
    def name(self):
        return NAMES[self.kernel]

    @property
    def accesses(self):
        """For each view: its name in the table, whether it is read, and whether it is written."""
        return [(each.role.decode(), each.reads, each.writes) for each in self.operands]

    @property
    def addresses(self):
        """Of each view's first element."""
        return [<size_t>each.view.data for each in self.operands]

    @addresses.setter
    def addresses(self, addresses):
        for index, address in zip(range(self.operands.size()), addresses, strict=True):
            self.operands[index].view.data = <char*><size_t>address


cdef class Interposer:
    """Within `with`, it stands between this thread and all devices. As it is, it hands everything on."""

    cpdef int64_t handle(self, Call call) except -1:
        """Do what the call asks for, and return the kernel's result."""
        return call.forward()

    cpdef size_t allocated(self, size_t address, int64_t size) except 0:
        """The address under which this thread's operations are to know a new block."""
        return address

    cpdef size_t released(self, size_t address, int64_t size) noexcept:
        """The inverse. It is told of every block, since any thread may drop a tensor at any time."""
        return address

    def __enter__(self):
        global dg_innermost
        if self in entered:
            raise RuntimeError(f"{type(self).__name__}: it is interposed already")
        entered.append(self)
        update_tables()
        self.outer = innermost_interposer()
        dg_innermost = <PyObject*>self
        return self

    def __exit__(self, *error):
        global dg_innermost
        if dg_innermost != <PyObject*>self:
            raise RuntimeError(f"{type(self).__name__}: it is not the innermost interposer of this thread")
        dg_innermost = outer_of(self)
        self.outer = None
        entered.remove(self)
        update_tables()


cdef int observe(Interposer interposer) except -1:
    """Have an interposer handle the calls of all threads, just before the device does; or, with None, no longer."""
    global observer
    observer = interposer
    return update_tables()


cdef Interposer innermost_interposer():
    """This thread's, or None."""
    return None if dg_innermost == NULL else <Interposer>dg_innermost


cdef inline PyObject* outer_of(Interposer level) noexcept:
    return <PyObject*>NULL if level is None or level.outer is None else <PyObject*>level.outer


cdef inline bint is_interposed() noexcept:
    return dg_innermost != NULL or ((observer is not None or is_guarding()) and not dg_unobserved)


cdef int guard(Call call) except -1:
    """An example's own memory holds nothing, so no call on any thread may bring one to a device."""
    cdef Block* block
    for index in range(call.operands.size()):
        block = block_of(&call.operands[index].view)
        if block != NULL:
            if block.twins != NULL:
                raise RuntimeError(
                    "vmap: a tensor that stands for all examples of a batch was used outside the mapped function, or "
                    "on another thread; return it from the function"
                )
            block.written |= call.operands[index].writes
    return 0


cdef inline Call new_call(Kernel kernel, Backend* backend):
    cdef Call call = Call.__new__(Call)
    call.kernel, call.backend = kernel, backend
    call.operands.reserve(4)
    return call


include "table_wrappers.pxi"


cdef size_t announce(Interposer level, size_t address, int64_t size) except 0:
    return level.allocated(address if level.outer is None else announce(level.outer, address, size), size)


cdef char* allocate(Backend* backend, int64_t size) except NULL:
    cdef char* data = backend.plain.allocate(backend, size)
    try:
        return data if dg_innermost == NULL else <char*>announce(<Interposer>dg_innermost, <size_t>data, size)
    except BaseException:
        backend.plain.release(backend, data, size)
        raise


cdef void release(Backend* backend, char* data, int64_t size) noexcept:
    drop_block(<size_t>data)
    for level in entered[::-1]:
        data = <char*>(<Interposer>level).released(<size_t>data, size)
    backend.plain.release(backend, data, size)


cdef int update_tables() except -1:
    cdef Backend* backend
    for backend in backends:
        if backend.plain == NULL:
            # It is never freed, since another thread may be inside one of the wrappers.
            backend.plain = <Backend*>malloc(sizeof(Backend))
            if backend.plain == NULL:
                raise MemoryError
            backend.plain[0] = backend[0]
        backend[0] = backend.plain[0]
        if entered or observer is not None or is_guarding():
            wrap_entries(backend)
        if entered or is_guarding():
            backend.allocate, backend.release = allocate, release
    return 0


upward.update_tables = update_tables
