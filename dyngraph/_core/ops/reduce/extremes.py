"""Maxima, minima and their positions; `any`, `all` and `count_nonzero`."""

from typing import Any, overload

from ...dtypes import as_dtype
from ...signatures import Dims, MinAndMax, ValuesAndIndices
from ...tensor import Tensor
from ..create.constructors import count_up
from ..define import op
from ..define.checks import as_tensor_operand
from ..pointwise.operation import OPERATIONS
from ..sort.order import extreme_positions
from .axes import Axes

_AT_EXTREME = OPERATIONS["at_extreme"].run
_UINT8 = as_dtype("uint8")
_EXACT_PLACES = 2**24  # in float32
_WORTH_TWO_FOLDS = 1024  # elements


def reduce_extreme(axes: Axes, kind: str, input: Tensor) -> Tensor:
    def gradient(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
        extreme = axes.kept(y)
        return _AT_EXTREME(x, extreme, axes.kept(g) / axes.fold_row("sum", "is_extreme", (x, extreme)))

    return axes.finished(axes.fold(kind, input), input, gradient)


@op(out=True)
def amax(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The maximum over some dimensions, or all. Ties share the gradient."""
    return reduce_extreme(Axes("amax", input, dim, keepdim), "maximum", input)


@op(out=True)
def amin(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The minimum over some dimensions, or all. Ties share the gradient."""
    return reduce_extreme(Axes("amin", input, dim, keepdim), "minimum", input)


@op(out=True)
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> MinAndMax[Tensor]:
    """`amin` and `amax`."""
    axes = Axes("aminmax", input, dim, keepdim)
    return MinAndMax(reduce_extreme(axes, "minimum", input), reduce_extreme(axes, "maximum", input))


def _places(axes: Axes, kind: str, input: Tensor, dim: int) -> Tensor:
    """Where the first extreme lies along a dimension, which is kept."""
    if input.numel() < _WORTH_TWO_FOLDS or dim in (-1, input.ndim - 1) or axes.count > _EXACT_PLACES:
        return extreme_positions(axes.op, input, dim, kind == "maximum")
    input.size(dim)  # several dimensions are refused
    # The kernel goes along rows, and would need a transposed copy.
    places = count_up(axes.op, axes.count, input.device).view(-1, *[1] * (input.ndim - 1 - dim % input.ndim))
    extreme = axes.fold(kind, input)
    operands = input, extreme, places.to(input.dtype if input.element_size() > 2 else "float32")
    return axes.fold_row("minimum", "place_of_extreme", operands, "int64", param=axes.count)


def _position(op: str, kind: str, input: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    axes = Axes(op, input, dim, keepdim)
    if dim is None:
        return axes.finished(extreme_positions(op, input.detach().flatten(), 0, kind == "maximum"))
    return axes.finished(_places(axes, kind, input, dim))


@op(out=True)
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Where the first maximum lies along a dimension, or in the flattened tensor."""
    return _position("argmax", "maximum", input, dim, keepdim)


@op(out=True)
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Where the first minimum lies along a dimension, or in the flattened tensor."""
    return _position("argmin", "minimum", input, dim, keepdim)


def _max_or_min(
    op: str, kind: str, input: Tensor, dim: Tensor | int | None, keepdim: bool, other: Tensor | None
) -> Any:
    if other is not None:
        if dim is not None:
            raise TypeError(f"{op}: give either dim={dim} or other")
        dim = as_tensor_operand(op, other)
    if isinstance(dim, Tensor):
        return OPERATIONS[kind].run(input, dim)
    axes = Axes(op, input, dim, keepdim)
    if dim is None:
        return reduce_extreme(axes, kind, input)
    positions = _places(axes, kind, input, dim)
    return ValuesAndIndices(axes.finished(input.gather(dim, positions)), axes.finished(positions))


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
    axes = Axes(op, input, dim, keepdim)
    result = input.detach().to("bool", copy=True) if dim is not None and dim in ((), []) else axes.truths(kind, input)
    # As in PyTorch, where uint8 once was the type of masks.
    return result.byte() if input.dtype is _UINT8 else result


@op(out=True, complex=True)
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether any element is not zero, over some dimensions or all."""
    return _truth("any", "maximum", input, dim, keepdim)


@op(out=True, complex=True)
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether no element is zero, over some dimensions or all."""
    return _truth("all", "minimum", input, dim, keepdim)


@op(complex=True)
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    """How many elements are not zero, over some dimensions or all."""
    return Axes("count_nonzero", input, dim, False).truths("sum", input)
