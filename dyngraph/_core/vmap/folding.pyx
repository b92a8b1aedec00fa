"""Makes one kernel call of all the examples' calls, where a kernel has a dimension that can take the batch.

`twins` has a twin or None for each operand of the call; every written one has a twin. The functions change the call,
and say whether they have made it.
"""

from libc.stdint cimport int64_t
from libc.string cimport strcmp

from ..backend cimport Span, View
from ..batches cimport Twin
from ..buffers cimport tensor_on
from ..layout cimport MAX_DIMS, Layout, Shape, matrix_shape, product, restride, set_dense, settle, swap_dims
from ..ops.tape.examples cimport stack_view
from ..tensor cimport Tensor, new_tensor
from ..interpose.calls cimport (
    ADD_PRODUCT_KERNEL, ALL_FINITE_KERNEL, ATTEND_GRADIENT_KERNEL, ATTEND_KERNEL, COPY_KERNEL, FILL_KERNEL,
    GATHER_KERNEL, MAP_KERNEL, MEND_KERNEL, MEND_PRODUCT_KERNEL, MULTIPLY_KERNEL, NORMALIZE_KERNEL, REDUCE_KERNEL,
    REDUCE_MAP_KERNEL,
    REQUIRE_KERNEL, SCATTER_ADD_KERNEL, Operand,
)

from functools import partial

from ..ops.shape.cat import stack
from ..tables.kernels import KERNELS

cdef list STACKED = [{role.encode() for role in (row.stacks or row.folds).split(", ") if role} for row in KERNELS]
cdef list VIEWS = [[each for each in row.parameters.encode().split(b", ") if b" " not in each] for row in KERNELS]
cdef list RANKS = [dict(zip(views, row.ranks)) for views, row in zip(VIEWS, KERNELS)]
cdef list MERGED = [bool(row.folds) for row in KERNELS]


cdef bint fold(Call call, list twins, Batch batch) except -1:
    kernel = call.kernel
    if kernel == MAP_KERNEL or kernel == COPY_KERNEL or kernel == FILL_KERNEL:
        return broadcast(call, twins, batch) and made(call)
    if kernel == MULTIPLY_KERNEL or kernel == ADD_PRODUCT_KERNEL or kernel == MEND_PRODUCT_KERNEL:
        return fold_product(call, twins, batch)
    if kernel == MEND_KERNEL:
        call.arguments.mend.repair = call.keep(partial(_repair_each, <object>call.arguments.mend.repair))
        return stack_all(call, twins, batch, 1) and made(call)
    if kernel == REDUCE_KERNEL:
        call.arguments.reduce.mask <<= 1
        return stack_all(call, twins, batch, batch.size) and made(call)
    if kernel == REDUCE_MAP_KERNEL:
        call.arguments.reduce_map.mask <<= 1
        return stack_all(call, twins, batch, batch.size) and made(call)
    if kernel == GATHER_KERNEL or kernel == SCATTER_ADD_KERNEL:
        return fold_indexed(call, twins, batch)
    if kernel == REQUIRE_KERNEL:
        return fold_requirement(call, twins[0], batch)
    if kernel == ALL_FINITE_KERNEL:
        return stack_all(call, twins, batch, 1) and call.operands[0].view.layout.contiguous and made(call)
    if kernel == ATTEND_KERNEL or kernel == ATTEND_GRADIENT_KERNEL:
        return call.draw.reals[0] == 0 and fold_attention(call, twins, batch)
    if kernel == NORMALIZE_KERNEL and call.operands[0].view.layout.shape.ndim == 3:
        return False  # a channel's statistics go across the first dimension
    if RANKS[<int>kernel]:
        return fold_leading(call, twins, batch, RANKS[<int>kernel])
    return fold_dense(call, twins, batch)


cdef inline bint made(Call call) except -1:
    call.forward()
    return True


cdef inline bint has_role(const Operand* operand, const char* role) noexcept:
    return strcmp(operand.role, role) == 0


cdef bint broadcast(Call call, list twins, Batch batch) except -1:
    """For operands of any strides whose leading dimensions broadcast. The shared ones stay as they are."""
    cdef int rank = 0
    for index in range(call.operands.size()):
        rank = max(rank, call.operands[index].view.layout.shape.ndim)
    for index in range(call.operands.size()):
        if twins[index] is not None and not stack_view(&call.operands[index].view, twins[index], batch, rank):
            return False
    return True


cdef bint stack_all(Call call, list twins, Batch batch, int64_t repeats) except -1:
    """Give every operand a first dimension. A shared one is repeated so often."""
    cdef View* view
    for index in range(call.operands.size()):
        view = &call.operands[index].view
        if not stack_view(view, twins[index], batch, 0):
            return False
        if twins[index] is None:
            view.layout.shape.sizes[0] = repeats
            settle(&view.layout)
    return True


def _repair_each(repair, out, grad, factor):
    return stack([repair(out[case], grad[case % len(grad)], factor[case % len(factor)]) for case in range(len(out))])


cdef bint fold_requirement(Call call, Twin twin, Batch batch) except -1:
    cdef View* valid = &call.operands[0].view
    if not stack_view(valid, twin, batch, 0):
        return False
    cdef Tensor every = tensor_on(valid).all()
    valid[0] = every.view
    return made(call)


cdef bint as_rows(View* view) noexcept:
    """Merge all dimensions but the last, if the strides allow that."""
    cdef const Shape* shape = &view.layout.shape
    cdef Layout rows
    rows.shape = matrix_shape(product(shape, 0, shape.ndim - 1), shape.sizes[shape.ndim - 1])
    if not restride(&view.layout, &rows):
        return False
    view.layout = rows
    settle(&view.layout)
    return True


cdef bint fold_product(Call call, list twins, Batch batch) except -1:
    cdef View* out = &call.operands[0].view
    cdef View* a = &call.operands[1].view
    cdef View* b = &call.operands[2].view
    cdef bint has_bias = call.operands.size() == 4, own_bias = has_bias and twins[3] is not None
    if not broadcast(call, twins, batch) or not out.layout.contiguous or out.layout.count == 0:
        return False
    if own_bias:
        if call.arguments.multiply.accumulate:
            return False
        out.backend.copy(out, &call.operands[3].view)
        call.operands.pop_back()
        call.arguments.multiply.bias = NULL
        call.arguments.multiply.accumulate, has_bias = True, False
        call.operands[0].reads = True
    # A matrix that all share meets the others' rows, or single columns, in one large product.
    cdef int ndim = out.layout.shape.ndim
    cdef int64_t rows = product(&out.layout.shape, 0, ndim - 1)
    cdef View turned = b[0]
    if b.layout.shape.ndim == 2 and product(&a.layout.shape, 0, a.layout.shape.ndim - 1) == rows and as_rows(a):
        as_rows(out)
    elif (
        a.layout.shape.ndim == 2 and b.layout.shape.ndim == ndim and b.layout.shape.sizes[ndim - 1] == 1
        and call.kernel == MULTIPLY_KERNEL and not has_bias
        and product(&b.layout.shape, 0, ndim - 2) == product(&out.layout.shape, 0, ndim - 2)
    ):
        swap_dims(&turned.layout, ndim - 2, ndim - 1)
        if as_rows(&turned):
            swap_dims(&out.layout, ndim - 2, ndim - 1)
            as_rows(out)
            swap_dims(&a.layout, 0, 1)
            b[0] = a[0]
            a[0] = turned
    return made(call)


cdef bint fold_attention(Call call, list twins, Batch batch) except -1:
    if not broadcast(call, twins, batch):
        return False
    cdef Operand* operand
    for index in range(call.operands.size()):
        operand = &call.operands[index]
        if operand.writes and not operand.view.layout.contiguous:
            return False
        # The kernel takes its batch dimensions from this one.
        if has_role(operand, b"grad") and twins[index] is None and not stack_view(&operand.view, None, batch, 0):
            return False
    return made(call)


cdef void merge_first_two(Layout* layout) noexcept:
    """Of a contiguous layout."""
    cdef Shape shape
    shape.ndim = layout.shape.ndim - 1
    for d in range(shape.ndim):
        shape.sizes[d] = layout.shape.sizes[d + 1]
    shape.sizes[0] *= layout.shape.sizes[0]
    set_dense(layout, &shape)


cdef Tensor packed(Operand* operand):
    """Put a dense copy in the operand's place. The caller holds it."""
    cdef Tensor copy = new_tensor(&operand.view.layout.shape, operand.view.dtype, operand.view.backend)
    if operand.reads:
        operand.view.backend.copy(&copy.view, &operand.view)
    operand.view = copy.view
    return copy


cdef bint fold_leading(Call call, list twins, Batch batch, dict ranks) except -1:
    cdef Operand* operand = &call.operands[0]
    cdef int leading = operand.view.layout.shape.ndim - ranks[<bytes>operand.role]
    for index in range(call.operands.size()):
        operand = &call.operands[index]
        if twins[index] is None:
            continue
        if not stack_view(&operand.view, twins[index], batch, leading + ranks[<bytes>operand.role]):
            return False
        if operand.writes and not operand.view.layout.contiguous:
            return False
    return made(call)


cdef bint fold_dense(Call call, list twins, Batch batch) except -1:
    """As the kernel's row of the table allows."""
    cdef set roles = STACKED[<int>call.kernel]
    cdef bint merges = MERGED[<int>call.kernel]
    cdef Operand* operand
    cdef list listed = [], copies = []
    cdef int64_t largest = 0
    if not roles:
        return False
    for index in range(call.operands.size()):
        operand = &call.operands[index]
        if <bytes>operand.role not in roles:
            if twins[index] is not None:
                return False
            continue
        if not (operand.view.layout.contiguous and stack_view(&operand.view, twins[index], batch, 1)):
            return False
        largest = max(largest, 0 if twins[index] is None else operand.view.layout.count)
        listed.append(index)
    for index in listed:
        operand = &call.operands[index]
        if not operand.view.layout.contiguous and (operand.writes or operand.view.layout.count > largest):
            return False
    for index in listed:
        operand = &call.operands[index]
        if not operand.view.layout.contiguous:
            copies.append(packed(operand))
        if merges:
            merge_first_two(&operand.view.layout)
    return made(call)


cdef bint fold_indexed(Call call, list twins, Batch batch) except -1:
    """The batch joins the outer dimension."""
    cdef Operand* operand
    cdef list copies = []
    cdef Span* span
    if not stack_all(call, twins, batch, batch.size):
        return False
    cdef int64_t outer = call.operands[0].view.layout.shape.sizes[1]
    for index in range(call.operands.size()):
        operand = &call.operands[index]
        if has_role(operand, b"index"):
            if not fold_index(&operand.view.layout, outer):
                return False
        elif call.kernel == GATHER_KERNEL and has_role(operand, b"table"):
            span = &call.arguments.gather.span
            span.first, span.end = span.first + 1, span.end + 1
        elif operand.writes and not operand.view.layout.contiguous:
            return False
        else:
            if not operand.view.layout.contiguous:
                copies.append(packed(operand))
            merge_first_two(&operand.view.layout)
    return made(call)


cdef bint fold_index(Layout* layout, int64_t outer) noexcept:
    """From (batch, outer, count, inner) to three dimensions. The indices must stay side by side in memory."""
    cdef int64_t step = layout.strides[0]
    cdef int64_t line = layout.shape.sizes[2] * (layout.shape.sizes[3] if layout.strides[3] else 1)
    if outer == 1:
        if step != 0 and step != line:
            return False
    elif step != outer * layout.strides[1]:
        return False
    else:
        step = layout.strides[1]
    layout.shape.sizes[0], layout.strides[0] = layout.shape.sizes[0] * outer, step
    for d in range(1, 3):
        layout.shape.sizes[d], layout.strides[d] = layout.shape.sizes[d + 1], layout.strides[d + 1]
    layout.shape.ndim = 3
    settle(layout)
    return True


cdef int fold_draw(Call call, list twins, Batch batch) except -1:
    """One draw for the whole batch gives each example its own numbers, and backward the same ones again."""
    cdef Operand* operand
    cdef list copies = [], places = []
    cdef bint attends = call.kernel == ATTEND_KERNEL or call.kernel == ATTEND_GRADIENT_KERNEL
    if attends and fold_attention(call, twins, batch):
        return 0
    if attends or not stack_all(call, twins, batch, batch.size):
        raise RuntimeError(f"vmap: {call.name} cannot draw for examples of {MAX_DIMS - 1} or more dimensions")
    for index in range(call.operands.size()):
        operand = &call.operands[index]
        if not operand.view.layout.contiguous:
            places.append(tensor_on(&operand.view) if operand.writes else None)
            copies.append(packed(operand))
    call.forward()
    for place, copy in zip(places, copies):
        if place is not None:
            call.backend.copy(&(<Tensor>place).view, &(<Tensor>copy).view)
    return 0
