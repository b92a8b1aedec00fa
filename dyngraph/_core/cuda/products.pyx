"""Matrix products, through cuBLAS where it takes them."""

from ..backend cimport Chained
from ..buffers cimport add_into, reshaped
from ..dtypes cimport DTYPES, FLOAT64, UINT8, is_float, is_inexact, itemsize, real_dtype
from ..layout cimport broadcast_stride, ceil_div, matrix_shape, product, settle, swap_dims, vector_shape
from ..streams cimport Stream, add_outer_dim, begin_stream, open_stream
from . cimport launching
from .launching cimport by_value, card_of, in_packs, launch_each, pack_of, table
from .memory cimport Temporary, temporary

from .settings import cuda_matmul_settings

cdef int64_t LARGEST = 0x7fffffff  # cuBLAS counts in 32 bits
# alpha and beta, each with an imaginary part.
cdef float[4] NARROW = [1, 0, 0, 0]
cdef double[4] WIDE = [1, 0, 0, 0]

cdef object cublaslt = None


cdef struct Matrices:
    Stream batch
    int64_t rows, columns, row_step, column_step


cdef Matrices describe(const View* view, const Shape* out) noexcept:
    cdef Matrices result
    cdef int last = view.layout.shape.ndim - 1
    result.rows, result.columns = view.layout.shape.sizes[last - 1], view.layout.shape.sizes[last]
    result.row_step, result.column_step = view.layout.strides[last - 1], view.layout.strides[last]
    begin_stream(&result.batch, view.data, view.dtype)
    for d in range(out.ndim - 3, -1, -1):
        add_outer_dim(&result.batch, out.sizes[d], broadcast_stride(&view.layout, d, out.ndim))
    return result


cdef tuple for_cublas(const Matrices* m):
    """The matrices' transposes, as `driver.Matrix`; None if cuBLAS cannot read them where they lie."""
    cdef int64_t step = m.batch.strides[0] if m.batch.sizes[0] > 1 else 0
    if m.batch.ndim > 1 or step < 0:
        return None
    if (m.column_step == 1 or m.columns == 1) and (m.rows == 1 or m.columns <= m.row_step <= LARGEST):
        return <size_t>m.batch.data, False, m.columns if m.rows == 1 else m.row_step, step
    if (m.row_step == 1 or m.rows == 1) and (m.columns == 1 or m.rows <= m.column_step <= LARGEST):
        return <size_t>m.batch.data, True, m.rows if m.columns == 1 else m.column_step, step
    return None


cdef View spread_out(const View* view, const Shape* out, list copies) except *:
    """The matrices, dense and with the batch of `out`. `copies` keeps any new memory."""
    cdef Shape shape = out[0]
    for back in range(1, 3):
        shape.sizes[shape.ndim - back] = view.layout.shape.sizes[view.layout.shape.ndim - back]
    if view.layout.contiguous and view.layout.count == product(&shape, 0, shape.ndim):
        return view[0]
    cdef Temporary dense = temporary(view.backend, view.dtype, shape)
    copies.append(dense)
    table.copy(&dense.view, view)
    return dense.view


cdef tuple readable(const View* view, const Shape* out, list copies):
    cdef Matrices matrices = describe(view, out)
    cdef tuple found = for_cublas(&matrices)
    if found is not None:
        return found
    cdef View dense = spread_out(view, out, copies)
    return readable(&dense, out, copies)


cdef inline bint is_shared(const Matrices* m) noexcept:
    """Whether one matrix serves a whole batch. cuBLAS's manual forbids a batch stride of 0."""
    return m.batch.ndim == 1 and m.batch.sizes[0] > 1 and m.batch.strides[0] == 0


cdef Shape batch_shape(int64_t batch, int64_t rows, int64_t columns) noexcept:
    cdef Shape shape
    shape.ndim = 3
    shape.sizes[0], shape.sizes[1], shape.sizes[2] = batch, rows, columns
    return shape


cdef View as_batch(const View* view, const Shape* out, list copies) except *:
    """The matrices for the batch of `out`, along one dimension and where cuBLAS can read them."""
    cdef Matrices m = describe(view, out)
    cdef View result = view[0]
    if is_shared(&m) or for_cublas(&m) is None:
        result = spread_out(view, out, copies)
        return reshaped(&result, batch_shape(product(out, 0, out.ndim - 2), m.rows, m.columns))
    result.layout.shape = batch_shape(m.batch.sizes[0], m.rows, m.columns)
    result.layout.strides[0] = m.batch.strides[0]
    result.layout.strides[1], result.layout.strides[2] = m.row_step, m.column_step
    settle(&result.layout)
    return result


cdef View narrowed(View view, int dim, int64_t start, int64_t length) noexcept:
    view.data += start * view.layout.strides[dim] * itemsize(view.dtype)
    view.layout.shape.sizes[dim] = length
    settle(&view.layout)
    return view


cdef View transposed(View view) noexcept:
    swap_dims(&view.layout, view.layout.shape.ndim - 2, view.layout.shape.ndim - 1)
    return view


cdef View stacked(const View* dense) noexcept:
    """All rows of a batch as one matrix."""
    cdef const Shape* shape = &dense.layout.shape
    return reshaped(dense, matrix_shape(product(shape, 0, shape.ndim - 1), shape.sizes[shape.ndim - 1]))


cdef int multiply_by_shared(const View* out, const View* a, const View* b, bint accumulate, bint tf32) except -1:
    cdef Matrices matrix = describe(b, &out.layout.shape)
    cdef list copies = []
    cdef View rows = spread_out(a, &out.layout.shape, copies), result = stacked(out), right = b[0]
    rows = stacked(&rows)
    right.layout.shape = matrix_shape(matrix.rows, matrix.columns)
    right.layout.strides[0], right.layout.strides[1] = matrix.row_step, matrix.column_step
    settle(&right.layout)
    return multiply_as(&result, &rows, &right, accumulate, tf32)


cdef int multiply_turned(const View* out, const View* a, const View* b, bint accumulate, bint tf32) except -1:
    """out.T = b.T @ a.T, which puts a shared `a` on the right."""
    cdef View result = transposed(out[0]), left = transposed(b[0]), right = transposed(a[0])
    cdef Temporary turned = temporary(out.backend, out.dtype, result.layout.shape)
    multiply_by_shared(&turned.view, &left, &right, False, tf32)
    result = transposed(turned.view)
    return add_into(out, out, &result) if accumulate else table.copy(out, &result)


cdef tuple own_arguments(const Stream* target, const View* out, const View* a, const View* b):
    """What the kernels of product.cu begin with."""
    cdef Matrices left = describe(a, &out.layout.shape), right = describe(b, &out.layout.shape)
    return (
        by_value(target), by_value(&left.batch), by_value(&right.batch), out.layout.count, left.rows, right.columns,
        left.columns, left.row_step, left.column_step, right.row_step, right.column_step,
    )


cdef int mend(const View* out, const View* a, const View* b, int rule) except -1:
    cdef Stream target
    open_stream(&target, out, &out.layout.shape)
    cdef int pack = pack_of(out.dtype)
    cdef int64_t count = out.layout.count, packs = count // pack if in_packs(&target, pack) else 0
    return launch_each(out, "product", "mend", ceil_div(count, pack), (*own_arguments(&target, out, a, b), rule, packs))


cdef int mend_product(const View* out, const View* a, const View* b, Chained chained) except -1:
    return mend(out, a, b, chained) if chained and out.layout.count else 0


cdef inline size_t constant(int dtype, bint one) noexcept:
    """The address of 1 or 0, as cuBLAS scales products of that dtype."""
    return <size_t>&WIDE[2 - 2 * one] if real_dtype(dtype) == FLOAT64 else <size_t>&NARROW[2 - 2 * one]


cdef int multiply_as(const View* out, const View* a, const View* b, bint accumulate, bint tf32) except -1:
    """`out` may be float32 for 16-bit factors. Unless a factor is shared, its rows and matrices may lie apart."""
    if out.layout.count == 0:
        return 0
    cdef const Shape* shape = &out.layout.shape
    cdef Matrices left = describe(a, shape), right = describe(b, shape), result = describe(out, shape)
    cdef int64_t m = left.rows, n = right.columns, k = left.columns, batch = out.layout.count // (m * n)
    cdef Stream target
    if not is_inexact(out.dtype) or k == 0 or max(m, n, k, batch, result.row_step) > LARGEST:
        open_stream(&target, out, shape)
        arguments = (*own_arguments(&target, out, a, b), accumulate)
        return launch_each(out, "product", "multiply", out.layout.count, arguments)
    if is_shared(&right):
        return multiply_by_shared(out, a, b, accumulate, tf32)
    if is_shared(&left):
        return multiply_turned(out, a, b, accumulate, tf32)

    # cuBLAS is column-major, where the same memory reads as out.T = b.T @ a.T.
    cdef list copies = []
    first, second = readable(b, shape, copies), readable(a, shape, copies)
    with launching.seam.on_device(card_of(out.backend).index):
        launching.seam.gemm(
            (DTYPES[a.dtype].name, DTYPES[out.dtype].name), tf32, (n, m, k, batch), constant(a.dtype, True), first,
            second, constant(a.dtype, accumulate), for_cublas(&result),
        )
    return 0


cdef bint multiply_with_bias(const View* out, const View* a, const View* b, const View* bias, bint tf32) except -1:
    """In one launch, if cuBLASLt can."""
    global cublaslt
    cdef const Shape* shape = &out.layout.shape
    if shape.ndim != 2 or bias.layout.shape.ndim != 1 or not is_float(out.dtype):
        return False
    cdef int64_t m = shape.sizes[0], n = shape.sizes[1], k = a.layout.shape.sizes[1]
    if bias.layout.count != n or min(m, n, k) == 0 or max(m, n, k) > LARGEST:
        return False
    if cublaslt is None:
        from . import cublaslt as module

        cublaslt = module
    cdef list copies = []
    cdef Temporary workspace
    first, second = readable(b, shape, copies), readable(a, shape, copies)
    if (first[0] | second[0] | <size_t>out.data | <size_t>bias.data) % cublaslt.ALIGNMENT:
        return False
    with launching.seam.on_device(card_of(out.backend).index):
        plan = cublaslt.plan(DTYPES[out.dtype].name, tf32, (n, m, k), first, second)
        if plan is None:
            return False
        workspace = temporary(out.backend, UINT8, vector_shape(plan.choice.workspace))
        plan.run(
            constant(out.dtype, True), first[0], second[0], constant(out.dtype, False), <size_t>out.data,
            <size_t>bias.data, <size_t>workspace.view.data,
        )
    return True


cdef int multiply(const View* out, const View* a, const View* b, const View* bias, bint accumulate) except -1:
    cdef bint tf32 = cuda_matmul_settings.allow_tf32
    if bias != NULL:
        if multiply_with_bias(out, a, b, bias, tf32):
            return 0
        table.copy(out, bias)
    return multiply_as(out, a, b, accumulate or bias != NULL, tf32)


table.multiply = multiply
table.mend_product = mend_product
table.multiplies_halves = True
