"""Maxima, minima and their positions; `any` and `all`."""

from collections.abc import Sequence
from typing import Any, overload

from ...signatures import Dims, MinAndMax, ValuesAndIndices
from ...tensor import Tensor
from ..define import op
from ..define.checks import as_tensor_operand
from ..pointwise.operation import OPERATIONS
from ..pointwise.where import where
from ..sort.order import extreme_positions
from ..tape.function import with_gradient
from .dims import checked_dims, drop_reduced
from .sum import reduce_unrecorded


def reduce_extreme(op: str, kind: str, input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    dims = checked_dims(op, input, dim)

    def gradient(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
        ties = x.eq(y) | x.isnan()
        return where(ties, g / ties.sum(dims, True), 0)

    return drop_reduced(
        op, with_gradient(op, reduce_unrecorded(op, kind, input, dims, True), input, gradient), dims, keepdim
    )


@op(out=True)
def amax(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The maximum over some dimensions, or all. Ties share the gradient."""
    return reduce_extreme("amax", "maximum", input, dim, keepdim)


@op(out=True)
def amin(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The minimum over some dimensions, or all. Ties share the gradient."""
    return reduce_extreme("amin", "minimum", input, dim, keepdim)


@op(out=True)
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> MinAndMax[Tensor]:
    """`amin` and `amax`."""
    return MinAndMax(*(reduce_extreme("aminmax", kind, input, dim, keepdim) for kind in ("minimum", "maximum")))


def _position(op: str, input: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    if dim is None:
        flat = extreme_positions(op, as_tensor_operand(op, input).detach().reshape(-1), 0, op == "argmax")
        return flat.reshape((1,) * input.ndim if keepdim else ())
    return drop_reduced(op, extreme_positions(op, input, dim, op == "argmax"), dim, keepdim)


@op(out=True)
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Where the first maximum lies along a dimension, or in the flattened tensor."""
    return _position("argmax", input, dim, keepdim)


@op(out=True)
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Where the first minimum lies along a dimension, or in the flattened tensor."""
    return _position("argmin", input, dim, keepdim)


def _max_or_min(
    op: str, kind: str, input: Tensor, dim: Tensor | int | None, keepdim: bool, other: Tensor | None
) -> Any:
    if other is not None:
        if dim is not None:
            raise TypeError(f"{op}: give either dim={dim} or other")
        dim = as_tensor_operand(op, other)
    if isinstance(dim, Tensor):
        return OPERATIONS[kind].run(input, dim)
    if dim is None:
        return reduce_extreme(op, kind, input, None, keepdim)
    positions = extreme_positions(op, input, dim, op == "max")
    return ValuesAndIndices(
        drop_reduced(op, input.gather(dim, positions), dim, keepdim), drop_reduced(op, positions, dim, keepdim)
    )


@overload
def max(input: Tensor, dim: Tensor | None = None, keepdim: bool = False, *, other: Tensor | None = None) -> Tensor: ...


@overload
def max(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices[Tensor]: ...


@op(out=True)
def max(
    input: Tensor,
    dim: Tensor | int | None = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
) -> Any:
    """The maximum of all elements; (values, indices) along a dimension; or, given a tensor, `maximum`."""
    return _max_or_min("max", "maximum", input, dim, keepdim, other)


@overload
def min(input: Tensor, dim: Tensor | None = None, keepdim: bool = False, *, other: Tensor | None = None) -> Tensor: ...


@overload
def min(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices[Tensor]: ...


@op(out=True)
def min(
    input: Tensor,
    dim: Tensor | int | None = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
) -> Any:
    """The minimum of all elements; (values, indices) along a dimension; or, given a tensor, `minimum`."""
    return _max_or_min("min", "minimum", input, dim, keepdim, other)


def _truth(op: str, kind: str, input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    truths = as_tensor_operand(op, input).bool()
    if isinstance(dim, Sequence) and not dim:
        result = truths.clone()
    else:
        result = drop_reduced(op, reduce_unrecorded(op, kind, truths, dim, True), dim, keepdim)
    # As in PyTorch, where uint8 once was the type of masks.
    return result.byte() if input.dtype.name == "uint8" else result


@op(out=True, complex=True)
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether any element is not zero, over some dimensions or all."""
    return _truth("any", "sum", input, dim, keepdim)


@op(out=True, complex=True)
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether no element is zero, over some dimensions or all."""
    return _truth("all", "product", input, dim, keepdim)
