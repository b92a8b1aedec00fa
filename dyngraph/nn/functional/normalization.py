"""Norms over a batch, a layer, a group of channels or one channel."""

import math
from collections.abc import Sequence

from ..._core import (
    Tensor,
    as_float_operand,
    as_inexact_operand,
    as_tensor_operand,
    op,
    pad,
    standardize,
    where,
    widened,
)
from ..unrounded import move_average, unrounded
from .pooling import avg_pool2d


def _check_shapes(op: str, input: Tensor, shape: tuple[int, ...], **tensors: Tensor | None) -> None:
    as_operand = as_inexact_operand if input.is_complex() else as_float_operand
    for name, tensor in tensors.items():
        if tensor is not None and as_operand(op, tensor).shape != shape:
            raise RuntimeError(
                f"{op}: an input of shape {tuple(input.shape)} needs a {name} of shape {shape}, "
                f"got {tuple(tensor.shape)}"
            )


@op(at="nn.functional dyngraph", autocast="float32 on cuda")
def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise over the last dimensions, which have `normalized_shape`; then scale and shift each element."""
    if isinstance(normalized_shape, int):
        raise TypeError(f"layer_norm: normalized_shape must be a sequence of sizes, got {normalized_shape}")
    shape, features = as_tensor_operand("layer_norm", input).shape, tuple(normalized_shape)
    rank = len(features)
    if not rank or shape[-rank:] != features:
        raise RuntimeError(f"layer_norm: an input of shape {tuple(shape)} does not end in the shape {features}")
    if rank > 1:
        _check_shapes("layer_norm", input, features, weight=weight, bias=bias)
        weight, bias = (None if tensor is None else tensor.flatten() for tensor in (weight, bias))
    elif len(shape) == 2:
        return standardize("layer_norm", input, weight, bias, eps)[0]
    rows = input.reshape(math.prod(shape[:-rank]), math.prod(features))
    return standardize("layer_norm", rows, weight, bias, eps)[0].view(shape)


def _by_given_statistics(
    input: Tensor, mean: Tensor, variance: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    x = widened(input)
    shape = (x.size(1), *[1] * (x.ndim - 2))
    scale = (variance.to(x.dtype) + eps).rsqrt()
    if weight is not None:
        scale = scale * weight.to(x.dtype)
    # With the mean folded into the shift, the input is read once.
    moved = mean.to(x.dtype) * scale
    shift = -moved if bias is None else bias.to(x.dtype) - moved
    return shift.view(shape).addcmul(x, scale.view(shape)).to(input.dtype)


def checked_sizes(
    op: str,
    input: Tensor,
    eps: float,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    mean: Tensor | None = None,
    variance: Tensor | None = None,
) -> tuple[int, int, int]:
    """The numbers of samples, of channels, and of elements in one sample's channel."""
    shape = as_float_operand(op, input).shape
    if len(shape) < 2:
        raise RuntimeError(f"{op}: expected shape (N, C, ...), got {tuple(shape)}")
    _check_shapes(op, input, (shape[1],), running_mean=mean, running_var=variance, weight=weight, bias=bias)
    if not eps >= 0:
        raise ValueError(f"{op}: eps must not be negative, got {eps}")
    if (mean is None) != (variance is None):
        raise ValueError(f"{op}: give both running_mean and running_var, or neither")
    return shape[0], shape[1], math.prod(shape[2:])


def track_statistics(
    running_mean: Tensor, running_var: Tensor, stats: Tensor, count: int | Tensor, momentum: float
) -> Tensor:
    """Move toward each channel's (mean, biased variance) of `count` values, and return whether the batch counts.

    A batch that overflowed, or holds a NaN, is left out whole: it would spoil the statistics for good.
    """
    # Beside a mean of -inf the variance is NaN, so one comparison finds all.
    usable = stats.sum() < (math.inf if running_var.element_size() == 8 else 2.0**126)
    mean, variance = stats.unbind(1)
    variance = variance * (count / (count - 1))
    mean, variance = where(usable, mean, unrounded(running_mean)), where(usable, variance, unrounded(running_var))
    move_average(running_mean, mean, momentum)
    move_average(running_var, variance, momentum)
    return usable


@op(at="nn.functional")
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    *,
    num_batches_tracked: Tensor | None = None,
) -> Tensor:
    """Standardise each channel of (N, C, ...); then scale and shift it.

    Training uses the batch's statistics, and moves the running ones toward them by `momentum`. Evaluation uses those.
    A batch with a NaN or an overflow does not move them. Any other adds 1 to `num_batches_tracked`.
    """
    batch, channels, extent = checked_sizes("batch_norm", input, eps, weight, bias, running_mean, running_var)
    shape = input.shape
    if not training:
        if running_mean is None or running_var is None:
            raise RuntimeError("batch_norm: running_mean and running_var are needed unless training=True")
        return _by_given_statistics(input, running_mean, running_var, weight, bias, eps)

    count = batch * extent
    if count == 1:
        raise ValueError(f"batch_norm: training needs more than 1 value per channel, got shape {tuple(shape)}")
    if extent == 1:
        # The kernel's vectors run along the last dimension, so the batch goes there.
        result, stats = standardize("batch_norm", input.reshape(1, batch, channels).mT, weight, bias, eps)
        result = result.mT.contiguous()
    else:
        result, stats = standardize("batch_norm", input.reshape(batch, channels, extent), weight, bias, eps)
    if running_mean is not None and running_var is not None:
        counts = track_statistics(running_mean, running_var, stats, count, momentum) if count else 1
        if num_batches_tracked is not None:
            num_batches_tracked += counts
    return result.view(shape)


@op(at="nn.functional")
def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise each channel of each sample of (N, C, ...); then scale and shift the channel.

    The running statistics move toward the samples' average by `momentum`. Unless `use_input_stats`, they are used.
    """
    op = "instance_norm"
    batch, channels, extent = checked_sizes(op, input, eps, weight, bias, running_mean, running_var)
    if not use_input_stats:
        if running_mean is None or running_var is None:
            raise RuntimeError(f"{op}: running_mean and running_var are needed unless use_input_stats=True")
        return _by_given_statistics(input, running_mean, running_var, weight, bias, eps)
    if extent == 1:
        raise ValueError(f"{op}: expected more than 1 value per channel of a sample, got shape {tuple(input.shape)}")
    weight, bias = (None if tensor is None else widened(tensor).repeat(batch) for tensor in (weight, bias))
    result, stats = standardize(op, input.reshape(1, batch * channels, extent), weight, bias, eps)
    if running_mean is not None and running_var is not None and input.numel():
        track_statistics(running_mean, running_var, stats.view(batch, channels, 2).mean(0), extent, momentum)
    return result.view(input.shape)


@op(at="nn.functional dyngraph", autocast="float32 on cuda")
def group_norm(
    input: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """Standardise each of `num_groups` runs of channels in each sample of (N, C, ...); then scale and shift each."""
    op = "group_norm"
    batch, channels, extent = checked_sizes(op, input, eps, weight, bias)
    if num_groups <= 0 or channels % num_groups:
        raise RuntimeError(f"{op}: num_groups={num_groups} must divide the channels of shape {tuple(input.shape)}")
    groups = widened(input).reshape(1, batch * num_groups, channels // num_groups * extent)
    result = standardize(op, groups, None, None, eps)[0].view(batch, channels, extent)
    scale, shift = (None if tensor is None else tensor.to(result.dtype).unsqueeze(1) for tensor in (weight, bias))
    if batch >= 8 and extent < 512:
        # A broadcast along short rows is slow, and so is its gradient. Written out, it runs along a whole sample.
        scale, shift = (None if each is None else each.expand(channels, extent).contiguous() for each in (scale, shift))
    if scale is not None:
        result = result * scale if shift is None else shift.addcmul(result, scale)
    elif shift is not None:
        result = result + shift
    return result.reshape(input.shape).to(input.dtype)


@op(at="nn.functional dyngraph", autocast="float32 on cuda", complex=True)
def rms_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """input / sqrt(mean(input^2) + eps) * weight, over the last dimensions, which have `normalized_shape`.

    `eps` defaults to the machine epsilon of float64 for such an input, and of float32 for the others. As in PyTorch,
    the square of a complex element is not that of its magnitude.
    """
    if isinstance(normalized_shape, int):
        raise TypeError(f"rms_norm: normalized_shape must be a sequence of sizes, got {normalized_shape}")
    x, features = widened(as_inexact_operand("rms_norm", input)), tuple(normalized_shape)
    if not features or x.shape[-len(features) :] != features:
        raise RuntimeError(f"rms_norm: an input of shape {tuple(x.shape)} does not end in the shape {features}")
    _check_shapes("rms_norm", input, features, weight=weight)
    if eps is None:
        eps = 2.0**-52 if x.dtype.to_real().itemsize == 8 else 2.0**-23
    # Squared in float64, a float32 length cannot overflow.
    dims = tuple(range(-len(features), 0))
    squares = x.cdouble().square().sum(dims, True) if x.is_complex() else x.norm(2, dims, True).double().square()
    result = x * (squares / math.prod(features) + eps).rsqrt().to(x.dtype)
    return (result if weight is None else result * weight).to(input.dtype)


@op(at="nn.functional")
def local_response_norm(input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> Tensor:
    """input / (k + alpha * m) ** beta, where m is the mean square over `size` neighbouring channels of (N, C, ...)."""
    batch, channels, extent = checked_sizes("local_response_norm", input, 0)
    if input.ndim < 3 or size < 1:
        raise ValueError(
            f"local_response_norm: expected at least 3 dimensions and 1 channel, got {tuple(input.shape)} and {size}"
        )
    if not input.numel():
        return input.clone()
    x = widened(input)
    squares = pad(x.square().reshape(batch, channels, extent), (0, 0, size // 2, (size - 1) // 2))
    means = avg_pool2d(squares, (size, 1), 1).view(x.shape)
    return (x * (k + alpha * means).pow(-beta)).to(input.dtype)
