"""The types of operations' arguments and results. They lie below `Tensor`, whose stub names them."""

import enum
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from .backend import Device
from .dtypes import DType

_Edges = TypeVar("_Edges")
_Tensor = TypeVar("_Tensor")

Shape: TypeAlias = int | Sequence[int]
Dims: TypeAlias = int | Sequence[int] | None
DTypeLike: TypeAlias = DType | str | type | None
DeviceLike: TypeAlias = Device | str | int | None


class _Constant(enum.Enum):
    def __repr__(self) -> str:
        return f"{type(self).__module__.partition('.')[0]}.{self.name}"

    __str__ = __repr__


class MemoryFormat(_Constant):
    """A hint without effect: new tensors are always contiguous."""

    contiguous_format = enum.auto()
    preserve_format = enum.auto()
    channels_last = enum.auto()
    channels_last_3d = enum.auto()


class TensorLayout(_Constant):
    """How a tensor keeps its elements: all of them, or those that indices name."""

    strided = enum.auto()
    sparse_coo = enum.auto()
    sparse_csr = enum.auto()
    sparse_csc = enum.auto()


class Histogram(NamedTuple, Generic[_Tensor, _Edges]):
    hist: _Tensor
    bin_edges: _Edges


class MantissaAndExponent(NamedTuple, Generic[_Tensor]):
    mantissa: _Tensor
    exponent: _Tensor


class MinAndMax(NamedTuple, Generic[_Tensor]):
    min: _Tensor
    max: _Tensor


class ValuesAndIndices(NamedTuple, Generic[_Tensor]):
    values: _Tensor
    indices: _Tensor
