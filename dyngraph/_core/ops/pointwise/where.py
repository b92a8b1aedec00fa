"""Choosing between two values by a mask."""

from typing import Any, overload

from ...dtypes import check_storable
from ...tables.formulas import ROWS
from ...tensor import Tensor
from ..define import op
from ..define.checks import NUMBER_TYPES, Operand, as_mask, as_tensor_operand, is_complex
from .operation import OPERATIONS, Operation

_FILL = Operation(ROWS["where"], "masked_fill")


@overload
def where(condition: Tensor) -> tuple[Tensor, ...]: ...


@overload
def where(condition: Tensor, input: Operand, other: Operand) -> Tensor: ...


@op(at="dyngraph", out=True, complex=True)
def where(condition: Tensor, input: Any = None, other: Any = None) -> Tensor | tuple[Tensor, ...]:
    """`input` where the condition holds, else `other`. The branch not taken gets no gradient, not even a NaN.

    With the condition alone, the coordinates at which it holds: one vector a dimension.
    """
    if input is None and other is None:
        return as_tensor_operand("where", condition).nonzero(as_tuple=True)
    if input is None or other is None:
        raise TypeError("where: expected both branches or neither, got None for one")
    return OPERATIONS["where"].run(as_mask("where", condition), input, other)


@op(name="where", at="Tensor", complex=True)
def _where(self: Tensor, condition: Tensor, other: Operand) -> Tensor:
    """This tensor where the condition holds, else `other`."""
    return where(condition, self, other)


@op(complex=True)
def masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """The input, with `value` where the mask is set."""
    as_tensor_operand("masked_fill", input)
    if isinstance(value, Tensor) and value.ndim:
        raise RuntimeError(f"masked_fill: the value must be a number or a 0-d tensor, got shape {tuple(value.shape)}")
    if isinstance(value, Tensor):
        if value.dtype is not input.dtype and value.is_cpu:
            check_storable("masked_fill", value.item(), input.dtype)
        value = value.to(input.dtype)
    elif not isinstance(value, NUMBER_TYPES):
        raise TypeError(f"masked_fill: the value must be a number or a 0-d tensor, got {type(value).__name__}")
    elif input.is_floating_point() and not is_complex(value):
        check_storable("masked_fill", value, input.dtype)
    else:
        value = input.new_full((), value)
    return _FILL.run(as_mask("masked_fill", mask), value, input)


@op(at="Tensor", complex=True)
def masked_fill_(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """`masked_fill`, in place."""
    filled = masked_fill(input, mask, value)
    if filled.shape != input.shape:
        raise RuntimeError(f"masked_fill_: a mask of shape {tuple(mask.shape)} does not fit shape {tuple(input.shape)}")
    return input.copy_(filled)
