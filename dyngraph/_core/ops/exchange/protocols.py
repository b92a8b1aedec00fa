"""A tensor as a Python object: casts by name, numbers, iteration, NumPy's protocol, copying and pickling."""

import copy
from collections.abc import Callable, Iterator
from types import MemberDescriptorType
from typing import Any

import numpy as np

from ...dtypes import ALL_DTYPES, DType
from ...signatures import MemoryFormat
from ...tensor import Tensor, install
from ..create.constructors import make_filled, tensor
from ..create.copy import to
from ..define import op
from ..define.disabling import AS_PLAIN_TENSORS
from ..define.kernels import address_of
from .arrays import from_numpy, to_numpy
from .storages import placed_on, storage_bytes

_NUMPY_NAMES = {dtype.name for dtype in ALL_DTYPES}


def _cast_method(name: str, dtype: DType) -> Callable[[Tensor], Tensor]:
    def cast(self: Tensor, memory_format: MemoryFormat | None = None) -> Tensor:
        return to(self, dtype=dtype)

    cast.__name__ = cast.__qualname__ = name
    cast.__doc__ = f"The tensor as {dtype.name}; itself if it is that already."
    return cast


for _dtype in ALL_DTYPES:
    op(_cast_method(_dtype.element.alias or _dtype.element.title.lower(), _dtype), at="Tensor")


@op(at="Tensor")
def cpu(self: Tensor, memory_format: MemoryFormat | None = None) -> Tensor:
    """The tensor on the CPU; itself if it is there already."""
    return to(self, device="cpu")


@op(at="Tensor")
def cuda(self: Tensor, device: Any = None, non_blocking: bool = False) -> Tensor:
    """The tensor on a CUDA device. `non_blocking` is a hint."""
    return to(self, device="cuda" if device is None else device)


@op(at="Tensor")
def type_as(self: Tensor, other: Tensor) -> Tensor:
    """The tensor with another's dtype and device."""
    if not isinstance(other, Tensor):
        raise TypeError(f"type_as: expected a tensor, got {other!r}")
    return to(self, other)


@op(at="Tensor")
def __bool__(self: Tensor) -> bool:
    if self.numel() != 1:
        raise RuntimeError(f"bool: the truth of a tensor of shape {tuple(self.shape)} is ambiguous; use any() or all()")
    return bool(self.item())


def _real_item(op: str, source: Tensor) -> float:
    value: complex = source.item()
    if value.imag:
        raise RuntimeError(f"{op}: {value} cannot be converted without losing its imaginary part")
    return value.real


@op(at="Tensor")
def __float__(self: Tensor) -> float:
    return float(_real_item("float", self))


@op(at="Tensor")
def __complex__(self: Tensor) -> complex:
    return complex(self.item())


@op(at="Tensor")
def __int__(self: Tensor) -> int:
    return int(_real_item("int", self))


@op(at="Tensor")
def __index__(self: Tensor) -> int:
    if self.numel() != 1 or not self.dtype.element.integers:
        raise TypeError(f"an index must be one integer, got {self.dtype.name} of shape {tuple(self.shape)}")
    return int(self.item())


@op(at="Tensor")
def __format__(self: Tensor, spec: str) -> str:
    return format(self.item(), spec) if self.ndim == 0 and not self.is_meta else object.__format__(self, spec)


@op(at="Tensor")
def __iter__(self: Tensor) -> Iterator[Tensor]:
    if self.ndim == 0:
        raise TypeError("iter: a 0-d tensor cannot be iterated over")
    return map(self.__getitem__, range(len(self)))


@op(at="Tensor")
def __reversed__(self: Tensor) -> Tensor:
    return self.flip(0)


@op(at="Tensor")
def __contains__(self: Tensor, value: Tensor | float) -> bool:
    return bool(self.eq(value).any())


@op(at="Tensor")
def __array__(self: Tensor, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
    return np.array(to_numpy(self), dtype=dtype, copy=copy)


@op(at="Tensor")
def __array_wrap__(self: Tensor, array: np.ndarray, context: Any = None, return_scalar: bool = False) -> Any:
    """A NumPy function of a tensor gives a tensor, if there is one of that dtype."""
    return from_numpy(array) if array.dtype.name in _NUMPY_NAMES else array


def _is_slot(kind: type, name: object) -> bool:
    return isinstance(name, str) and isinstance(getattr(kind, name, None), MemberDescriptorType)


def attributes_of(value: object) -> dict[str, Any]:
    """What was assigned to an object: its instance dictionary and, of a tensor, its slots."""
    state: Any = object.__getstate__(value) if isinstance(value, Tensor) else getattr(value, "__dict__", None)
    return {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state or {}


def set_attributes(value: object, attributes: dict[str, Any]) -> None:
    """The way back from `attributes_of`. It runs no property and no `__setattr__`."""
    for name, each in dict.items(attributes):
        if isinstance(value, Tensor) and _is_slot(type(value), name):
            getattr(type(value), name).__set__(value, each)
        else:
            vars(value)[name] = each


def wrap_as_class(kind: type[Tensor], values: Tensor, requires_grad: bool) -> Tensor:
    """An instance of a tensor class on the memory of `values`, made without that class's constructor."""
    result = Tensor.__new__(kind)
    result._share(values)
    if requires_grad is not False:
        # A subclass's handler may read attributes that have yet to be set.
        with AS_PLAIN_TENSORS:
            Tensor.requires_grad_(result, requires_grad)
    return result


def _make_subclass(cls: type[Tensor], data: Tensor, require_grad: bool = False) -> Tensor:
    """A leaf of a subclass on the memory of `data`, for that subclass's `__new__`."""
    return wrap_as_class(cls, data, require_grad)


class Elements:
    """A tensor's elements in a pickle. They go as an array, unless the pickler has a way of its own for this class."""

    def __init__(self, source: Tensor) -> None:
        self.source = source
        self.kept: object = None  # for as long as the pickler's memo lasts

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        values = self.source.detach().cpu()
        return to_numpy(values.float() if values.dtype.name == "bfloat16" else values)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.__array__().__reduce_ex__(protocol)


def rebuild(kind: type[Tensor], values: Any, dtype: DType, requires_grad: bool, device: str = "cpu") -> Tensor:
    """Stored pickles name this function, so it keeps its arguments. On the meta device, `values` is the shape."""
    if isinstance(values, tuple):
        values = make_filled("load", values, None, dtype, device, False)
    return wrap_as_class(
        kind, values if isinstance(values, Tensor) else tensor(np.asarray(values), dtype, device), requires_grad
    )


rebuild.__module__ = "dyngraph._core"


@op(at="Tensor")
def __reduce_ex__(self: Tensor, protocol: int) -> tuple[Any, ...]:
    values = tuple(self.shape) if self.is_meta else Elements(self)
    arguments = type(self), values, self.dtype, self.requires_grad, str(self.device)
    if type(self).__reduce_ex__ is not Tensor.__reduce_ex__:  # An override expects a pair, as PyTorch gives.
        return _rebuild_with_state, (self.__getstate__(), *arguments)
    return rebuild, arguments, self.__getstate__()


def _rebuild_with_state(state: Any, *arguments: Any) -> Tensor:
    result = rebuild(*arguments)
    if state is not None:
        getattr(type(result), "__setstate__", set_attributes)(result, state)
    return result


@op(at="Tensor")
def __copy__(self: Tensor) -> Tensor:
    result = wrap_as_class(type(self), self, self.requires_grad)
    set_attributes(result, attributes_of(self))
    return result


def _copied_elements(source: Tensor, memo: dict[Any, Any]) -> Tensor:
    """Each storage is copied once and whole, so that tensors that shared memory share the copy."""
    if not source.numel():
        return source.detach().clone()
    whole, storage = storage_bytes(source)
    memory = whole.device, address_of(whole), len(whole)
    if memory not in memo:
        memo[memory] = whole.clone()
    if (memory, storage) not in memo:
        # `.data` counts its changes apart. The original is held so that its address is not used again.
        memo[memory, storage] = memo[memory].data, whole
    return placed_on(memo[memory, storage][0], source)


@op(at="Tensor")
def __deepcopy__(self: Tensor, memo: dict[Any, Any]) -> Tensor:
    if not self.is_leaf:
        raise RuntimeError("deepcopy: only leaves can be copied, since a graph cannot; use detach() or clone()")
    result = memo[id(self)] = wrap_as_class(type(self), _copied_elements(self, memo), self.requires_grad)
    result.grad = copy.deepcopy(None if self.grad is None else self.grad.detach(), memo)
    set_attributes(result, copy.deepcopy(attributes_of(self), memo))
    return result


@op(at="Tensor")
def apply_(self: Tensor, callable: Callable[[Any], Any]) -> Tensor:
    """Replace each element by what a Python function makes of it. That is slow, and has no gradient."""
    if self.requires_grad:
        raise RuntimeError("apply_: the tensor requires a gradient; use detach().apply_()")
    return self.copy_(tensor([callable(each) for each in self.flatten().tolist()], self.dtype, "cpu").view_as(self))


install("_make_subclass", staticmethod(_make_subclass))
