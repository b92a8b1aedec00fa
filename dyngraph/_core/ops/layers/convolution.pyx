"""Convolution in one to three dimensions.

The convolution, its input's gradient and its weight's gradient are the partial derivatives of one trilinear form
of image, weight and output. So the gradients of each are the other two.
"""

cimport cython
from libc.stdint cimport int64_t

from ...backend cimport LEFT, NEITHER, RIGHT, Sliding, View
from ...buffers cimport converted, dense, filled, kernel_dtype, reshaped
from ...dtypes cimport itemsize
from ...layout cimport Shape, append_dim, as_tuple, ceil_div, check_shape, matrix_shape, parse_int, settle, swap_dims
from ...tensor cimport (
    Gradients, Node, Scope, Tensor, as_operand, check_devices, new_tensor, node_of, optional_operand, protect, records,
    state_of, view_or_null,
)
from ..tape.examples cimport stack_across
from ..tape.tangents cimport declare_tangent, plus
from .sliding cimport check_images, on_three_axes, parse_axes, reach

from functools import partial
from math import gcd

from ..matmul.nan_repair import mended
from .by_parts import by_parts

from .. import define

cdef enum Role:
    IMAGE, WEIGHT, OUTPUT


cdef struct ConvolutionState:
    Role role  # of the tensor that the node computed


@cython.final
@cython.internal
cdef class Convolution:
    cdef str name
    cdef int rank
    cdef int64_t groups
    cdef Sliding window
    cdef Shape shapes[3]  # by role

    cdef View filters(self, Tensor weight) noexcept:
        """A contiguous weight as (groups, out, in, three axes)."""
        cdef View flat = on_three_axes(&weight.view, self.rank), result = flat
        cdef int64_t outputs = flat.layout.shape.sizes[0] // self.groups
        result.layout.shape.ndim = 0
        append_dim(&result.layout, self.groups, outputs * flat.layout.strides[0])
        for d in range(5):
            append_dim(&result.layout, flat.layout.shape.sizes[d] if d else outputs, flat.layout.strides[d])
        return result

    cdef int transpose(self, const View* image, const View* output, const View* weight, Sliding window) except -1:
        """The pixels of each phase of the stride meet only some taps: a plain convolution with those, flipped."""
        cdef View pixels, taps
        cdef int64_t phase[3]
        cdef int64_t d, h, w
        for d in range(min(self.window.stride[0], image.layout.shape.sizes[2])):
            for h in range(min(self.window.stride[1], image.layout.shape.sizes[3])):
                for w in range(min(self.window.stride[2], image.layout.shape.sizes[4])):
                    phase[0], phase[1], phase[2] = d, h, w
                    pixels = image[0]
                    taps = weight[0]
                    for axis in range(3):
                        self.select_phase(axis, phase[axis], &pixels, &taps, &window)
                    settle(&pixels.layout)
                    swap_dims(&taps.layout, 1, 2)
                    if taps.layout.count:
                        image.backend.convolve(&pixels, output, &taps, NULL, &window)
        return 0

    cdef int select_phase(self, int axis, int64_t phase, View* pixels, View* taps, Sliding* window) except -1:
        cdef int64_t stride = self.window.stride[axis], dilation = self.window.dilation[axis]
        cdef int64_t shifted = phase + self.window.padding[axis], period = stride // gcd(stride, dilation)
        cdef int64_t last = self.window.size[axis] - 1
        while last >= 0 and (shifted - last * dilation) % stride:
            last -= 1
        pixels.data += phase * pixels.layout.strides[2 + axis] * itemsize(pixels.dtype)
        pixels.layout.shape.sizes[2 + axis] = ceil_div(pixels.layout.shape.sizes[2 + axis] - phase, stride)
        pixels.layout.strides[2 + axis] *= stride
        taps.data += last * taps.layout.strides[3 + axis] * itemsize(taps.dtype)
        taps.layout.shape.sizes[3 + axis] = window.size[axis] = 0 if last < 0 else last // period + 1
        taps.layout.strides[3 + axis] *= -period
        window.stride[axis] = 1
        window.dilation[axis] = dilation * period // stride
        window.padding[axis] = (last * dilation - shifted) // stride
        return 0

    cdef bint is_one_window(self) except -1:
        """Whether the output is one pixel, whose window is just the image."""
        return (
            self.groups == 1 and as_tuple(&self.shapes[<int>IMAGE])[1:] == as_tuple(&self.shapes[<int>WEIGHT])[1:]
            and not any(self.window.padding) and max(self.window.dilation) == 1
            and max(as_tuple(&self.shapes[<int>OUTPUT])[2:]) == 1
        )

    cdef int spread_window(self, const View* image, const View* output, const View* weight, Sliding window) except -1:
        """The transpose is then a matrix product. As a convolution, it would mostly multiply padding."""
        cdef int64_t batch = image.layout.shape.sizes[0], channels = weight.layout.shape.sizes[0]
        cdef int64_t taps = weight.layout.count // channels
        cdef View result = reshaped(image, matrix_shape(batch, taps))
        cdef View left = reshaped(output, matrix_shape(batch, channels))
        cdef View right = reshaped(weight, matrix_shape(channels, taps))
        image.backend.multiply(&result, &left, &right, NULL, False)
        if window.chained and image.backend.mend_product != NULL:
            image.backend.mend_product(&result, &left, &right, LEFT if window.chained == RIGHT else RIGHT)
        return 0

    cdef Tensor compute(self, Role role, Tensor a, Tensor b, Tensor bias, Tensor grad=None):
        """One tensor from the other two, given in the order of `Role`. `grad` says if one of them is a gradient."""
        cdef Sliding window = self.window
        window.chained = NEITHER if grad is None else RIGHT if grad is (b if role == IMAGE else a) else LEFT
        cdef int dtype = kernel_dtype(a)
        cdef Tensor first = dense(a, dtype), second = dense(b, dtype), shift = dense(bias, dtype), result
        cdef bint strided = self.window.stride[0] * self.window.stride[1] * self.window.stride[2] != 1
        cdef bint empty = first.view.layout.count == 0 or second.view.layout.count == 0
        if (role == IMAGE and strided) or empty:
            result = filled(&self.shapes[<int>role], dtype, a.view.backend, 0)
        else:
            result = new_tensor(&self.shapes[<int>role], dtype, a.view.backend)
        cdef View image = on_three_axes(&(result if role == IMAGE else first).view, self.rank)
        cdef View weight = self.filters(result if role == WEIGHT else first if role == IMAGE else second)
        cdef View output = on_three_axes(&(result if role == OUTPUT else second).view, self.rank)
        if role == OUTPUT:
            a.view.backend.convolve(&output, &image, &weight, view_or_null(shift), &window)
        elif role == WEIGHT and not empty:
            a.view.backend.convolve_weight_gradient(&weight, &image, &output, &window)
        elif not empty and self.is_one_window():
            self.spread_window(&result.view, &second.view, &first.view, window)
        elif not empty:
            self.transpose(&image, &output, &weight, window)
        result = converted(result, a.view.dtype)

        cdef Node node
        if records(a, b, bias):
            node = node_of(self.name, convolution_rule, a)
            node.connect(b)
            node.connect(bias)
            node.save(0, a if node.second is not None else None)
            node.save(1, b if node.first is not None else None)
            node.constants = self
            state_of[ConvolutionState](node).role = role
            node.attach(result)
        return result

    cdef Tensor gradient(self, Role role, Tensor grad, Tensor saved, bint grad_first):
        def product(g, factor):
            return self.compute(role, g, factor, None, g) if grad_first else self.compute(role, factor, g, None, g)

        cdef Tensor result = product(grad, saved)
        if result.view.backend.mend != NULL:
            result.view.backend.mend(&result.view, &grad.view, &saved.view, partial(mended, product))
        return result

    cdef int send(self, Gradients inputs, int index, Role role, Tensor grad, Tensor saved, bint grad_first) except -1:
        cdef tuple batches = inputs.shared_by(index)
        if role != WEIGHT or not batches:
            return inputs.add(index, self.gradient(role, grad, saved, grad_first))
        # The images of all examples of a `vmap` make one batch.
        grad, saved = stack_across(grad, batches).flatten(0, 1), stack_across(saved, batches).flatten(0, 1)
        return inputs.add_sum(index, self.gradient(role, grad, saved, grad_first))


cdef int convolution_rule(Node node, Tensor grad, Gradients inputs) except -1:
    cdef Convolution form = node.constants
    cdef Role role = state_of[ConvolutionState](node).role
    cdef Role first = WEIGHT if role == IMAGE else IMAGE, second = WEIGHT if role == OUTPUT else OUTPUT
    if inputs.wants(2):
        inputs.add(2, grad.sum([0, *range(2, 2 + form.rank)]))
    if inputs.wants(1):
        form.send(inputs, 1, second, grad, node.saved(0), role < first)
    if inputs.wants(0):
        form.send(inputs, 0, first, grad, node.saved(1), role < second)
    return 0


cdef object convolution_tangent(Node node, list tangents):
    cdef Convolution form = node.constants
    cdef Role role = state_of[ConvolutionState](node).role
    by_first, by_second, by_bias = tangents
    products = plus(
        None if by_first is None else form.gradient(role, by_first, node.saved(1), True),
        None if by_second is None else form.gradient(role, by_second, node.saved(0), False),
    )
    return plus(products, None if by_bias is None else by_bias.reshape(len(by_bias), *[1] * form.rank))


declare_tangent(convolution_rule, convolution_tangent)


cdef Convolution new_convolution(
    str op, int rank, Tensor x, Tensor w, Tensor b, stride, padding, dilation, groups, bint transposed
):
    """With the operands checked, and every shape set but for the result's spatial sizes."""
    cdef Convolution form = Convolution.__new__(Convolution)
    cdef const Shape* weight = &w.view.layout.shape
    form.name = op
    form.rank = rank
    form.groups = parse_int(op, "groups", groups)
    if weight.ndim != x.view.layout.shape.ndim or 0 in as_tuple(weight)[2:]:
        raise RuntimeError(f"{op}: expected a {x.ndim}-d weight with a non-empty window, got shape {tuple(w.shape)}")
    channels = [weight.sizes[0], weight.sizes[1] * <object>form.groups]
    outputs, inputs = channels[::-1] if transposed else channels
    if form.groups <= 0 or weight.sizes[0] % form.groups or x.view.layout.shape.sizes[1] != inputs:
        raise RuntimeError(
            f"{op}: an input of shape {tuple(x.shape)} does not fit a weight of shape {tuple(w.shape)} "
            f"with groups={groups}"
        )
    if b is not None and as_tuple(&b.view.layout.shape) != (outputs,):
        raise RuntimeError(f"{op}: expected a bias of shape ({outputs},), got {tuple(b.shape)}")
    for operand in (w, b):
        check_devices(op, x, operand)
        if operand is not None and operand.dtype is not x.dtype:
            raise RuntimeError(f"{op}: the dtypes must be the same, got {x.dtype.name} and {operand.dtype.name}")
    parse_axes(op, "the window's size", as_tuple(weight)[2:], rank, 1, form.window.size)
    parse_axes(op, "stride", stride, rank, 1, form.window.stride)
    parse_axes(op, "padding", padding, rank, 0, form.window.padding)
    parse_axes(op, "dilation", dilation, rank, 1, form.window.dilation)
    form.shapes[<int>IMAGE] = form.shapes[<int>OUTPUT] = x.view.layout.shape
    form.shapes[<int>WEIGHT] = weight[0]
    form.shapes[<int>(IMAGE if transposed else OUTPUT)].sizes[1] = outputs
    return form


cdef Tensor convolve(str op, int rank, input, weight, bias, stride, padding, dilation, groups):
    cdef Scope scope
    protect(&scope, input, weight, bias)
    cdef Tensor x = as_operand(op, input), w = as_operand(op, weight), b = optional_operand(op, bias)
    check_images(op, x, rank)
    if x.view.layout.shape.ndim == rank + 1:
        return convolve(op, rank, x.unsqueeze(0), w, b, stride, padding, dilation, groups).squeeze(0)
    cdef bint named = isinstance(padding, str), same = named and padding == "same"
    if named and not same and padding != "valid":
        raise RuntimeError(f"{op}: padding must be 'valid', 'same' or integers, got {padding!r}")
    cdef Convolution form = new_convolution(op, rank, x, w, b, stride, 0 if named else padding, dilation, groups, False)
    cdef Sliding* window = &form.window
    cdef Shape* output = &form.shapes[<int>OUTPUT]
    cdef int64_t spare
    for axis in range(3 - rank, 3):
        if same:
            if window.stride[axis] != 1:
                raise RuntimeError(f"{op}: padding='same' needs a stride of 1, got {stride}")
            window.padding[axis] = (reach(window, axis) - 1) // 2
            continue
        spare = output.sizes[axis + rank - 1] + 2 * window.padding[axis] - reach(window, axis)
        if spare < 0:
            raise RuntimeError(
                f"{op}: a window of {tuple(w.shape)[2:]} with dilation {dilation} is larger than "
                f"an input of {tuple(x.shape)[2:]} with padding {padding!r}"
            )
        output.sizes[axis + rank - 1] = spare // window.stride[axis] + 1
    check_shape(op, output)
    return form.compute(OUTPUT, x, w, b)


def declare(function):
    return define.op(function, at="nn.functional dyngraph", autocast="low", complex=partial(by_parts, function))


@declare
def conv1d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    """Cross-correlate (batch, in, length) with a weight of (out, in / groups, window)."""
    return convolve("conv1d", 1, input, weight, bias, stride, padding, dilation, groups)


@declare
def conv2d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    """Cross-correlate (batch, in, height, width) with a weight of (out, in / groups, *window)."""
    return convolve("conv2d", 2, input, weight, bias, stride, padding, dilation, groups)


@declare
def conv3d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    """Cross-correlate (batch, in, depth, height, width) with a weight of (out, in / groups, *window)."""
    return convolve("conv3d", 3, input, weight, bias, stride, padding, dilation, groups)


cdef Tensor convolve_transposed(
    str op, int rank, input, weight, bias, stride, padding, output_padding, groups, dilation
):
    """The input's gradient of the convolution that has this input as its output."""
    cdef Scope scope
    protect(&scope, input, weight, bias)
    cdef Tensor x = as_operand(op, input), w = as_operand(op, weight), b = optional_operand(op, bias)
    check_images(op, x, rank)
    if x.view.layout.shape.ndim == rank + 1:
        return convolve_transposed(op, rank, x.unsqueeze(0), w, b, stride, padding, output_padding, groups, dilation)[0]
    cdef Convolution form = new_convolution(op, rank, x, w, b, stride, padding, dilation, groups, True)
    cdef Sliding* window = &form.window
    cdef Shape* image = &form.shapes[<int>IMAGE]
    cdef int64_t extra[3]
    cdef int64_t* size
    parse_axes(op, "output_padding", output_padding, rank, 0, extra)
    for axis in range(3 - rank, 3):
        if extra[axis] >= max(window.stride[axis], window.dilation[axis]):
            raise RuntimeError(f"{op}: output_padding {output_padding} must be smaller than the stride or the dilation")
        size = &image.sizes[axis + rank - 1]
        if size[0] > (1LL << 60) // window.stride[axis]:
            raise RuntimeError(
                f"{op}: the size of the output overflows, for shape {tuple(x.shape)} and stride {stride}"
            )
        size[0] = (size[0] - 1) * window.stride[axis] - 2 * window.padding[axis] + reach(window, axis) + extra[axis]
        if size[0] <= 0:
            raise RuntimeError(f"{op}: padding {padding} leaves no output for an input of shape {tuple(x.shape)}")
    check_shape(op, image)
    cdef Tensor result = form.compute(IMAGE, w, x, None)
    return result if b is None else result.add_(b.reshape((len(b),) + (1,) * rank))


@declare
def conv_transpose1d(input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1):
    """The adjoint of `conv1d`, with a weight of (in, out / groups, *window)."""
    return convolve_transposed(
        "conv_transpose1d", 1, input, weight, bias, stride, padding, output_padding, groups, dilation
    )


@declare
def conv_transpose2d(input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1):
    """The adjoint of `conv2d`, with a weight of (in, out / groups, *window)."""
    return convolve_transposed(
        "conv_transpose2d", 2, input, weight, bias, stride, padding, output_padding, groups, dilation
    )


@declare
def conv_transpose3d(input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1):
    """The adjoint of `conv3d`, with a weight of (in, out / groups, *window)."""
    return convolve_transposed(
        "conv_transpose3d", 3, input, weight, bias, stride, padding, output_padding, groups, dilation
    )
