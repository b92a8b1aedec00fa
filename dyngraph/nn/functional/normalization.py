"""Batch norm and layer norm."""

import math
from collections.abc import Sequence

from ..._core.ops.checks import as_float_operand, as_tensor_operand
from ..._core.ops.normalization import standardize
from ..._core.tensor import Tensor

__all__ = ["batch_norm", "layer_norm"]


def _check_shapes(op: str, input: Tensor, shape: tuple[int, ...], **tensors: Tensor | None) -> None:
    for name, tensor in tensors.items():
        if tensor is not None and as_float_operand(op, tensor).shape != shape:
            raise RuntimeError(
                f"{op}: an input of shape {tuple(input.shape)} needs a {name} of shape {shape}, "
                f"got {tuple(tensor.shape)}"
            )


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
    x = input.float() if input.element_size() == 2 else input
    shape = (x.size(1), *[1] * (x.ndim - 2))
    scale = (variance.to(x.dtype) + eps).rsqrt()
    if weight is not None:
        scale = scale * weight.to(x.dtype)
    centred, scale = x - mean.to(x.dtype).view(shape), scale.view(shape)
    result = centred * scale if bias is None else bias.to(x.dtype).view(shape).addcmul(centred, scale)
    return result.to(input.dtype)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise each channel of (N, C, ...); then scale and shift it.

    Training uses the batch's statistics, and moves the running ones toward them by `momentum`. Evaluation uses those.
    """
    shape = as_float_operand("batch_norm", input).shape
    if len(shape) < 2:
        raise RuntimeError(f"batch_norm: expected shape (N, C, ...), got {tuple(shape)}")
    batch, channels, extent = shape[0], shape[1], math.prod(shape[2:])
    _check_shapes(
        "batch_norm", input, (channels,), running_mean=running_mean, running_var=running_var, weight=weight, bias=bias
    )
    if not eps >= 0:
        raise ValueError(f"batch_norm: eps must not be negative, got {eps}")
    if (running_mean is None) != (running_var is None):
        raise ValueError("batch_norm: give both running_mean and running_var, or neither")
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
    if running_mean is not None and running_var is not None and count:
        mean, variance = stats.unbind(1)
        running_mean.detach().lerp_(mean, momentum)
        running_var.detach().lerp_(variance * (count / (count - 1)), momentum)
    return result.view(shape)
