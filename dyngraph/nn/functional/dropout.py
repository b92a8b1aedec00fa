"""Dropout of single elements and of whole channels, plain and self-normalizing."""

import math

from ..._core import (
    Tensor,
    as_float_operand,
    as_inexact_operand,
    as_tensor_operand,
    drop_elements,
    make_filled,
    op,
    where,
)
from ...random.generators import Generator, stream_for
from ...random.parameters import real, working_dtype

# What SELU tends to for very negative inputs.
_SELU_FLOOR = -1.7580993408473766


def _drops(op: str, input: Tensor, p: float, training: bool) -> bool:
    """Whether there is anything to do. The arguments are checked even if not."""
    if type(p) is not float or not isinstance(input, Tensor):
        as_tensor_operand(op, input)
        p = real(op, "p", p)
    if not 0 <= p <= 1:
        raise ValueError(f"{op}: the probability must be between 0 and 1, got {p}")
    return training and p > 0


def _factors(op: str, input: Tensor, kept_dims: int, p: float, generator: Generator | None) -> Tensor:
    """0 or 1 / (1 - p) for each index into the first `kept_dims` dimensions, shaped to broadcast over the rest."""
    if as_inexact_operand(op, input).ndim < kept_dims:
        raise RuntimeError(f"{op}: expected at least {kept_dims} dimensions, got shape {tuple(input.shape)}")
    shape = (*input.shape[:kept_dims], *[1] * (input.ndim - kept_dims))
    ones = make_filled(op, shape, 1.0, working_dtype(input.dtype.to_real()), input.device, False)
    return drop_elements(op, ones, p, stream_for(op, input, generator))


def _drop_channels(
    op: str, input: Tensor, kept_dims: int, p: float, inplace: bool, generator: Generator | None
) -> Tensor:
    factors = _factors(op, input, kept_dims, p, generator)
    return input.mul_(factors) if inplace else (input * factors).to(dtype=input.dtype)


def _drop_to_floor(
    op: str, input: Tensor, kept_dims: int, p: float, inplace: bool, generator: Generator | None
) -> Tensor:
    factors, p = _factors(op, as_float_operand(op, input), kept_dims, p, generator), float(p)
    scale = 0.0 if p == 1 else 1 / math.sqrt((1 - p) * (1 + p * _SELU_FLOOR * _SELU_FLOOR))
    result = where(factors > 0, input.to(dtype=factors.dtype), _SELU_FLOOR) * scale - scale * p * _SELU_FLOOR
    return input.copy_(result) if inplace else result.to(dtype=input.dtype)


@op(at="nn.functional", complex=True)
def dropout(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """While training, zero each element with probability `p` and scale the others by 1 / (1 - p)."""
    if not _drops("dropout", input, p, training):
        return input
    if input.is_complex():
        return _drop_channels("dropout", input, input.ndim, p, inplace, generator)
    result = drop_elements("dropout", input, p, stream_for("dropout", input, generator))
    return input.copy_(result) if inplace else result


@op(at="nn.functional", complex=True)
def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """Dropout of whole channels of (N, C, L) or (C, L)."""
    if as_tensor_operand("dropout1d", input).ndim not in (2, 3):
        raise RuntimeError(f"dropout1d: expected shape (N, C, L) or (C, L), got {tuple(input.shape)}")
    if not _drops("dropout1d", input, p, training):
        return input
    return _drop_channels("dropout1d", input, input.ndim - 1, p, inplace, generator)


@op(at="nn.functional", complex=True)
def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """Dropout of whole channels of (N, C, H, W). As in PyTorch, any other rank is also read as (N, C, ...)."""
    if not _drops("dropout2d", input, p, training):
        return input
    return _drop_channels("dropout2d", input, 2, p, inplace, generator)


@op(at="nn.functional", complex=True)
def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """Dropout of whole channels of (N, C, D, H, W). As in PyTorch, any other rank is read as (C, ...)."""
    if not _drops("dropout3d", input, p, training):
        return input
    return _drop_channels("dropout3d", input, 2 if input.ndim == 5 else 1, p, inplace, generator)


@op(at="nn.functional", complex=True)
def alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """Dropout for SELU networks, which keeps a mean of 0 and a variance of 1. Note that `training` starts as False."""
    if not _drops("alpha_dropout", input, p, training):
        return input
    return _drop_to_floor("alpha_dropout", input, input.ndim, p, inplace, generator)


@op(at="nn.functional", complex=True)
def feature_alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """`alpha_dropout` of whole channels of (N, C, ...)."""
    if not _drops("feature_alpha_dropout", input, p, training):
        return input
    return _drop_to_floor("feature_alpha_dropout", input, 2, p, inplace, generator)
