"""Moving an image's patches into its channels, and back."""

import math

from ..._core import Tensor, arange, as_tensor_operand, op, scatter_sum
from .operands import PerAxis, per_axis
from .padding import pad


def _image_sizes(op: str, input: Tensor, factor: int) -> tuple[tuple[int, ...], int, int, int]:
    """(batch, channels, height, width)."""
    if as_tensor_operand(op, input).ndim < 3:
        raise RuntimeError(f"{op}: expected shape (..., C, H, W), got {tuple(input.shape)}")
    per_axis(op, "the factor", (factor,), 1, 1)
    return input.shape[:-3], input.size(-3), input.size(-2), input.size(-1)


@op(at="nn.functional", complex=True)
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Spread channels over squares of pixels: (..., C r^2, H, W) becomes (..., C, H r, W r)."""
    r = upscale_factor
    batch, channels, height, width = _image_sizes("pixel_shuffle", input, r)
    if channels % (r * r):
        raise RuntimeError(f"pixel_shuffle: a factor of {r} needs a multiple of {r * r} channels, got {channels}")
    split = input.reshape(math.prod(batch) * channels // (r * r), r, r, height, width)
    return split.permute(0, 3, 1, 4, 2).clone().reshape(*batch, channels // (r * r), height * r, width * r)


@op(at="nn.functional", complex=True)
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """The inverse of `pixel_shuffle`: (..., C, H r, W r) becomes (..., C r^2, H, W)."""
    r = downscale_factor
    batch, channels, height, width = _image_sizes("pixel_unshuffle", input, r)
    if height % r or width % r:
        raise RuntimeError(f"pixel_unshuffle: a factor of {r} does not divide an image of {height} by {width}")
    split = input.reshape(math.prod(batch) * channels, height // r, r, width // r, r)
    return split.permute(0, 2, 4, 1, 3).clone().reshape(*batch, channels * r * r, height // r, width // r)


class _Patches:
    """The windows that slide over an image of some size."""

    def __init__(
        self, op: str, image: PerAxis, kernel_size: PerAxis, dilation: PerAxis, padding: PerAxis, stride: PerAxis
    ) -> None:
        sizes = per_axis(op, "the image's size", image, 2, 0)
        self.kernel = per_axis(op, "kernel_size", kernel_size, 2, 1)
        self.dilation = per_axis(op, "dilation", dilation, 2, 1)
        self.stride = per_axis(op, "stride", stride, 2, 1)
        top, left = per_axis(op, "padding", padding, 2, 0)
        self.borders = left, left, top, top
        self.padded = sizes[0] + 2 * top, sizes[1] + 2 * left
        self.counts = [
            (self.padded[axis] - self.dilation[axis] * (self.kernel[axis] - 1) - 1) // self.stride[axis] + 1
            for axis in (0, 1)
        ]
        if min(self.counts) < 1:
            raise RuntimeError(
                f"{op}: a window of {self.kernel} with dilation {self.dilation} does not fit the padded {self.padded}"
            )
        self.area, self.count = math.prod(self.kernel), math.prod(self.counts)

    def places(self, like: Tensor) -> Tensor:
        """For each element of the window and then each window, its flat place in the padded image."""
        rows, columns = (
            arange(self.kernel[axis], device=like.device).unsqueeze(1) * self.dilation[axis]
            + arange(self.counts[axis], device=like.device) * self.stride[axis]
            for axis in (0, 1)
        )
        return (rows[:, None, :, None] * self.padded[1] + columns[:, None]).view(-1)


@op(at="nn.functional", complex=True)
def unfold(
    input: Tensor, kernel_size: PerAxis, dilation: PerAxis = 1, padding: PerAxis = 0, stride: PerAxis = 1
) -> Tensor:
    """Each window of (N, C, H, W) as a column of (N, C * window, windows). The batch dimension is optional."""
    if as_tensor_operand("unfold", input).ndim not in (3, 4):
        raise RuntimeError(f"unfold: expected shape (N, C, H, W) or (C, H, W), got {tuple(input.shape)}")
    patches = _Patches("unfold", input.shape[-2:], kernel_size, dilation, padding, stride)
    image = pad(input, patches.borders) if any(patches.borders) else input
    columns = image.flatten(-2).index_select(-1, patches.places(input))
    return columns.view(*input.shape[:-3], input.size(-3) * patches.area, patches.count)


@op(at="nn.functional", complex=True)
def fold(
    input: Tensor,
    output_size: PerAxis,
    kernel_size: PerAxis,
    dilation: PerAxis = 1,
    padding: PerAxis = 0,
    stride: PerAxis = 1,
) -> Tensor:
    """The adjoint of `unfold`: put each column back in its window of an image, adding where windows overlap."""
    patches = _Patches("fold", output_size, kernel_size, dilation, padding, stride)
    shape = as_tensor_operand("fold", input).shape
    if len(shape) not in (2, 3) or shape[-2] % patches.area or shape[-1] != patches.count:
        raise RuntimeError(
            f"fold: expected shape (N, C * {patches.area}, {patches.count}), with or without N, got {tuple(shape)}"
        )
    planes = (*shape[:-2], shape[-2] // patches.area)
    elements = input.reshape(math.prod(planes), patches.area * patches.count)
    image = scatter_sum("fold", elements, 1, patches.places(input), math.prod(patches.padded))
    return pad(image.view(*planes, *patches.padded), [-width for width in patches.borders])


@op(at="nn.functional", complex=True)
def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """Interleave `groups` equal runs of the channels of (N, C, ...)."""
    shape = as_tensor_operand("channel_shuffle", input).shape
    if len(shape) < 3 or groups < 1 or shape[1] % groups:
        raise RuntimeError(f"channel_shuffle: cannot make {groups} groups of the channels of shape {tuple(shape)}")
    return input.unflatten(1, (groups, shape[1] // groups)).transpose(1, 2).clone().reshape(shape)
