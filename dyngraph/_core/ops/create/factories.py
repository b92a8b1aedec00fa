"""The public ways to make a tensor."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...dtypes import as_dtype, get_default_dtype
from ...layout import Size
from ...signatures import DeviceLike, DTypeLike, MemoryFormat, Shape, TensorLayout
from ...tensor import Tensor, install, is_tracked, unwrapped_functions
from ...upcalls import UPWARD
from ..define import op
from ..define.checks import as_ints, as_tensor_operand
from ..define.disabling import AS_PLAIN_TENSORS
from ..define.kernels import address_of
from ..exchange.arrays import from_numpy
from ..exchange.dlpack import from_capsule
from .constructors import get_default_device, make_filled, tensor


def sizes_from(op: str, sizes: tuple[Shape, ...], size: Shape | None) -> Any:
    """A shape that comes as separate integers, as one sequence, or as `size=`."""
    if bool(sizes) == (size is not None):
        raise TypeError(f"{op}: expected one shape, got {sizes} and size={size}")
    return sizes or size


def _filling(name: str, value: complex | None, doc: str) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    """`name`, `name_like`, and the method `new_name`."""

    def sparse(model: Tensor, sizes: Any, layout: TensorLayout, requires_grad: bool) -> Tensor:
        if value or not isinstance(layout, TensorLayout):
            raise NotImplementedError(f"{name}: the layout must be strided, got {layout!r}")
        shape = sizes[0] if len(sizes) == 1 and isinstance(sizes[0], Sequence) else sizes
        result: Tensor = UPWARD.find_module("dyngraph.sparse").without_entries(layout, shape, model)
        return result.requires_grad_(requires_grad)

    def create(
        *sizes: Shape,
        size: Shape | None = None,
        dtype: DTypeLike = None,
        device: DeviceLike = None,
        requires_grad: bool = False,
        pin_memory: bool = False,
        layout: TensorLayout | None = None,
    ) -> Tensor:
        if layout is not None and layout is not TensorLayout.strided:
            model = make_filled(name, (0,), None, dtype, device, False)
            return sparse(model, sizes_from(name, sizes, size), layout, requires_grad)
        if pin_memory:
            return create(*sizes, size=size, dtype=dtype, device=device).pin_memory().requires_grad_(requires_grad)
        return make_filled(name, sizes_from(name, sizes, size), value, dtype, device, requires_grad)

    def like(
        input: Tensor,
        *,
        dtype: DTypeLike = None,
        device: DeviceLike = None,
        requires_grad: bool = False,
        memory_format: MemoryFormat | None = None,
        layout: TensorLayout | None = None,
    ) -> Tensor:
        shape = as_tensor_operand(like.__name__, input).shape
        if layout is not None and layout is not TensorLayout.strided:
            model = make_like(like.__name__, input, (0,), None, dtype, device, False)
            return sparse(model, shape, layout, requires_grad)
        return make_like(like.__name__, input, shape, value, dtype, device, requires_grad)

    def new(
        self: Tensor,
        *sizes: Shape,
        size: Shape | None = None,
        dtype: DTypeLike = None,
        device: DeviceLike = None,
        requires_grad: bool = False,
        layout: TensorLayout | None = None,
    ) -> Tensor:
        if layout is not None and layout is not TensorLayout.strided:
            model = make_like(new.__name__, self, (0,), None, dtype, device, False)
            return sparse(model, sizes_from(new.__name__, sizes, size), layout, requires_grad)
        return make_like(new.__name__, self, sizes_from(new.__name__, sizes, size), value, dtype, device, requires_grad)

    for function, title, ending in (
        (create, name, "."),
        (like, f"{name}_like", ", with the input's shape, dtype and device."),
        (new, f"new_{name}", ", with this tensor's dtype and device."),
    ):
        function.__name__ = function.__qualname__ = title
        function.__doc__ = doc + ending
    op(new, at="Tensor")
    return op(create, at="dyngraph", out="like"), op(like, at="dyngraph")


def make_like(
    op: str,
    model: Tensor,
    size: Shape,
    value: complex | None,
    dtype: DTypeLike,
    device: DeviceLike,
    requires_grad: bool,
) -> Tensor:
    """`make_filled`, where the dtype and the device default to the model's."""
    dtype = model.dtype if dtype is None else dtype
    return make_filled(op, size, value, dtype, model.device if device is None else device, requires_grad)


empty, empty_like = _filling("empty", None, "An uninitialised tensor")
zeros, zeros_like = _filling("zeros", 0.0, "A tensor of zeros")
ones, ones_like = _filling("ones", 1.0, "A tensor of ones")


@op(at="dyngraph")
def empty_strided(
    size: Sequence[int],
    stride: Sequence[int],
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """An uninitialised tensor with these strides, which may overlap."""
    sizes, steps = as_ints(size), as_ints(stride)
    if len(sizes) != len(steps) or min([0, *sizes, *steps]) < 0:
        raise RuntimeError(f"empty_strided: expected a stride >= 0 for each size >= 0, got {stride} for {size}")
    span = 1 + sum((n - 1) * step for n, step in zip(sizes, steps, strict=True)) if all(sizes) else 0
    memory = empty(span, dtype=dtype, device=device, pin_memory=pin_memory)
    return memory.as_strided(sizes, steps).data.requires_grad_(requires_grad)


@op(at="Tensor")
def new_empty_strided(
    self: Tensor,
    size: Sequence[int],
    stride: Sequence[int],
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """`empty_strided`, with this tensor's dtype and device."""
    dtype, device = self.dtype if dtype is None else dtype, self.device if device is None else device
    return empty_strided(size, stride, dtype=dtype, device=device, requires_grad=requires_grad)


@op(at="dyngraph")
def empty_permuted(
    size: Sequence[int],
    physical_layout: Sequence[int],
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """An uninitialised tensor whose dimensions lie in memory in the given order, the outermost first."""
    order = as_ints(physical_layout)
    if sorted(order) != list(range(len(size))):
        raise RuntimeError(f"empty_permuted: {physical_layout} is no order of the dimensions of {tuple(size)}")
    stride = [math.prod(size[inner] for inner in order[order.index(dim) + 1 :]) for dim in range(len(size))]
    return empty_strided(size, stride, dtype=dtype, device=device, requires_grad=requires_grad, pin_memory=pin_memory)


def _number(op: str, value: Any) -> Any:
    if isinstance(value, Tensor | np.generic):
        return value.item()
    if not isinstance(value, int | float | complex):
        raise TypeError(f"{op}: expected a number, got {'None' if value is None else type(value).__name__}")
    return value


@op(at="dyngraph", out="like")
def full(
    size: Shape, fill_value: complex, *, dtype: DTypeLike = None, device: DeviceLike = None, requires_grad: bool = False
) -> Tensor:
    """A tensor full of one value, whose type gives the default dtype."""
    return make_filled("full", size, _number("full", fill_value), dtype, device, requires_grad)


@op(at="dyngraph")
def full_like(
    input: Tensor,
    fill_value: complex,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """A tensor full of one value, with the input's shape, dtype and device."""
    shape = as_tensor_operand("full_like", input).shape
    return make_like("full_like", input, shape, _number("full_like", fill_value), dtype, device, requires_grad)


@op(at="dyngraph")
def fill(input: Tensor, value: Tensor | float) -> Tensor:
    """A copy in which every element is a number, or the value of a 0-d tensor."""
    return (input.clone() if is_tracked(as_tensor_operand("fill", input)) else empty_like(input)).fill_(value)


@op(at="Tensor")
def new_full(
    self: Tensor,
    size: Shape,
    fill_value: complex,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor full of one value, with this tensor's dtype and device."""
    return make_like("new_full", self, size, _number("new_full", fill_value), dtype, device, requires_grad)


@op(at="Tensor")
def new_tensor(
    self: Tensor, data: Any, *, dtype: DTypeLike = None, device: DeviceLike = None, requires_grad: bool = False
) -> Tensor:
    """A copy of the data, with this tensor's dtype and device."""
    return tensor(
        data, self.dtype if dtype is None else dtype, self.device if device is None else device, requires_grad
    )


@op(at="dyngraph")
def as_tensor(data: Any, dtype: DTypeLike = None, device: DeviceLike = None) -> Tensor:
    """Like `tensor`, but a tensor or an array is shared if it can be, and a tensor keeps its history."""
    if isinstance(data, np.ndarray) and data.dtype.isnative and data.flags.aligned:
        # There are no tensors of the wider unsigned types, so those have to be converted.
        data = data if data.dtype.kind == "u" and data.itemsize > 1 else from_numpy(data)
    elif not isinstance(data, Tensor) and hasattr(data, "__cuda_array_interface__"):
        if not hasattr(data, "__dlpack__"):
            raise TypeError(f"as_tensor: a {type(data).__name__} on a GPU has no __dlpack__; pass cupy.asarray(data)")
        data = from_capsule(data.__dlpack__(stream=1))
    return data.to(device=device, dtype=dtype) if isinstance(data, Tensor) else tensor(data, dtype, device)


def _is_storage(value: object) -> bool:
    """Their classes lie above this layer."""
    return hasattr(type(value), "untyped")


@op(at="dyngraph")
def asarray(
    obj: Any,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """`as_tensor`; with `copy`, always a copy (True) or never one (False). A buffer or a storage is read as `dtype`."""
    if isinstance(obj, bytes | bytearray | memoryview):
        obj = frombuffer(obj, dtype=dtype)
    elif _is_storage(obj):
        obj = obj._elements() if dtype is None else obj.untyped()._elements().view(as_dtype(dtype, "asarray"))
    shareable = isinstance(obj, Tensor | np.ndarray)
    source = as_tensor(obj, device=getattr(obj, "device", "cpu")) if shareable else as_tensor(obj, dtype, device)
    result = source.to(device=device, dtype=dtype, copy=bool(copy))
    address = obj.ctypes.data if isinstance(obj, np.ndarray) else address_of(source)
    if copy is False and not (shareable and result is source and address_of(result) == address):
        raise ValueError(f"asarray: a {result.dtype.name} tensor on {result.device} cannot share this memory")
    if requires_grad is None or requires_grad == result.requires_grad:
        return result
    return result.detach().requires_grad_(requires_grad)


@op(at="dyngraph")
def frombuffer(
    buffer: Any, *, dtype: DTypeLike, count: int = -1, offset: int = 0, requires_grad: bool = False
) -> Tensor:
    """A vector on the memory of a buffer, from `offset` bytes in. It is read-only if the buffer is."""
    layout = empty(0, dtype=dtype, device="cpu").numpy().dtype
    return from_numpy(np.frombuffer(buffer, layout, count, offset)).requires_grad_(requires_grad)


@op(at="dyngraph")
def scalar_tensor(
    s: float, *, dtype: DTypeLike = None, device: DeviceLike = None, requires_grad: bool = False
) -> Tensor:
    """A 0-d tensor, in the default dtype whatever the number's type."""
    return full(
        (), s, dtype=get_default_dtype() if dtype is None else dtype, device=device, requires_grad=requires_grad
    )


@op(at="dyngraph", out="like")
def eye(
    n: int, m: int | None = None, *, dtype: DTypeLike = None, device: DeviceLike = None, requires_grad: bool = False
) -> Tensor:
    """An n by m matrix with ones on the diagonal and zeros elsewhere."""
    result = make_filled("eye", (n, n if m is None else m), 0.0, dtype, device, False)
    columns = result.size(1)
    result.view(-1)[: columns * columns : columns + 1] = 1
    return result.requires_grad_(requires_grad)


def legacy_tensor(op: str, arguments: tuple[Any, ...], dtype: DTypeLike, device: DeviceLike) -> Tensor:
    """Integers or a `Size` are a shape, a storage is shared, and anything else is data."""
    if len(arguments) == 1 and _is_storage(arguments[0]):
        return empty(0, dtype=dtype, device=arguments[0].device).set_(arguments[0])
    if len(arguments) == 1 and not isinstance(arguments[0], Size | int | np.integer):
        if isinstance(arguments[0], float):
            raise TypeError(f"{op}: expected a shape or a sequence, got the number {arguments[0]}; use tensor()")
        return tensor(arguments[0], dtype, device)
    return make_filled(op, arguments or (0,), None, dtype, device, False)


def _initialize(self: Tensor, *arguments: Any, device: DeviceLike = None, **named: Any) -> None:
    # A subclass's handler may read attributes that its constructor has yet to set.
    with AS_PLAIN_TENSORS:
        if not address_of(self):  # or else a subclass's __new__ has given it its content
            if named:
                raise TypeError(f"Tensor: the only keyword is device, got {', '.join(named)}; use tensor() for others")
            if device is None and get_default_device().type == "meta":
                device = "cpu"  # As in PyTorch. Models that are built on the meta device compute constants this way.
            self._share(legacy_tensor("Tensor", arguments, get_default_dtype(), device))


@op(at="Tensor")
def new(self: Tensor, *arguments: Any, device: DeviceLike = None) -> Tensor:
    """An uninitialised tensor of a shape, or a copy of some data, with this tensor's dtype and device."""
    return legacy_tensor("new", arguments, self.dtype, self.device if device is None else device)


def _make_instance(cls: type[Tensor], *arguments: Any, **named: Any) -> Tensor:
    """`__new__` for subclasses. One that overrides it passes the data here, and not to `__init__`."""
    instance = _make_empty(cls)
    if arguments and cls.__new__ is not _make_instance:
        _initialize(instance, *arguments, **named)
    return instance


unwrapped_functions.add(tensor)
_make_empty = Tensor.__new__
install("__init__", _initialize)
install("__new__", staticmethod(_make_instance))
