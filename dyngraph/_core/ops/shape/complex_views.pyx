"""Views between complex numbers and their parts. Each is a window of another dtype on its input's gradient."""

from ...dtypes cimport complex_dtype, compute_dtype, is_complex, is_float
from ...layout cimport append_dim, check_rank, set_dense
from ...tensor cimport Scope, alias, as_operand, protect, records
from ..tape.history cimport view_of, window_node

from ...tensor import install
from .. import define


cdef View parts_of(const View* view, Part part) noexcept:
    cdef View result = part_of(view, part)
    if part == BOTH:
        append_dim(&result.layout, 2, 1)
        settle(&result.layout)
    return result


cdef Tensor as_pairs(str op, Tensor input):
    """`view_as_real`, outside the graph."""
    check_rank(op, input.view.layout.shape.ndim + 1)
    cdef Tensor result = alias(input)
    result.view = parts_of(&input.view, BOTH)
    return result


cdef Tensor view_parts(str op, object value, Part part):
    cdef Scope scope
    protect(&scope, value, None, None)
    cdef Tensor input = as_operand(op, value)
    if not is_complex(input.view.dtype):
        if part == REAL:
            return input
        raise RuntimeError(f"{op}: expected a complex tensor, got {input.dtype.name}")
    check_rank(op, input.view.layout.shape.ndim + (part == BOTH))
    cdef Tensor result = view_of(input)
    result.view = parts_of(&input.view, part)
    cdef View window
    if records(input, None, None):
        window = input.view
        set_dense(&window.layout, &window.layout.shape)
        window = parts_of(&window, part)
        window_node(op, input.node, &window.layout, window.data - input.view.data).attach(result)
    return result


@define.op(at="dyngraph")
def view_as_real(input):
    """A view of a complex tensor with one more dimension, which holds the real and the imaginary part."""
    return view_parts("view_as_real", input, BOTH)


@define.op(at="dyngraph")
def real(input):
    """A view of the real parts. A real tensor is its own."""
    return view_parts("real", input, REAL)


@define.op(at="dyngraph")
def imag(input):
    """A view of the imaginary parts of a complex tensor."""
    return view_parts("imag", input, IMAGINARY)


@define.op(name="real", at="Tensor", attribute=True)
def real_attribute(self):
    """A view of the real parts. A real tensor is its own."""
    return view_parts("real", self, REAL)


@define.op(name="imag", at="Tensor", attribute=True)
def imag_attribute(self):
    """A view of the imaginary parts of a complex tensor."""
    return view_parts("imag", self, IMAGINARY)


def set_real(self, value):
    self.real.copy_(value)


def set_imag(self, value):
    self.imag.copy_(value)


install("real", Tensor.real.setter(set_real))
install("imag", Tensor.imag.setter(set_imag))


cdef bint join_pairs(View* view) noexcept:
    """Read the last dimension as complex elements, and say whether the strides allow that."""
    cdef int last = view.layout.shape.ndim - 1
    cdef bint fits = view.layout.strides[last] == 1
    view.dtype, view.layout.shape.ndim = complex_dtype(view.dtype), last
    for d in range(last):
        fits &= view.layout.strides[d] % 2 == 0 or view.layout.shape.sizes[d] == 1
        view.layout.strides[d] //= 2
    settle(&view.layout)
    return fits


@define.op(at="dyngraph")
def view_as_complex(input):
    """A complex view of a float32 or float64 tensor whose last dimension holds a real and an imaginary part."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef Tensor pairs = as_operand("view_as_complex", input)
    cdef View window = pairs.view
    if not is_float(window.dtype) or window.dtype != compute_dtype(window.dtype):
        raise RuntimeError(f"view_as_complex: expected a float32 or float64 tensor, got {pairs.dtype.name}")
    if window.layout.shape.ndim == 0 or window.layout.shape.sizes[window.layout.shape.ndim - 1] != 2:
        raise RuntimeError(f"view_as_complex: the last dimension must have size 2, got shape {tuple(pairs.shape)}")
    cdef Tensor result = view_of(pairs)
    cdef bint fits = join_pairs(&result.view)
    cdef size_t size = itemsize(result.view.dtype)
    if window.layout.count and (not fits or <size_t>window.data % size or (window.data - pairs.storage.data) % size):
        raise RuntimeError(
            "view_as_complex: the last dimension must have stride 1, and the offset and other strides must be even; "
            f"got strides {pairs.stride()} and offset {pairs.storage_offset()}; clone the tensor first"
        )
    if records(pairs, None, None):
        set_dense(&window.layout, &window.layout.shape)
        join_pairs(&window)
        window_node("view_as_complex", pairs.node, &window.layout, 0).attach(result)
    return result
