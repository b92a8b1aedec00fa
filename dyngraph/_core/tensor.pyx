# Tensors are made from C, where Cython's way of calling `__new__` by a vector would only add a step.
# distutils: define_macros = CYTHON_VECTORCALL_TPNEW=0
"""Storage and Tensor, with the .pxi files: the hot path. `op` adds the operations' methods."""

cimport cython
from cpython.ref cimport Py_XDECREF
from cpython.weakref cimport PyWeakref_NewRef

from . cimport batches
from .backend cimport cpu, meta, read
from .batches cimport Batch, block_of, open_batches, twin_in
from .dtypes cimport DTYPES, FLOAT32, Scalar, is_complex, is_float, is_inexact, itemsize, read_scalar
from .layout cimport as_size, as_tuple, parse_dim, set_dense
from .overrides cimport call_natively, discovers, dispatch, is_overridden, note_class, offer, set_tensor_class
from .upcalls cimport ADD, DIVIDE, DUALS, MULTIPLY, NEGATE, PACKING, SUBTRACT, Operator, upward

from numpy import ndarray

from .._hooks import add_hook
from .signatures import TensorLayout

cdef extern from "python_api.h":
    int dg_use_lazy_dict(object instance, PyObject** slot) except -1
    int dg_set_type_attribute(object owner, object name, object value) except -1

cdef extern from "freelist.h":
    void use_tensor_freelist "DG_USE_FREELIST(view.layout.shape.sizes)"(Tensor instance)
    void use_node_freelist "DG_USE_FREELIST(shape.sizes)"(Node instance)

cdef extern from *:
    """
    static thread_local bool dg_recording = true, dg_grad_mode = true, dg_carrying = false;
    """
    bint dg_recording, dg_grad_mode, dg_carrying


cdef bint recording() noexcept:
    """Whether operations make nodes: for the tape, or to carry tangents, which `no_grad` does not stop."""
    return dg_recording


cdef bint grad_mode() noexcept:
    return dg_grad_mode


cdef bint set_grad_mode(bint enabled) noexcept:
    global dg_grad_mode, dg_recording
    cdef bint before = dg_grad_mode
    dg_grad_mode, dg_recording = enabled, enabled or dg_carrying
    return before


cdef void set_carrying(bint enabled) noexcept:
    global dg_carrying, dg_recording
    dg_carrying, dg_recording = enabled, enabled or dg_grad_mode


# The open checkpoint journals (ops/tape/journal.pyx) of all threads. Each hears of allocations, and of coming writes.
cdef list journals = []
open_journals: list[Any] = journals


# The freelist is long, since memory that goes back to the system after each step must be faulted in again.
@cython.final
@cython.no_gc
@cython.freelist(131072)
cdef class Storage:
    """Memory, and a count of the changes to it. `.data` borrows the memory under a count of its own."""

    def __dealloc__(self):
        if self.owner is None and self.data != NULL:
            self.backend.release(self.backend, self.data, self.size)
        elif self.owner is not None:
            drop_owner(self)


cdef int owners_being_dropped = 0
cdef list owners_waiting = []


cdef void drop_owner(Storage storage) noexcept:
    """Owners can form a long chain. Past some depth the outermost call frees them, so the stack cannot overflow."""
    global owners_being_dropped
    cdef bint outermost = owners_being_dropped == 0
    if owners_being_dropped > 32:
        owners_waiting.append(storage.owner)
    owners_being_dropped += 1
    storage.owner = None
    while outermost and owners_waiting:
        owners_waiting.pop()
    owners_being_dropped -= 1


cdef Storage borrow_storage(char* data, int64_t size, Backend* backend, object owner):
    cdef Storage storage = Storage.__new__(Storage)
    storage.data = data
    storage.size = size
    storage.backend = backend
    storage.owner = owner
    return storage


cdef Storage fork_version_counter(Storage source):
    cdef Storage storage = borrow_storage(
        source.data, source.size, source.backend, source if source.owner is None else source.owner
    )
    storage.read_only = source.read_only
    return storage


cdef Storage NO_MEMORY = borrow_storage(NULL, 0, &cpu, None)


# Unlike Cython's own functions, plain method descriptors check what they are called on.
@cython.binding(False)
@cython.embedsignature(True)
@cython.embedsignature.format("clinic")
cdef class Tensor:
    """An n-dimensional strided array that records the operations on it, so that they can be differentiated."""

    # NumPy scalars and arrays leave mixed arithmetic to us.
    __array_priority__ = 1000

    def __cinit__(self):
        # Even `Tensor.__new__(Tensor)` is a valid, empty tensor.
        self.storage = NO_MEMORY
        self.view.backend = &cpu
        self.view.dtype = FLOAT32
        self.view.layout.contiguous = True
        self.view.layout.shape.ndim = 1
        self.view.layout.shape.sizes[0] = self.view.layout.strides[0] = 0
        if type(self) is not Tensor:
            note_class(type(self))

    def __dealloc__(self):
        Py_XDECREF(self.attributes)

    @property
    def shape(self) -> Size:
        return as_size(&self.view.layout.shape)

    @property
    def ndim(self) -> int:
        return self.view.layout.shape.ndim

    @property
    def dtype(self) -> DType:
        return DTYPES[self.view.dtype]

    @property
    def device(self) -> Device:
        return <object>self.view.backend.device

    @property
    def is_cuda(self) -> bool:
        return self.view.backend != &cpu and self.view.backend != &meta

    # overload: def size(self, dim: None = None) -> Size
    # overload: def size(self, dim: int) -> int
    def size(self, dim=None):
        """The shape, or the size of one dimension."""
        if is_overridden(self):
            return dispatch(Tensor.size, (self,) if dim is None else (self, dim), None)
        return self.shape if dim is None else self.view.layout.shape.sizes[existing_dim("size", self, dim)]

    # overload: def stride(self, dim: None = None) -> tuple[int, ...]
    # overload: def stride(self, dim: int) -> int
    def stride(self, dim=None):
        """How many elements apart neighbours lie, along each dimension or along one."""
        if is_overridden(self):
            return dispatch(Tensor.stride, (self,) if dim is None else (self, dim), None)
        if dim is None:
            return tuple([self.view.layout.strides[d] for d in range(self.view.layout.shape.ndim)])
        return self.view.layout.strides[existing_dim("stride", self, dim)]

    def dim(self) -> int:
        """The number of dimensions."""
        if is_overridden(self):
            return dispatch(Tensor.dim, (self,), None)
        return self.view.layout.shape.ndim

    def numel(self) -> int:
        """The number of elements."""
        if is_overridden(self):
            return dispatch(Tensor.numel, (self,), None)
        return self.view.layout.count

    def element_size(self) -> int:
        """The size of one element in bytes."""
        if is_overridden(self):
            return dispatch(Tensor.element_size, (self,), None)
        return itemsize(self.view.dtype)

    def is_contiguous(self, memory_format: object = None) -> bool:
        """Whether the elements lie without gaps, in row-major order or in that of a `memory_format`."""
        if is_overridden(self):
            return dispatch(Tensor.is_contiguous, (self,), memory_format and {"memory_format": memory_format})
        if getattr(memory_format, "name", "").startswith("channels_last"):
            ndim = 4 if memory_format.name == "channels_last" else 5
            return self.ndim == ndim and self.movedim(1, -1).is_contiguous()
        return self.view.layout.contiguous

    def is_floating_point(self) -> bool:
        """Whether the dtype is one of the four floating-point types."""
        if is_overridden(self):
            return dispatch(Tensor.is_floating_point, (self,), None)
        return is_float(self.view.dtype)

    def is_complex(self) -> bool:
        """Whether the dtype is complex64 or complex128."""
        if is_overridden(self):
            return dispatch(Tensor.is_complex, (self,), None)
        return is_complex(self.view.dtype)

    def data_ptr(self) -> int:
        """The address of the first element; 0 on the meta device."""
        if is_overridden(self):
            return dispatch(Tensor.data_ptr, (self,), None)
        return 0 if self.view.backend == &meta else <size_t>read("data_ptr", &self.view, True)

    def storage_offset(self) -> int:
        """How many elements into its storage the first element lies."""
        if is_overridden(self):
            return dispatch(Tensor.storage_offset, (self,), None)
        return (self.view.data - self.storage.data) // itemsize(self.view.dtype)

    @property
    def _version(self) -> int:
        return self.storage.version

    @property
    def _base(self) -> Tensor | None:
        return self.base

    @property
    def requires_grad(self) -> bool:
        return on_tape(self)

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        self.requires_grad_(wanted)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Start or stop recording the operations on this leaf, and return it."""
        if is_overridden(self):
            return dispatch(Tensor.requires_grad_, (self, requires_grad), None)
        cdef Scope scope
        protect(&scope, self, None, None)
        if requires_grad is not True and requires_grad is not False:
            raise TypeError(f"requires_grad: expected True or False, got {requires_grad!r}")
        if not self.is_leaf:
            if not requires_grad:
                raise RuntimeError("requires_grad: only a leaf can stop requiring a gradient; use detach()")
            return self
        if requires_grad:
            if not is_inexact(self.view.dtype):
                raise RuntimeError(
                    f"requires_grad: only floating-point and complex tensors have gradients, not {self.dtype.name}"
                )
            if self.tracked and self.node.rule != NULL:
                tangents, self.node = self.node.tangents, None
                grad_accumulator(self).tangents = list(tangents)
            grad_accumulator(self)
            self.base = None
        if self.node is not None:
            # Graphs that exist already respect the change too.
            self.node.keeps_grad = requires_grad
            self.node.forward_only = not requires_grad and bool(self.node.tangents)
        self.tracked = requires_grad or (self.tracked and self.node.forward_only)
        return self

    @property
    def is_leaf(self) -> bool:
        return not on_tape(self) or self.node.rule == NULL

    @property
    def grad_fn(self) -> Node | None:
        return None if self.is_leaf else self.node

    @property
    def grad(self) -> Tensor | None:
        return None if self.node is None else self.node.grad

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        if value is None:
            if self.node is not None:
                self.node.grad = None
            return
        cdef Tensor grad = as_operand("grad", value)
        if grad is self:
            raise RuntimeError("grad: a tensor cannot be its own gradient")
        if not same_metadata(grad, self):
            raise RuntimeError(f"grad: a {summarize(self)} cannot have a {summarize(grad)} as its gradient")
        if grad.tracked:
            expect_cycles()
        grad_accumulator(self).grad = grad

    @grad.deleter
    def grad(self):
        self.grad = None

    def retain_grad(self) -> None:
        """Have `backward` fill `.grad` although this is not a leaf."""
        if is_overridden(self):
            return dispatch(Tensor.retain_grad, (self,), None)
        if not on_tape(self):
            raise RuntimeError("retain_grad: the tensor does not require a gradient")
        self.node.keeps_grad = True

    @property
    def retains_grad(self) -> bool:
        return not self.is_leaf and self.node.keeps_grad

    def detach(self) -> Tensor:
        """A tensor on the same memory, outside the graph."""
        if is_overridden(self):
            return dispatch(Tensor.detach, (self,), None)
        return alias(self)

    def as_subclass(self, cls: type[Tensor]) -> Any:
        """A view of the whole tensor, in the graph like any other, that is an instance of `cls`."""
        return copy_fields(Tensor.__new__(cls), upward.get_item(self, ...))

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Run the operation as on plain tensors, and give its results this class. A subclass may override it."""
        return default_handler(cls, func, types, args, kwargs)

    @property
    def data(self) -> Tensor:
        """A tensor on the same memory, whose changes autograd does not notice."""
        cdef Tensor tensor = alias(self)
        tensor.storage = fork_version_counter(tensor.storage)
        return tensor

    @data.setter
    def data(self, value: Tensor) -> None:
        cdef Tensor source = alias(as_operand("data", value))
        source.storage = fork_version_counter(source.storage)
        set_data(self, source)

    def _share(self, source: Tensor) -> None:
        """Like assigning to `.data`, but the two tensors count their changes together."""
        set_data(self, alias(as_operand("data", source)))

    def _hooks(self, after: bool = False) -> dict[Any, Any]:
        """The functions that see this tensor's gradient during backward, by any key.

        With `after`, those that are called without arguments once backward has added to this leaf's `.grad`.
        """
        if not on_tape(self):
            raise RuntimeError("register_hook: the tensor does not require a gradient")
        for journal in journals:
            if journal.repeats_hook(self.node):
                return {}
        expect_cycles()
        if self.node.hooks is None:
            self.node.hooks, self.node.post_accumulate_hooks = {}, {}
        return self.node.post_accumulate_hooks if after else self.node.hooks

    def __len__(self) -> int:
        if is_overridden(self):
            return dispatch(Tensor.__len__, (self,), None)
        if self.view.layout.shape.ndim == 0:
            raise TypeError("len: a 0-d tensor has no length")
        return self.view.layout.shape.sizes[0]

    def __getitem__(self, index: object) -> Tensor:
        if is_overridden(self, index):
            return dispatch(Tensor.__getitem__, (self, index), None)
        return upward.get_item(self, index)

    def __setitem__(self, index: object, value: Tensor | complex) -> None:
        if is_overridden(self, index, value):
            dispatch(Tensor.__setitem__, (self, index, value), None)
        else:
            upward.set_item(self, index, value)

    def __neg__(self) -> Tensor:
        return operate(NEGATE, self, None, False)

    def __add__(self, other: Tensor | complex) -> Tensor:
        return operate(ADD, self, other, False)

    def __radd__(self, other: Tensor | complex) -> Tensor:
        return operate(ADD, other, self, False)

    def __iadd__(self, other: Tensor | complex) -> Self:
        return operate(ADD, self, other, True)

    def __sub__(self, other: Tensor | complex) -> Tensor:
        return operate(SUBTRACT, self, other, False)

    def __rsub__(self, other: Tensor | complex) -> Tensor:
        return operate(SUBTRACT, other, self, False)

    def __isub__(self, other: Tensor | complex) -> Self:
        return operate(SUBTRACT, self, other, True)

    def __mul__(self, other: Tensor | complex) -> Tensor:
        return operate(MULTIPLY, self, other, False)

    def __rmul__(self, other: Tensor | complex) -> Tensor:
        return operate(MULTIPLY, other, self, False)

    def __imul__(self, other: Tensor | complex) -> Self:
        return operate(MULTIPLY, self, other, True)

    def __truediv__(self, other: Tensor | complex) -> Tensor:
        return operate(DIVIDE, self, other, False)

    def __rtruediv__(self, other: Tensor | complex) -> Tensor:
        return operate(DIVIDE, other, self, False)

    def __itruediv__(self, other: Tensor | complex) -> Self:
        return operate(DIVIDE, self, other, True)

    def __matmul__(self, other: Tensor | complex) -> Tensor:
        return multiply_matrices(self, other)

    def __rmatmul__(self, other: Tensor | complex) -> Tensor:
        return multiply_matrices(other, self)


cdef Tensor new_tensor(const Shape* shape, int dtype, Backend* backend):
    cdef Tensor tensor = Tensor.__new__(Tensor)
    set_dense(&tensor.view.layout, shape)
    cdef int64_t size = tensor.view.layout.count * itemsize(dtype)
    tensor.storage = borrow_storage(NULL, size, backend, None)
    tensor.storage.data = backend.allocate(backend, size)
    tensor.view.data = tensor.storage.data
    tensor.view.backend = backend
    tensor.view.dtype = dtype
    if journals:
        for journal in journals:
            journal.note_allocation(tensor.storage)
    return tensor


cdef Tensor alias(Tensor source):
    cdef Tensor tensor = Tensor.__new__(Tensor)
    tensor.storage = source.storage
    tensor.view = source.view
    tensor.seen_version = source.storage.version
    return tensor


cdef Tensor snapshot(Tensor source):
    """An alias with the source's place in the graph. What is assigned to the `.data` of one leaves the other alone."""
    # A stale view takes its new history first, so that the two share it.
    needs_grad(source)
    return copy_fields(Tensor.__new__(Tensor), source)


cdef Tensor copy_fields(Tensor fresh, Tensor source):
    fresh.storage, fresh.view, fresh.base, fresh.node = source.storage, source.view, source.base, source.node
    fresh.seen_version, fresh.tracked = source.seen_version, source.tracked
    fresh.unrecorded_view = source.unrecorded_view
    return fresh


cdef int refuse_argument(str op, object value) except -1:
    raise TypeError(f"{op}: expected a tensor, got {'None' if value is None else type(value).__name__}")


cdef int refuse_devices(str op, const Backend* first, const Backend* second) except -1:
    raise RuntimeError(
        f"{op}: expected all tensors on one device, got {<object>first.device} and {<object>second.device}; "
        "move one with .to()"
    )


cdef int existing_dim(str op, Tensor tensor, object dim) except -1:
    if tensor.view.layout.shape.ndim == 0:
        raise IndexError(f"{op}: a 0-d tensor has no dimension {dim}")
    return parse_dim(op, dim, tensor.view.layout.shape.ndim)


cdef str summarize(Tensor tensor):
    return f"{tensor.dtype.name} tensor of shape {as_tuple(&tensor.view.layout.shape)} on {tensor.device}"


cdef Node new_accumulator(Tensor tensor):
    cdef Node node = new_node("leaf", NULL)
    node.constants = PyWeakref_NewRef(tensor, None)
    node.keeps_grad = True
    return node


cdef void set_accumulator(Node accumulator, Tensor tensor) noexcept:
    accumulator.set_metadata(&tensor.view)
    accumulator.number = 0
    tensor.node = accumulator


cdef Node grad_accumulator(Tensor tensor):
    if tensor.node is None:
        set_accumulator(new_accumulator(tensor), tensor)
    return tensor.node


cdef int set_data(Tensor tensor, Tensor source) except -1:
    """Assign to `.data`. No finalizer runs half-way: `source`, a private alias, keeps the old references alive."""
    cdef Node accumulator = new_accumulator(tensor)
    needs_grad(tensor)
    wait_until_unused("data", tensor)
    cdef bint metadata_changes = not same_metadata(tensor, source)
    if tensor.tracked and (not is_inexact(source.view.dtype) or (metadata_changes and tensor.node.rule != NULL)):
        raise RuntimeError(f"data: a {summarize(tensor)} that is part of a graph cannot take a {summarize(source)}")
    tensor.view = source.view
    tensor.storage, source.storage = source.storage, tensor.storage
    tensor.base, source.base = None, tensor.base
    cdef Node old = tensor.node, previous
    if not metadata_changes or old is None:
        return 0
    # Graphs that exist keep the old node, whose shape and dtype they were built for.
    if old.rule == NULL and old.constants() is tensor:
        # A leaf that gets its data back gets its node back too, so that its gradient arrives in one piece.
        previous, old.first = old.first, None
        if previous is not None and same_metadata(tensor, previous):
            accumulator = previous
        accumulator.first, accumulator.constants, accumulator.keeps_grad = old, old.constants, old.keeps_grad
        accumulator.released, old.released = False, True
    accumulator.hooks, accumulator.grad = old.hooks, old.grad
    accumulator.post_accumulate_hooks, accumulator.rule_hooks = old.post_accumulate_hooks, old.rule_hooks
    if accumulator.first is old:
        old.grad = None
    set_accumulator(accumulator, tensor)
    return 0


include "uses.pxi"
include "node.pxi"
include "subclasses.pxi"


def is_grad_enabled() -> bool:
    """Whether this thread records operations."""
    return dg_grad_mode


def is_recording() -> bool:
    """Whether either mode differentiates what this thread computes."""
    return dg_recording


def is_tracked(value: object) -> bool:
    """Whether this is a tensor that requires a gradient or has a tangent."""
    return isinstance(value, Tensor) and needs_grad(value)


def install(name: str, value: object) -> None:
    """Give `Tensor` an attribute. `op` does this for every operation."""
    dg_set_type_attribute(Tensor, name, value)


cdef Tensor probe = Tensor.__new__(Tensor)
use_tensor_freelist(probe)
dg_use_lazy_dict(probe, &probe.attributes)
set_tensor_class(Tensor)
install("ndimension", Tensor.dim)
install("nelement", Tensor.numel)
