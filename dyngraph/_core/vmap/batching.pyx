"""The back end of `vmap`. A kernel call that touches an example is made on the twins, for all examples."""

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident
from libc.stdint cimport int64_t
from libcpp.vector cimport vector

from .. cimport batches
from ..batches cimport (
    Block, Twin, add_block, add_twin, block_of, count_open, open_batches, set_open_batches, twin_in,
)
from ..dtypes cimport UINT8, itemsize
from ..interpose.calls cimport (
    ALL_FINITE_KERNEL, READ_KERNEL, TRANSFER_KERNEL, Arguments, Call, Operand, innermost_interposer,
)
from ..layout cimport Shape, check_shape, matrix_shape, set_dense, vector_shape
from ..ops.tape.examples cimport share_changes
from ..ops.tape.tangents cimport active_level
from ..tensor cimport Storage, Tensor, new_tensor
from .folding cimport fold, fold_draw

from ..tables.kernels import KERNELS

cdef list ANSWERS = [row.returns != "int" for row in KERNELS]


@cython.final
cdef class Batching(Interposer):
    """Within `with`, this thread computes for every example of the batch. It may be left and entered again.

    Only memory that was allocated since it was made can come to differ between the examples: the rest is shared.
    """

    def __cinit__(self, Batch batch not None):
        self.batch, self.level, self.first_block = batch, active_level(), batches.blocks_made + 1

    def __enter__(self):
        Interposer.__enter__(self)
        self.outer_batches = set_open_batches((*open_batches(), self.batch))
        count_open(1)
        share_changes(self.batch)
        return self

    def __exit__(self, *error):
        Interposer.__exit__(self)
        set_open_batches(self.outer_batches)
        share_changes(self.batch)
        count_open(-1)

    cpdef size_t allocated(self, size_t address, int64_t size) except 0:
        add_block(address, size, True)
        return address

    cdef bint made(self, const View* view) noexcept:
        """Whether the view's memory is the function's own, which nothing outside can know of."""
        cdef Block* block = block_of(view)
        return (
            block != NULL and block.serial >= self.first_block and not block.lent
            and block.thread == <unsigned long>PyThread_get_thread_ident()
        )

    cpdef int64_t handle(self, Call call) except -1:
        cdef list twins = [twin_in(block_of(&each.view), self.batch) for each in call.operands]
        cdef bint draws_apart = call.draw != NULL and self.batch.draws_apart(call.draw)
        cdef Block* block
        if draws_apart or twins.count(None) < len(twins):
            call.result = run_batched(self, call, twins, draws_apart)
        else:
            call.forward()
        for index in range(call.operands.size()):
            if call.operands[index].writes or call.kernel == READ_KERNEL:
                block = block_of(&call.operands[index].view)
                if block != NULL:
                    block.written = True
                    block.lent |= call.kernel == READ_KERNEL and call.arguments.read.lasting
        return call.result


def innermost_batching():
    """This thread's, or None."""
    cdef Interposer found = innermost_interposer()
    while found is not None and not isinstance(found, Batching):
        found = found.outer
    return found


cdef int64_t run_batched(Batching batching, Call call, list twins, bint draws_apart) except -1:
    if ANSWERS[<int>call.kernel] and call.kernel != ALL_FINITE_KERNEL:
        refuse_answer(call)
    for index in range(call.operands.size()):
        if call.operands[index].writes:
            check_write(batching, &call.operands[index], twins[index])
            if twins[index] is not None and (<Twin>twins[index]).example != NULL:
                spare_sources(call, twins, index)
    # A block gets its twin after the call, which may still read what the examples have shared.
    cdef dict separated = {}
    for index in range(call.operands.size()):
        if call.operands[index].writes and twins[index] is None and call.operands[index].view.layout.count:
            block = <size_t>block_of(&call.operands[index].view)
            if block not in separated:
                separated[block] = separate(batching.batch, &call.operands[index])
            twins[index] = separated[block]
    cdef int64_t result = run_on_twins(call, twins, batching.batch, draws_apart)
    for address, twin in separated.items():
        add_twin(<Block*><size_t>address, batching.batch, twin)
    return result


cdef int64_t run_on_twins(Call call, list twins, Batch batch, bint draws_apart) except -1:
    if batch.size == 0:
        return call.kernel == ALL_FINITE_KERNEL
    # A batch inside this one may make the call again.
    cdef vector[Operand] operands = call.operands
    cdef Arguments arguments = call.arguments
    try:
        if draws_apart:
            return fold_draw(call, twins, batch)
        if fold(call, twins, batch):
            return call.result
        call.operands, call.arguments = operands, arguments
        return run_each(call, twins, batch)
    finally:
        call.operands, call.arguments = operands, arguments


cdef int64_t run_each(Call call, list twins, Batch batch) except -1:
    cdef vector[char*] first
    cdef vector[int64_t] strides
    cdef Twin twin
    for index, twin in enumerate(twins):
        first.push_back(call.operands[index].view.data + (0 if twin is None else twin.shift))
        strides.push_back(0 if twin is None else twin.stride)
    if call.kernel == TRANSFER_KERNEL:
        call.arguments.transfer.pinned, call.arguments.transfer.non_blocking = <void*>None, False
    for case in range(batch.size):
        for index in range(first.size()):
            call.operands[index].view.data = first[index] + case * strides[index]
        if not call.forward() and call.kernel == ALL_FINITE_KERNEL:
            break
    return call.result


cdef int refuse_answer(Call call) except -1:
    if call.kernel == READ_KERNEL:
        raise RuntimeError(
            f"{<str>call.arguments.read.op}: under vmap the tensor has another value for each example, so Python "
            "cannot read it, branch on it, or take a shape from it; use where() or a mask, or return the tensor"
        )
    raise RuntimeError(
        "vmap: the result's shape depends on values that differ between the examples, as that of nonzero() or of "
        "indexing by a mask does; use where() or masked_fill()"
    )


cdef int check_write(Batching batching, const Operand* operand, Twin twin) except -1:
    if twin is None and operand.view.layout.count and not batching.made(&operand.view):
        raise RuntimeError(
            "vmap: values that differ between the examples cannot be written in place to a tensor that all share, "
            "such as a captured one or the running statistics of batch norm; map over that tensor too, or clone it"
        )
    if twin is not None and twin.overlaps:
        raise RuntimeError("vmap: examples that overlap in memory cannot be changed in place; clone the batch first")
    return 0


cdef int spare_sources(Call call, list twins, int target) except -1:
    """An argument's memory may be known by other addresses too. A source among those is read from a copy."""
    cdef Storage written = (<Twin>twins[target]).storage
    cdef Operand* operand
    cdef Twin twin, spare
    for index, twin in enumerate(twins):
        operand = &call.operands[index]
        address = operand.view.data + (0 if twin is None else twin.shift)
        if operand.writes or twin is twins[target] or not written.data <= address < written.data + written.size:
            continue
        shape = vector_shape(written.size)
        copy = new_tensor(&shape, UINT8, written.backend)
        whole = copy.view
        whole.data = written.data
        written.backend.copy(&copy.view, &whole)
        spare = twins[index] = Twin.__new__(Twin)
        spare.storage, spare.stride = copy.storage, 0 if twin is None else twin.stride
        spare.shift = (address - operand.view.data) + (copy.view.data - written.data)
    return 0


cdef Twin separate(Batch batch, const Operand* operand):
    """Memory for each example's own copy of the block that a call is about to write."""
    cdef size_t start
    cdef Block* block = block_of(&operand.view, &start)
    cdef View shared = operand.view
    shared.dtype = UINT8 if block.size % itemsize(shared.dtype) else shared.dtype
    cdef Shape line = vector_shape(block.size // itemsize(shared.dtype))
    cdef Shape shape = matrix_shape(batch.size, line.sizes[0])
    check_shape("vmap", &shape)
    cdef Tensor memory = new_tensor(&shape, shared.dtype, shared.backend)
    cdef bint covers = operand.view.layout.contiguous and operand.view.layout.count == line.sizes[0]
    if block.written and (operand.reads or not covers):
        shared.data = <char*>start
        set_dense(&shared.layout, &line)
        shared.backend.copy(&memory.view, &shared)
    cdef Twin twin = Twin.__new__(Twin)
    twin.storage, twin.shift, twin.stride = memory.storage, memory.view.data - <char*>start, block.size
    return twin
