"""The types of operations' arguments and results. They lie below `Tensor`, whose stub names them."""

import enum
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from .backend import Device
from .dtypes import DType

_Tensor = TypeVar("_Tensor")

Shape: TypeAlias = int | Sequence[int]
Dims: TypeAlias = int | Sequence[int] | None
DTypeLike: TypeAlias = DType | str | type | None
DeviceLike: TypeAlias = Device | str | int | None


class MemoryFormat(enum.Enum):
    """A hint without effect: new tensors are always contiguous."""

    contiguous_format = enum.auto()
    preserve_format = enum.auto()
    channels_last = enum.auto()
    channels_last_3d = enum.auto()


class MinAndMax(NamedTuple, Generic[_Tensor]):
    min: _Tensor
    max: _Tensor


class ValuesAndIndices(NamedTuple, Generic[_Tensor]):
    values: _Tensor
    indices: _Tensor
