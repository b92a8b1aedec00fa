"""Records a thread's kernel calls as steps, with each address as a place in a region."""

cimport cython
from cpython.ref cimport Py_REFCNT, PyObject
from cython.operator cimport dereference, predecrement
from libc.stdint cimport int64_t
from libc.string cimport memcmp
from libcpp.algorithm cimport sort

from ..backend cimport cpu
from ..buffers cimport copied, tensor_on
from ..dtypes cimport FLOAT32, FLOAT64, INT64, UINT8, itemsize
from ..interpose.calls cimport READ_KERNEL, TRANSFER_KERNEL
from ..layout cimport Shape, extent, set_dense, vector_shape
from ..tensor cimport Storage, Tensor
from .steps cimport CONSTANT, DONE, FRESH, INPUT, MISSED, NOWHERE, KernelStep, Replay, Step, address_in, new_region

from weakref import getweakrefcount

cdef enum:
    MAX_CALLS = 1 << 15
    MAX_CONSTANT_BYTES = 1 << 24
    MAX_COMPARED_BYTES = 1 << 12
    # A recording has an old gradient in the guard's `values` and `tensors`, in its own watch and its owner's, and in
    # `old_gradients`; one more is the variable that looks at it. The storage is in the gradient and in `values`.
    OWN_REFERENCES = 6
    OWN_REFERENCES_TO_STORAGE = 2

# The kernels that no value can make raise. Any other is taken to be able to.
cdef frozenset INFALLIBLE = frozenset("""
    add_product argsort attend attend_gradient average_pool convolve convolve_weight_gradient copy copy_triangle
    count_up cross cross_entropy_gradient cumsum draw dropout fill find_extreme fourier map max_pool mend mend_product
    multiply normalize normalize_gradient recur reduce running_extreme search softmax softmax_across softmax_gradient
    transfer update determinant factor_ldl factor_lu factor_qr form_q reduce_map scan distance distance_gradient
    list_triangle
""".split())


cdef inline (size_t, int64_t) span_of(const View* view) noexcept:
    """The lowest address, and the number of bytes from there on."""
    low, high = extent(&view.layout)
    return <size_t>(view.data + low * itemsize(view.dtype)), (high - low) * itemsize(view.dtype)


cdef bytes bytes_of(const View* view):
    cdef Tensor dense = copied(tensor_on(view), view.dtype)
    return dense.view.data[:view.layout.count * itemsize(view.dtype)]


@cython.final
cdef class Compare(Step):
    """Python has read these values, and may have done anything with them."""

    cdef View view
    cdef bytes expected

    cdef int run(self, Replay replay) except -1:
        self.view.data = address_in(replay, &self.accesses[0])
        if self.view.layout.contiguous:
            return MISSED if memcmp(self.view.data, <char*>self.expected, len(self.expected)) else DONE
        return DONE if bytes_of(&self.view) == self.expected else MISSED


@cython.final
cdef class Fetch(Step):
    """Python has read this number, and has only returned it."""

    cdef View view
    cdef int target

    cdef int run(self, Replay replay) except -1:
        cdef char* data = address_in(replay, &self.accesses[0])
        if self.view.dtype == INT64:
            replay.values[self.target] = (<int64_t*>data)[0]
        else:
            replay.values[self.target] = (<float*>data)[0] if self.view.dtype == FLOAT32 else (<double*>data)[0]
        return DONE


@cython.final
cdef class Recorder(Interposer):
    """It stops at the first `refusal`.

    `locate()` says where the program is. `takes_number()` is asked at each `item()`, and gives the slot for a number
    that is about to be returned as it is, or else None.
    """

    def __init__(self, trace, locate, takes_number):
        self.steps, self.regions, self.trace, self.locate, self.takes_number = [], [], trace, locate, takes_number
        self.old_gradients, self.freed_early = [], set()
        new_region(self.regions, NOWHERE, NULL, 0, 0)

    def add_inputs(self, list tensors):
        """Tensors that overlap share a region."""
        cdef vector[pair[size_t, int]] starts
        cdef Region region = None
        cdef Tensor tensor
        cdef size_t start
        self.inputs.resize(len(tensors), Access(0, 0, False, False, NULL))
        for index, tensor in enumerate(tensors):
            start = <size_t>tensor.storage.data
            self.storages.push_back(pair[size_t, size_t](start, start + tensor.storage.size))
            if tensor.view.layout.count:
                starts.push_back(pair[size_t, int](span_of(&tensor.view)[0], index))
        sort(starts.begin(), starts.end())
        for each in starts:
            tensor = tensors[each.second]
            start, size = span_of(&tensor.view)
            if region is None or start >= region.start + region.size:
                region = new_region(self.regions, INPUT, tensor.view.backend, start, 0)
                self.alive[start] = region.number
            region.size = max(region.size, <int64_t>(start - region.start) + size)
            self.inputs[each.second].region = region.number
            self.inputs[each.second].offset = <size_t>tensor.view.data - region.start

    def move_draws(self, Py_ssize_t first, dict places):
        """Have the draws of the steps from `first` on follow `places`: {(key, number): (slot of a stream, offset)}."""
        cdef KernelStep kernel
        for step in self.steps[first:]:
            if type(step) is KernelStep and (<KernelStep>step).call.draw != NULL:
                kernel = step
                number = kernel.call.draw.seed, kernel.call.draw.number
                kernel.stream, kernel.draw_offset = places.get(number, (-1, 0))

    def finish(self):
        self.trace = self.locate = self.takes_number = None
        self.old_gradients = []

    cdef int free_old_gradients(self) except -1:
        """Give back the memory of those that an eager call would have freed. The objects are still to be compared."""
        cdef Tensor gradient
        cdef Storage storage
        cdef Py_ssize_t index
        for index in reversed(range(len(self.old_gradients))):
            gradient = self.old_gradients[index]
            if Py_REFCNT(gradient) != OWN_REFERENCES or getweakrefcount(gradient):
                continue
            del self.old_gradients[index]
            if (<PyObject*>gradient.storage).ob_refcnt != OWN_REFERENCES_TO_STORAGE:
                continue
            storage = gradient.storage
            if storage.owner is None and gradient.view.layout.count and gradient.view.data == storage.data:
                if not gradient.tracked and not any([(<Step>step).may_fail for step in self.steps]):
                    self.freed_early.add(id(gradient))
                storage.owner = False  # so that it is not freed again
                storage.backend.release(storage.backend, storage.data, storage.size)
                for each in range(self.storages.size()):
                    if self.storages[each].first == <size_t>storage.data:
                        self.storages[each].second = 0
        return 0

    cpdef size_t allocated(self, size_t address, int64_t size) except 0:
        if self.refusal is None and not self.is_paused:
            self.alive[address] = new_region(self.regions, FRESH, NULL, address, size).number
        return address

    cpdef size_t released(self, size_t address, int64_t size) noexcept:
        self.alive.erase(address)
        return address

    cpdef int64_t handle(self, Call call) except -1:
        # The Python that a kernel runs belongs to the kernel.
        lines, self.trace.lines = self.trace.lines, None
        try:
            self.free_old_gradients()
            call.forward()
            if self.refusal is None and not self.is_paused:
                self.record(call)
            return call.result
        except BaseException:
            if not self.is_paused:
                self.refuse("it catches the error of an operation")
            raise
        finally:
            self.trace.lines = lines

    cdef int refuse(self, str reason) except -1:
        if self.refusal is None:
            self.refusal = f"{self.locate()}: {reason}"
            self.steps.clear()
        return 0

    cdef Region region_at(self, size_t address, int64_t size):
        cdef map[size_t, int].iterator found = self.alive.upper_bound(address)
        if found == self.alive.begin():
            return None
        cdef Region region = self.regions[dereference(predecrement(found)).second]
        return region if address + size <= region.start + region.size else None

    cdef Region region_of(self, const View* view):
        if view.layout.count == 0:
            return self.regions[0]
        start, size = span_of(view)
        return self.region_at(start, size)

    cdef Region capture(self, const View* view):
        """Memory that no guarded tensor has and no operation made is the array behind `tensor([1, 2])`, or a table."""
        start, size = span_of(view)
        for each in self.storages:
            if start < each.second and each.first < start + size:
                self.refuse("it reaches outside a tensor, into the rest of its storage")
                return None
        self.constant_bytes += size
        if self.constant_bytes > MAX_CONSTANT_BYTES:
            self.refuse("it makes large tensors from Python data")
            return None
        cdef View memory = view[0]
        cdef Shape shape = vector_shape(size)
        memory.data, memory.dtype = <char*>start, UINT8
        set_dense(&memory.layout, &shape)
        cdef Tensor copy = copied(tensor_on(&memory), UINT8)
        cdef Region region = new_region(self.regions, CONSTANT, view.backend, <size_t>copy.view.data, size)
        region.owner = copy
        return region

    cdef bint add_access(self, vector[Access]* accesses, const View* view, bint reads, bint writes) except -1:
        cdef Region region = self.region_of(view)
        cdef int64_t offset
        if region is not None:
            offset = <size_t>view.data - region.start
        elif writes:
            return self.refuse("it writes to memory that belongs to another library")
        elif (region := self.capture(view)) is None:
            return False
        else:
            offset = <size_t>view.data - span_of(view)[0]
        region.backend = view.backend
        region.is_written |= writes
        accesses.push_back(Access(region.number, offset, reads, writes, view))
        return True

    cdef int record(self, Call call) except -1:
        if call.kernel == READ_KERNEL:
            return self.record_read(call)
        self.calls += 1
        if self.calls > MAX_CALLS:
            return self.refuse(f"it makes more than {<int>MAX_CALLS:,} kernel calls")
        cdef KernelStep step = KernelStep.__new__(KernelStep)
        step.call, step.stream = call.clone(), -1
        for index in range(call.operands.size()):
            operand = &step.call.operands[index]
            if not self.add_access(&step.accesses, &operand.view, operand.reads, operand.writes):
                return 0
        if call.kernel == TRANSFER_KERNEL:
            # The host's side is other memory in each replay, which nothing would keep alive.
            step.call.arguments.transfer.pinned, step.call.arguments.transfer.non_blocking = <void*>None, False
            step.call.kept = None
        # A transfer waits for the device, which is when that raises its errors.
        step.is_pure = call.name in INFALLIBLE and call.kernel != TRANSFER_KERNEL
        step.may_fail = call.name not in INFALLIBLE
        if step.may_fail:
            step.reason = f"{self.locate()}: with these values, {call.name} raises or answers otherwise"
        self.steps.append(step)
        return 0

    cdef int record_read(self, Call call) except -1:
        cdef const View* view = &call.operands[0].view
        op = <str>call.arguments.read.op
        if call.arguments.read.lasting:
            return self.refuse(f"{op} hands out the memory of a tensor")
        if view.backend != &cpu or view.layout.count == 0:
            return 0  # The values of another device come by a transfer, and are then read again.
        cdef Fetch fetch
        if op == "item" and view.dtype in (FLOAT32, FLOAT64, INT64) and (slot := self.takes_number()) is not None:
            fetch = Fetch.__new__(Fetch)
            fetch.view, fetch.target = view[0], slot
            if self.add_access(&fetch.accesses, &fetch.view, True, False):
                self.steps.append(fetch)
            return 0
        if view.layout.count * itemsize(view.dtype) > MAX_COMPARED_BYTES:
            return self.refuse(f"{op} reads {view.layout.count:,} values into Python")
        cdef Compare step = Compare.__new__(Compare)
        step.view, step.expected, step.may_fail = view[0], bytes_of(view), True
        step.reason = f"{self.locate()}: {op} reads a value into Python, which has changed"
        self.calls += 1
        if self.add_access(&step.accesses, &step.view, True, False):
            self.steps.append(step)
        return 0
