"""Moving an image's patches into its channels, and back."""

from libc.stdint cimport int64_t

from ...backend cimport Sliding, View
from ...buffers cimport converted, dense, reshaped
from ...dtypes cimport compute_dtype, is_complex
from ...layout cimport Shape, check_shape, parse_int, product
from ...tensor cimport Gradients, Node, Scope, Tensor, as_operand, new_tensor, node_of, protect, records
from ..create.copy cimport duplicate
from ..index.gather cimport gather_span, scatter_into_zeros, single_dim
from ..shape.views cimport reshape_to, transpose_dims
from .sliding cimport parse_axes, reach

from .. import define
from ..create.constructors import count_up
from ..shape.pad import pad


cdef Tensor image_planes(str op, object input, object factor, int64_t* r):
    cdef Tensor x = as_operand(op, input)
    if x.view.layout.shape.ndim < 3:
        raise RuntimeError(f"{op}: expected shape (..., C, H, W), got {tuple(x.shape)}")
    r[0] = parse_int(op, "the factor", factor)
    if not 1 <= r[0] < 1 << 28:
        raise RuntimeError(f"{op}: the factor must be at least 1 and below 2^28, got {factor}")
    return x


cdef Tensor rearranged(str op, Tensor x, tuple parts, tuple order, int64_t channels, int64_t height, int64_t width):
    cdef Shape shape = x.view.layout.shape
    shape.sizes[shape.ndim - 3], shape.sizes[shape.ndim - 2], shape.sizes[shape.ndim - 1] = channels, height, width
    check_shape(op, &shape)
    return reshape_to(duplicate(x.reshape(parts).permute(order), x.view.dtype), &shape)


@define.op(at="nn.functional", complex=True)
def pixel_shuffle(input, upscale_factor):
    """Spread channels over squares of pixels: (..., C r^2, H, W) becomes (..., C, H r, W r)."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef int64_t r
    cdef Tensor x = image_planes("pixel_shuffle", input, upscale_factor, &r)
    cdef int first = x.view.layout.shape.ndim - 3
    cdef int64_t* sizes = &x.view.layout.shape.sizes[first]
    if sizes[0] % (r * r):
        raise RuntimeError(f"pixel_shuffle: a factor of {r} needs a multiple of {r * r} channels, got {sizes[0]}")
    cdef tuple parts = (product(&x.view.layout.shape, 0, first + 1) // (r * r), r, r, sizes[1], sizes[2])
    return rearranged("pixel_shuffle", x, parts, (0, 3, 1, 4, 2), sizes[0] // (r * r), sizes[1] * r, sizes[2] * r)


@define.op(at="nn.functional", complex=True)
def pixel_unshuffle(input, downscale_factor):
    """The inverse of `pixel_shuffle`: (..., C, H r, W r) becomes (..., C r^2, H, W)."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef int64_t r
    cdef Tensor x = image_planes("pixel_unshuffle", input, downscale_factor, &r)
    cdef int first = x.view.layout.shape.ndim - 3
    cdef int64_t* sizes = &x.view.layout.shape.sizes[first]
    if sizes[1] % r or sizes[2] % r:
        raise RuntimeError(f"pixel_unshuffle: a factor of {r} does not divide an image of {sizes[1]} by {sizes[2]}")
    cdef tuple parts = (product(&x.view.layout.shape, 0, first + 1), sizes[1] // r, r, sizes[2] // r, r)
    return rearranged("pixel_unshuffle", x, parts, (0, 2, 4, 1, 3), sizes[0] * r * r, sizes[1] // r, sizes[2] // r)


@define.op(at="nn.functional", complex=True)
def channel_shuffle(input, groups):
    """Interleave `groups` equal runs of the channels of (N, C, ...)."""
    shape = as_operand("channel_shuffle", input).shape
    if len(shape) < 3 or groups < 1 or shape[1] % groups:
        raise RuntimeError(f"channel_shuffle: cannot make {groups} groups of the channels of shape {tuple(shape)}")
    return transpose_dims(input.unflatten(1, (groups, shape[1] // groups)), 1, 2).clone().reshape(shape)


cdef class Patches:
    """The windows that slide over the planes of an image."""

    cdef Sliding window
    cdef Shape image, columns  # (planes, height, width), and (planes, a window's area, windows down and across)


cdef Patches parse_patches(str op, int64_t* sizes, object kernel, object dilation, object padding, object stride):
    cdef Patches found = Patches.__new__(Patches)
    cdef Sliding* window = &found.window
    parse_axes(op, "kernel_size", kernel, 2, 1, window.size)
    parse_axes(op, "dilation", dilation, 2, 1, window.dilation)
    parse_axes(op, "padding", padding, 2, 0, window.padding)
    parse_axes(op, "stride", stride, 2, 1, window.stride)
    found.image.ndim, found.columns.ndim, found.columns.sizes[1] = 3, 4, window.size[1] * window.size[2]
    for axis in range(1, 3):
        found.image.sizes[axis] = sizes[axis - 1]
        room = sizes[axis - 1] + 2 * window.padding[axis] - reach(window, axis)
        if room < 0:
            raise RuntimeError(
                f"{op}: a window of {kernel} with dilation {dilation} does not fit "
                f"an image of {(sizes[0], sizes[1])} with padding {padding}"
            )
        found.columns.sizes[axis + 1] = room // window.stride[axis] + 1
    found.columns.sizes[0] = 1
    check_shape(op, &found.columns)
    return found


cdef Tensor move(str op, Tensor input, Patches patches, const Shape* shape, bint fold):
    """The input and the result have any shapes with the elements of the image and of the columns."""
    if input.view.backend.move_patches == NULL or is_complex(input.view.dtype):
        return reshape_to(move_by_index(op, input, patches, fold), shape)
    cdef Tensor x = dense(input, compute_dtype(input.view.dtype))
    cdef Tensor result = new_tensor(shape, x.view.dtype, x.view.backend)
    cdef View image = reshaped(&(result if fold else x).view, patches.image)
    cdef View columns = reshaped(&(x if fold else result).view, patches.columns)
    x.view.backend.move_patches(&columns, &image, &patches.window, fold)
    result = converted(result, input.view.dtype)
    cdef Node node
    if records(input, None, None):
        node = node_of(op, move_rule, input)
        node.constants = patches, fold
        node.attach(result)
    return result


cdef int move_rule(Node node, Tensor grad, Gradients inputs) except -1:
    patches, fold = node.constants
    return inputs.add(0, move(node.name, grad, patches, &node.first.shape, not fold))


cdef Tensor move_by_index(str op, Tensor input, Patches patches, bint fold):
    cdef const Sliding* window = &patches.window
    planes, top, left = patches.image.sizes[0], window.padding[1], window.padding[2]
    height, width = patches.image.sizes[1] + 2 * top, patches.image.sizes[2] + 2 * left
    rows, columns = [
        count_up(op, window.size[axis], input.device).unsqueeze(1) * window.dilation[axis]
        + count_up(op, patches.columns.sizes[axis + 1], input.device) * window.stride[axis]
        for axis in range(1, 3)
    ]
    places = (rows[:, None, :, None] * width + columns[:, None]).view(-1)
    if fold:
        image = scatter_into_zeros(op, input.reshape(planes, len(places)), 1, places, height * width)
        return pad(image.view(planes, height, width), (-left, -left, -top, -top))
    image = reshape_to(input, &patches.image)
    image = pad(image, (left, left, top, top)) if top or left else image
    return gather_span(op, image.flatten(1), single_dim(1), places)


@define.op(at="nn.functional", complex=True)
def unfold(input, kernel_size, dilation=1, padding=0, stride=1):
    """Each window of (N, C, H, W) as a column of (N, C * window, windows). The batch dimension is optional."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef Shape shape = as_operand("unfold", input).view.layout.shape
    if not 3 <= shape.ndim <= 4:
        raise RuntimeError(f"unfold: expected shape (N, C, H, W) or (C, H, W), got {tuple(input.shape)}")
    cdef int channel = shape.ndim - 3
    cdef Patches patches = parse_patches("unfold", &shape.sizes[channel + 1], kernel_size, dilation, padding, stride)
    patches.columns.sizes[0] = max(shape.sizes[channel], product(&shape, 0, channel + 1))
    check_shape("unfold", &patches.columns)
    patches.image.sizes[0] = patches.columns.sizes[0] = product(&shape, 0, channel + 1)
    shape.ndim -= 1
    shape.sizes[channel] *= patches.columns.sizes[1]
    shape.sizes[channel + 1] = product(&patches.columns, 2, 4)
    return move("unfold", input, patches, &shape, False)


@define.op(at="nn.functional", complex=True)
def fold(input, output_size, kernel_size, dilation=1, padding=0, stride=1):
    """The adjoint of `unfold`: put each column back in its window of an image, adding where windows overlap."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef int64_t sizes[3]
    parse_axes("fold", "the image's size", output_size, 2, 0, sizes)
    cdef Patches patches = parse_patches("fold", &sizes[1], kernel_size, dilation, padding, stride)
    cdef Shape shape = as_operand("fold", input).view.layout.shape
    cdef int channel = shape.ndim - 2
    cdef int64_t area = patches.columns.sizes[1], count = product(&patches.columns, 2, 4)
    if not 0 <= channel <= 1 or shape.sizes[channel] % area or shape.sizes[channel + 1] != count:
        raise RuntimeError(f"fold: expected shape (N, C * {area}, {count}) or no N, got {tuple(input.shape)}")
    shape.ndim += 1
    shape.sizes[channel] //= area
    shape.sizes[channel + 1], shape.sizes[channel + 2] = sizes[1], sizes[2]
    check_shape("fold", &shape)
    patches.image.sizes[0] = patches.columns.sizes[0] = product(&shape, 0, channel + 1)
    return move("fold", input, patches, &shape, True)
