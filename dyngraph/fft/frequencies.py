"""The frequencies of a transform's bins, and their order."""

import operator
from collections.abc import Sequence

from .._core import (
    DeviceLike,
    DTypeLike,
    Shape,
    Tensor,
    as_dtype,
    as_tensor_operand,
    count_up,
    get_default_dtype,
    op,
    where,
)


def _frequencies(op: str, n: int, d: float, one_sided: bool, dtype: DTypeLike, device: DeviceLike) -> Tensor:
    dtype = get_default_dtype() if dtype is None else as_dtype(dtype, op)
    if operator.index(n) < 0 or not (dtype.is_floating_point or dtype.is_complex):
        raise RuntimeError(f"{op}: expected n >= 0 and a floating-point or complex dtype, got {n} and {dtype.name}")
    cycles = count_up(op, n // 2 + 1 if one_sided else n, device).double()
    return ((cycles if one_sided else where(cycles < n / 2, cycles, cycles - n)) / (n * d)).to(dtype)


@op(at="fft", out="like")
def fftfreq(
    n: int, d: float = 1.0, *, dtype: DTypeLike = None, device: DeviceLike = None, requires_grad: bool = False
) -> Tensor:
    """The frequency of each bin of `fft`, for `n` samples that are `d` apart. The negative ones come last."""
    return _frequencies("fftfreq", n, d, False, dtype, device).requires_grad_(requires_grad)


@op(at="fft", out="like")
def rfftfreq(
    n: int, d: float = 1.0, *, dtype: DTypeLike = None, device: DeviceLike = None, requires_grad: bool = False
) -> Tensor:
    """The frequency of each bin of `rfft`, for `n` samples that are `d` apart."""
    return _frequencies("rfftfreq", n, d, True, dtype, device).requires_grad_(requires_grad)


def _rolled_halfway(op: str, input: Tensor, dim: Shape | None, direction: int) -> Tensor:
    x = as_tensor_operand(op, input)
    dims = list(range(x.ndim) if dim is None else dim if isinstance(dim, Sequence) else [dim])
    return x.roll([direction * (x.size(d) // 2) for d in dims], dims) if dims else x.clone()


@op(at="fft", complex=True)
def fftshift(input: Tensor, dim: Shape | None = None) -> Tensor:
    """A spectrum in order of frequency, with zero in the middle, in these dimensions or in all."""
    return _rolled_halfway("fftshift", input, dim, 1)


@op(at="fft", complex=True)
def ifftshift(input: Tensor, dim: Shape | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _rolled_halfway("ifftshift", input, dim, -1)
