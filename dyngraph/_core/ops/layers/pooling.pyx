"""Max and average pooling in one to three dimensions, with fixed or adaptive windows."""

cimport cython
from libc.stdint cimport int64_t

from ...backend cimport Pooling, Sliding, View
from ...buffers cimport converted, copied, dense, kernel_dtype, reshaped
from ...dtypes cimport INT64
from ...layout cimport Shape, check_shape, parse_int, product
from ...tensor cimport Gradients, Node, Tensor, as_operand, new_tensor, node_of, records, snapshot, state_of
from ..index.gather cimport scatter_into_zeros
from .sliding cimport check_images, on_three_axes, parse_axes, reach
from ..shape.views cimport reshape_to


cdef struct AverageState:
    bint backward


@cython.final
cdef class Windows:
    """The windows of one pooling call. Make it with `sliding_windows` or `adaptive_windows`."""

    cdef str name
    cdef Tensor input
    cdef int rank
    cdef Pooling pooling
    cdef Shape unpooled, pooled

    def __init__(self):
        raise TypeError("use sliding_windows() or adaptive_windows()")

    cdef View planes(self, Tensor tensor) noexcept:
        cdef const Shape* full = &tensor.view.layout.shape
        cdef Shape shape
        shape.ndim = 1 + self.rank
        shape.sizes[0] = product(full, 0, full.ndim - self.rank)
        for axis in range(self.rank):
            shape.sizes[1 + axis] = full.sizes[full.ndim - self.rank + axis]
        cdef View flat = reshaped(&tensor.view, shape)
        return on_three_axes(&flat, self.rank)

    cdef Tensor take_input(self):
        """A node may keep the windows, but not the input with them."""
        input, self.input = self.input, None
        return as_operand(self.name, input)

    def maximum(self, bint return_indices):
        """Each window's largest element and, if asked for, its position in its plane."""
        cdef Tensor input = self.take_input()
        cdef Tensor x = dense(input, kernel_dtype(input))
        cdef Tensor result = new_tensor(&self.pooled, x.view.dtype, x.view.backend)
        cdef Tensor positions = new_tensor(&self.pooled, INT64, x.view.backend)
        cdef View out = self.planes(result), source = self.planes(x)
        cdef Node node
        x.view.backend.max_pool(&out, &positions.view, &source, &self.pooling)
        result = converted(result, input.view.dtype)
        if records(input, None, None):
            node = node_of(self.name, maximum_rule, input)
            node.save(1, copied(positions, INT64) if return_indices else positions)
            node.constants = self
            node.attach(result)
        return (result, positions) if return_indices else result

    cdef Tensor unpool(self, Tensor grad, Tensor positions):
        grad, positions = dense(grad, grad.view.dtype), dense(positions, INT64)
        cdef Tensor result = new_tensor(&self.unpooled, grad.view.dtype, grad.view.backend)
        cdef View out = self.planes(result), pooled = self.planes(grad)
        grad.view.backend.max_unpool(&out, &pooled, &positions.view, &self.pooling)
        return result

    def average(self, bint count_include_pad=True, divisor_override=None):
        """Each window's mean."""
        self.pooling.count_padding = count_include_pad
        if divisor_override is not None:
            self.pooling.divisor = parse_int(self.name, "divisor_override", divisor_override)
            if self.pooling.divisor == 0:
                raise RuntimeError(f"{self.name}: divisor_override must not be zero")
        return self.apply_average(self.take_input(), False)

    cdef Tensor apply_average(self, Tensor input, bint backward):
        """The average is linear, and `backward` gives its adjoint."""
        cdef Tensor x = dense(input, kernel_dtype(input))
        cdef Tensor result = new_tensor(&self.unpooled if backward else &self.pooled, x.view.dtype, x.view.backend)
        cdef View pooled = self.planes(x if backward else result), unpooled = self.planes(result if backward else x)
        cdef Node node
        x.view.backend.average_pool(&pooled, &unpooled, &self.pooling, backward)
        result = converted(result, input.view.dtype)
        if records(input, None, None):
            node = node_of(self.name, average_rule, input)
            node.constants = self
            state_of[AverageState](node).backward = backward
            node.attach(result)
        return result


cdef int maximum_rule(Node node, Tensor grad, Gradients inputs) except -1:
    cdef Windows windows = node.constants
    cdef int axis = windows.unpooled.ndim - windows.rank
    cdef Tensor positions = node.saved(1)
    if node.backend.max_unpool != NULL and not inputs.recording and max(windows.pooling.window.dilation) <= 1:
        return inputs.add(0, windows.unpool(grad, positions))
    cdef int64_t plane = product(&node.first.shape, axis, node.first.shape.ndim)
    cdef Tensor spread = scatter_into_zeros(node.name, grad.flatten(axis), axis, positions.flatten(axis), plane)
    return inputs.add(0, reshape_to(spread, &node.first.shape))


cdef int average_rule(Node node, Tensor grad, Gradients inputs) except -1:
    return inputs.add(0, (<Windows>node.constants).apply_average(grad, not state_of[AverageState](node).backward))


cdef Windows windows_over(str op, int rank, object input):
    cdef Windows windows = Windows.__new__(Windows)
    windows.name = op
    windows.rank = rank
    # The windows outlive this call, and have to fit the input until they are used.
    windows.input = snapshot(as_operand(op, input))
    check_images(op, windows.input, rank)
    windows.unpooled = windows.pooled = windows.input.view.layout.shape
    return windows


def sliding_windows(str op, int rank, input, kernel_size, stride, padding, dilation, bint ceil_mode):
    cdef Windows windows = windows_over(op, rank, input)
    cdef Sliding* window = &windows.pooling.window
    cdef int64_t* sizes = &windows.pooled.sizes[windows.pooled.ndim - rank]
    cdef int64_t spare, count
    parse_axes(op, "kernel_size", kernel_size, rank, 1, window.size)
    if stride is None or (isinstance(stride, (tuple, list)) and not stride):
        stride = kernel_size
    parse_axes(op, "stride", stride, rank, 1, window.stride)
    parse_axes(op, "padding", padding, rank, 0, window.padding)
    parse_axes(op, "dilation", dilation, rank, 1, window.dilation)
    for axis in range(3 - rank, 3):
        if 2 * window.padding[axis] > window.size[axis]:
            raise RuntimeError(f"{op}: padding {padding} is more than half of kernel_size {kernel_size}")
        spare = (
            sizes[0] + 2 * window.padding[axis] - reach(window, axis) + (window.stride[axis] - 1 if ceil_mode else 0)
        )
        if spare < 0:
            raise RuntimeError(
                f"{op}: kernel_size {kernel_size} is too large for an input of shape {tuple(input.shape)}"
            )
        count = spare // window.stride[axis] + 1
        # The last window has to start inside the input.
        sizes[0] = count - ((count - 1) * window.stride[axis] >= sizes[0] + window.padding[axis])
        sizes += 1
    return windows


def adaptive_windows(str op, int rank, input, output_size):
    """A size of None keeps the input's."""
    cdef Windows windows = windows_over(op, rank, input)
    cdef int64_t sizes[3]
    if isinstance(output_size, (tuple, list)) and len(output_size) == rank:
        output_size = [old if size is None else size for old, size in zip(windows.input.shape[-rank:], output_size)]
    parse_axes(op, "output_size", output_size, rank, 0, sizes)
    for axis in range(rank):
        windows.pooled.sizes[windows.pooled.ndim - rank + axis] = sizes[3 - rank + axis]
    check_shape(op, &windows.pooled)
    windows.pooling.adaptive = True
    return windows
