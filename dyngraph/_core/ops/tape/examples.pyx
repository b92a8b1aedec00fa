"""An example and the stack of all its batch are two tensors on the same memory. Nothing here is recorded."""

cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t

from ...batches cimport add_block, add_twin, block_of, differs, drop_block, open_batches, twin_in
from ...buffers cimport overlapping_dim
from ...dtypes cimport itemsize
from ...layout cimport MAX_DIMS, Layout, append_dim, extent, settle
from ...tensor cimport Storage, alias, borrow_storage

# No processor maps these addresses, and they take years to run out and start again.
cdef size_t FIRST = 1ULL << 62, SPAN = 1ULL << 61
cdef size_t used = 0


@cython.final
@cython.internal
cdef class Addresses:
    """A block without memory."""

    cdef size_t start

    def __dealloc__(self):
        drop_block(self.start)


cdef Tensor example_of(Tensor stack, Batch batch):
    """One slice along the first dimension, which stands for them all."""
    global used
    cdef Tensor example = alias(stack)
    cdef Layout* layout = &example.view.layout
    layout.shape.ndim = 0
    for d in range(1, stack.view.layout.shape.ndim):
        append_dim(layout, stack.view.layout.shape.sizes[d], stack.view.layout.strides[d])
    settle(layout)
    if layout.count == 0:
        return example
    low, high = extent(layout)
    cdef int64_t width = itemsize(stack.view.dtype), size = (high - low) * width
    cdef Addresses owner = Addresses.__new__(Addresses)
    owner.start, used = FIRST + used, (used + size // 64 * 64 + 64) % SPAN
    example.storage = borrow_storage(<char*>owner.start, size, stack.view.backend, owner)
    example.storage.read_only, example.seen_version = stack.storage.read_only, 0
    example.view.data = example.storage.data - low * width
    add_block(owner.start, size, False)
    cdef Twin twin = Twin.__new__(Twin)
    add_twin(block_of(&example.view), batch, twin)
    twin.storage, twin.shift = stack.storage, stack.view.data - example.view.data
    twin.stride = stack.view.layout.strides[0] * width
    twin.overlaps = overlapping_dim(&stack.view.layout) >= 0
    link_versions(example, twin)
    return example


cdef Twin twin_of(Tensor example, Batch batch):
    """None if all examples of the batch share the tensor."""
    return twin_in(block_of(&example.view), batch)


cdef bint stack_view(View* view, Twin twin, Batch batch, int rank) noexcept:
    """Turn a view into that of all examples, each with at least `rank` dimensions. Without a twin they repeat it."""
    cdef Layout* layout = &view.layout
    cdef int d, ndim = layout.shape.ndim, added = 1 + max(rank - ndim, 0)
    cdef int64_t stride = 0 if twin is None else twin.stride
    if ndim + added >= MAX_DIMS or stride % itemsize(view.dtype):
        return False
    for d in range(ndim - 1, -1, -1):
        layout.shape.sizes[d + added], layout.strides[d + added] = layout.shape.sizes[d], layout.strides[d]
    for d in range(1, added):
        layout.shape.sizes[d], layout.strides[d] = 1, layout.count
    layout.shape.sizes[0], layout.strides[0] = batch.size, stride // itemsize(view.dtype)
    layout.shape.ndim += added
    settle(layout)
    view.data += 0 if twin is None else twin.shift
    return True


cdef Tensor stack_of(Tensor example, Batch batch):
    """The tensor of each example, along a new first dimension."""
    cdef Twin twin = twin_of(example, batch)
    cdef Tensor stack = alias(example)
    if not stack_view(&stack.view, twin, batch, 0):
        raise RuntimeError(
            f"vmap: cannot stack {example.dtype.name} examples of shape {tuple(example.shape)}: they have too many "
            "dimensions, or lie a fraction of an element apart"
        )
    if twin is not None:
        stack.storage = twin.storage
        stack.seen_version = stack.storage.version
    return stack


cdef Tensor stack_across(Tensor example, tuple batches):
    """Like `stack_of` for nested batches, the innermost first, which all go into the one new dimension."""
    cdef Tensor stack = example
    for batch in batches:
        stack = stack_of(stack, batch)
    return stack if len(batches) == 1 else stack.flatten(0, len(batches) - 1)


cdef int link_versions(Tensor example, Twin twin) except -1:
    """From now on `share_changes` counts a change to the example as one to the stack, and the other way round."""
    cdef Storage owner = example.storage.owner if isinstance(example.storage.owner, Storage) else example.storage
    if twin.example == NULL:
        twin.example = <PyObject*>owner
        twin.example_version, twin.batch_version = owner.version, (<Storage>twin.storage).version
        twin.batch.linked.insert(<void*>twin)
    return 0


cdef inline void note_change(Storage storage, Storage changed) noexcept:
    storage.version += 1
    storage.changed_by = changed.changed_by


cdef int share_changes(Batch batch) except -1:
    cdef Twin twin
    cdef Storage example, stack
    for member in batch.linked:
        twin = <Twin>member
        example, stack = <Storage>twin.example, twin.storage
        if example.version != twin.example_version:
            twin.batch_version += 1
            note_change(stack, example)
    # Several twins may be on one stack.
    for member in batch.linked:
        twin = <Twin>member
        example, stack = <Storage>twin.example, twin.storage
        if stack.version != twin.batch_version:
            note_change(example, stack)
        twin.example_version, twin.batch_version = example.version, stack.version
    return 0


def is_batched(value):
    """Whether this is a tensor whose values differ between the examples of a `vmap`, so that they cannot be read."""
    return isinstance(value, Tensor) and differs(&(<Tensor>value).view)


def is_example(value, Batch batch not None):
    """`is_batched`, of one batch."""
    return isinstance(value, Tensor) and twin_of(value, batch) is not None


def of_all_examples(Tensor tensor not None):
    """Under `vmap`, the values of every example together, which can be read: to bound a loop that all must run."""
    for batch in open_batches()[::-1]:
        if twin_of(tensor, batch) is not None:
            tensor = stack_of(tensor, batch)
    return tensor
