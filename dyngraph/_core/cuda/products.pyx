"""Matrix products, through cuBLAS where it takes them."""

from libc.stdint cimport int64_t

from ..backend cimport LEFT, Chained, View
from ..buffers cimport add_into, reshaped
from ..dtypes cimport DTYPES, FLOAT64, is_inexact, real_dtype
from ..layout cimport Shape, broadcast_stride, matrix_shape, product, settle, swap_dims
from ..streams cimport Stream, add_outer_dim, begin_stream, open_stream
from . cimport launching
from .launching cimport by_value, card_of, launch_each, table
from .memory cimport Temporary, temporary

cdef int64_t LARGEST = 0x7fffffff  # cuBLAS counts in 32 bits


class Settings:
    """Whether float32 products and convolutions may round their factors to TF32's 10 bits of mantissa."""

    __slots__ = ("allow_tf32",)

    def __init__(self):
        self.allow_tf32 = False


cuda_matmul_settings = Settings()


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


cdef View transposed(const View* view) noexcept:
    cdef View result = view[0]
    swap_dims(&result.layout, view.layout.shape.ndim - 2, view.layout.shape.ndim - 1)
    return result


cdef View stacked(const View* dense) noexcept:
    """All rows of a batch as one matrix."""
    cdef const Shape* shape = &dense.layout.shape
    return reshaped(dense, matrix_shape(product(shape, 0, shape.ndim - 1), shape.sizes[shape.ndim - 1]))


cdef int multiply_by_shared(const View* out, const View* a, const View* b, bint accumulate) except -1:
    cdef Matrices matrix = describe(b, &out.layout.shape)
    cdef list copies = []
    cdef View rows = spread_out(a, &out.layout.shape, copies), result = stacked(out), right = b[0]
    rows = stacked(&rows)
    right.layout.shape = matrix_shape(matrix.rows, matrix.columns)
    right.layout.strides[0], right.layout.strides[1] = matrix.row_step, matrix.column_step
    settle(&right.layout)
    return multiply(&result, &rows, &right, NULL, accumulate)


cdef int multiply_turned(const View* out, const View* a, const View* b, bint accumulate) except -1:
    """out.T = b.T @ a.T, which puts a shared `a` on the right."""
    cdef View result = transposed(out), left = transposed(b), right = transposed(a)
    cdef Temporary turned = temporary(out.backend, out.dtype, result.layout.shape)
    multiply_by_shared(&turned.view, &left, &right, False)
    result = transposed(&turned.view)
    return add_into(out, out, &result) if accumulate else table.copy(out, &result)


cdef int launch_own(str kernel, const View* out, const View* a, const View* b, bint flag) except -1:
    cdef Matrices left = describe(a, &out.layout.shape), right = describe(b, &out.layout.shape)
    cdef Stream target
    open_stream(&target, out, &out.layout.shape)
    return launch_each(
        out, "product", kernel, out.layout.count,
        (
            by_value(&target), by_value(&left.batch), by_value(&right.batch), out.layout.count, left.rows,
            right.columns, left.columns, left.row_step, left.column_step, right.row_step, right.column_step, flag,
        ),
    )


cdef int mend_product(const View* out, const View* a, const View* b, Chained chained) except -1:
    return launch_own("mend", out, a, b, chained == LEFT) if chained and out.layout.count else 0


cdef int multiply(const View* out, const View* a, const View* b, const View* bias, bint accumulate) except -1:
    if out.layout.count == 0:
        return 0
    if bias != NULL:
        table.copy(out, bias)
        accumulate = True
    cdef const Shape* shape = &out.layout.shape
    cdef Matrices left = describe(a, shape), right = describe(b, shape)
    cdef int64_t m = left.rows, n = right.columns, k = left.columns, batch = out.layout.count // (m * n)
    if not is_inexact(out.dtype) or k == 0 or max(m, n, k, batch) > LARGEST:
        return launch_own("multiply", out, a, b, accumulate)
    if is_shared(&right):
        return multiply_by_shared(out, a, b, accumulate)
    if is_shared(&left):
        return multiply_turned(out, a, b, accumulate)

    # cuBLAS is column-major, where the same memory reads as out.T = b.T @ a.T.
    cdef float[4] narrow = [1, 0, accumulate, 0]  # alpha and beta, each with an imaginary part
    cdef double[4] wide = [1, 0, accumulate, 0]
    cdef size_t alpha = <size_t>&wide[0] if real_dtype(out.dtype) == FLOAT64 else <size_t>&narrow[0]
    cdef size_t beta = <size_t>&wide[2] if real_dtype(out.dtype) == FLOAT64 else <size_t>&narrow[2]
    cdef list copies = []
    first, second = readable(b, shape, copies), readable(a, shape, copies)
    with launching.seam.on_device(card_of(out.backend).index):
        launching.seam.gemm(
            DTYPES[out.dtype].name, cuda_matmul_settings.allow_tf32, (n, m, k, batch), alpha, first, second, beta,
            (<size_t>out.data, False, n, m * n),
        )
    return 0


table.multiply = multiply
table.mend_product = mend_product
table.multiplies_halves = True
