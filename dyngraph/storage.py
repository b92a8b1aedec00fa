"""The memory behind tensors as an object, and the operations that put a tensor on other memory."""

import functools
import math
import mmap
import operator
import os
import sys
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, Self

from ._core import (
    ALL_DTYPES,
    Device,
    DeviceLike,
    DType,
    DTypeLike,
    MemoryFormat,
    Shape,
    Tensor,
    adopt_layout,
    as_dtype,
    as_tensor_operand,
    empty,
    from_address,
    frombuffer,
    get_default_dtype,
    is_borrowed,
    is_grad_enabled,
    is_sole_user,
    is_tracked,
    make_tensor,
    memory_id,
    op,
    storage_bytes,
    storage_elements,
    storage_part,
    strided_view,
    zeros,
)

__all__ = ["TypedStorage", "UntypedStorage", "from_file", "is_storage"]

_BYTE = as_dtype("uint8")


class _Storage:
    """What the two kinds share. The memory is a flat tensor of bytes, so a write counts as a change to its tensors."""

    _dtype: DType = _BYTE
    is_sparse = is_sparse_csr = False

    def untyped(self) -> "UntypedStorage":
        """The same memory as bytes."""
        raise NotImplementedError

    def _like(self, untyped: "UntypedStorage") -> Any:
        raise NotImplementedError

    def _elements(self) -> Tensor:
        return storage_elements(type(self).__name__, self.untyped()._bytes, self._dtype)

    def _converted(self, result: Tensor) -> Any:
        return self if memory_id(result) == self._cdata else self._like(UntypedStorage._of(result))

    @property
    def device(self) -> Device:
        """Where the memory is."""
        return self.untyped()._bytes.device

    @property
    def is_cuda(self) -> bool:
        """Whether the memory is on a GPU."""
        return self.untyped()._bytes.is_cuda

    @property
    def filename(self) -> str | None:
        """The file that a change reaches, if there is one."""
        return self.untyped()._filename

    @property
    def _cdata(self) -> int:
        return memory_id(self.untyped()._bytes)

    def data_ptr(self) -> int:
        """The address of the first byte; 0 if there is none, and on the meta device."""
        return self.untyped()._bytes.data_ptr() if self.nbytes() else 0

    def nbytes(self) -> int:
        """The size in bytes."""
        return self.untyped()._bytes.numel()

    def element_size(self) -> int:
        """The size of one element in bytes."""
        return self._dtype.itemsize

    def size(self) -> int:
        """The number of elements."""
        return self.nbytes() // self.element_size()

    def __sizeof__(self) -> int:
        return object.__sizeof__(self) + self.nbytes()

    def __len__(self) -> int:
        return self.size()

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return self._elements()[operator.index(index)].item()
        start, stop, step = index.indices(len(self))
        if step != 1:
            raise RuntimeError(f"storage: a slice must have a step of 1, got {step}")
        width = self.element_size()
        part = storage_part(self.untyped()._bytes, start * width, max(start, stop) * width)
        return self._like(UntypedStorage._of(part))

    def __setitem__(self, index: int | slice, value: complex) -> None:
        self._elements()[index] = value

    def tolist(self) -> list[Any]:
        """The elements as Python numbers."""
        values: list[Any] = self._elements().tolist()
        return values

    def fill_(self, value: complex) -> Self:
        """Set every element."""
        self._elements().fill_(value)
        return self

    def copy_(self, source: "_Storage", non_blocking: bool = False) -> Self:
        """Overwrite the bytes with those of a storage of the same size."""
        if not isinstance(source, _Storage):
            raise TypeError(f"copy_: expected a storage, got {type(source).__name__}")
        if source.nbytes() != self.nbytes():
            raise RuntimeError(f"copy_: a storage of {source.nbytes()} bytes does not fit one of {self.nbytes()}")
        self.untyped()._bytes.copy_(source.untyped()._bytes, non_blocking)
        return self

    def clone(self) -> Any:
        """A copy."""
        return self._converted(self.untyped()._bytes.clone())

    __copy__ = clone

    def to(self, *, device: DeviceLike, non_blocking: bool = False) -> Any:
        """The storage on a device; itself if it is there already."""
        return self._converted(self.untyped()._bytes.to(device=device, non_blocking=non_blocking))

    def cpu(self) -> Any:
        """The storage on the CPU."""
        return self.to(device="cpu")

    def cuda(self, device: DeviceLike = None, non_blocking: bool = False) -> Any:
        """The storage on a CUDA device."""
        return self.to(device="cuda" if device is None else device, non_blocking=non_blocking)

    def get_device(self) -> int:
        """The index of the CUDA device, or -1."""
        return self.untyped()._bytes.get_device()

    def pin_memory(self) -> Any:
        """The storage in page-locked memory."""
        return self._converted(self.untyped()._bytes.pin_memory())

    def is_pinned(self) -> bool:
        """Whether the memory is page-locked."""
        return self.untyped()._bytes.is_pinned()

    def share_memory_(self) -> Self:
        """Move the memory, with its tensors, to where the children of `multiprocessing` share it."""
        self.untyped()._bytes.share_memory_()
        return self

    def _new_shared(self, size: int, *, device: DeviceLike = None) -> Any:
        """Another storage of this kind, which a loader's worker can fill and send without a copy."""
        made = UntypedStorage(size * self.element_size(), device=self.device if device is None else device)
        return self._like(made.share_memory_() if made.device.type == "cpu" else made)

    def is_shared(self) -> bool:
        """Whether other processes can map the memory."""
        return self.filename is not None or self.untyped()._bytes.is_shared()

    def resizable(self) -> bool:
        """Whether the memory is the storage's own, and not that of an array or a file."""
        return not is_borrowed(self.untyped()._bytes)

    def resize_(self, size: int) -> Self:
        """Change the number of elements. New ones are zero. It is refused while a tensor lies on the memory."""
        if (nbytes := operator.index(size) * self.element_size()) != self.nbytes():
            own = self.untyped()
            own._bytes = _reallocated("resize_", own._bytes, nbytes)
            _OBJECTS[own._cdata] = own
        return self

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self)} {self._dtype.name} on {self.device}>"


def _reallocated(name: str, holder: Tensor, nbytes: int) -> Tensor:
    """Other memory that starts with the bytes of the holder's. Nothing else may need to follow it there."""
    alone, old = is_sole_user(holder), storage_bytes(holder)[0]
    if len(old) and (is_borrowed(old) or not alone):
        reason = (
            "it belongs to an array or a file" if is_borrowed(old) else "another tensor, an array or a graph uses it"
        )
        raise RuntimeError(
            f"{name}: the storage is not resizable from {len(old)} bytes to {nbytes}, since {reason}; "
            "clone the tensor first, or make a new one"
        )
    new = zeros(nbytes, dtype=_BYTE, device=old.device)
    new[: len(old)] = old[:nbytes]
    return new


class _PrivateMapping(mmap.mmap):
    """No write to it reaches the file, so `view` may copy elements that the file has at unaligned places."""

    may_be_copied = True


def _mapped(filename: str | os.PathLike[str], shared: bool, nbytes: int) -> "UntypedStorage":
    if operator.index(nbytes) < 0:
        raise RuntimeError(f"from_file: the size must not be negative, got {nbytes} bytes")
    try:
        descriptor = os.open(filename, os.O_RDWR | os.O_CREAT if shared else os.O_RDONLY, 0o600)
    except OSError as error:
        raise RuntimeError(f"from_file: cannot open {os.fspath(filename)!r}: {error.strerror}") from error
    try:
        if (size := os.fstat(descriptor).st_size) < nbytes:
            if not shared:
                raise RuntimeError(f"from_file: {os.fspath(filename)!r} has {size} bytes, not the {nbytes} asked for")
            os.ftruncate(descriptor, nbytes)
        if not nbytes:
            return UntypedStorage(device="cpu")
        mapping = mmap.mmap(descriptor, nbytes) if shared else _PrivateMapping(descriptor, nbytes, mmap.MAP_PRIVATE)
    finally:
        os.close(descriptor)
    address = frombuffer(mapping, dtype=_BYTE).data_ptr()
    storage = UntypedStorage._of(from_address("from_file", address, (nbytes,), None, _BYTE, "cpu", mapping))
    storage._filename = os.fspath(filename) if shared else None
    return storage


class UntypedStorage(_Storage):
    """The bytes that one or more tensors lie on. It is made of a size, or of a sequence of bytes."""

    _bytes: Tensor
    _filename: str | None = None

    def __init__(self, source: int | Sequence[int] = 0, *, device: DeviceLike = None) -> None:
        self._bytes = _new_bytes(source, _BYTE, device)
        _OBJECTS[self._cdata] = self

    @staticmethod
    def _of(tensor: Tensor) -> "UntypedStorage":
        known = _OBJECTS.get(key := memory_id(tensor))
        if known is None or known._cdata != key:
            known = _OBJECTS[key] = UntypedStorage.__new__(UntypedStorage)
            known._bytes = storage_bytes(tensor)[0]
        return known

    @classmethod
    def from_file(cls, filename: str | os.PathLike[str], shared: bool = False, nbytes: int = 0) -> "UntypedStorage":
        """Map the start of a file. If `shared`, changes reach the file, which is made or extended as needed."""
        return _mapped(filename, shared, nbytes)

    @classmethod
    def from_buffer(
        cls, buffer: Any, byte_order: str = "native", count: int = -1, offset: int = 0, dtype: DTypeLike = _BYTE
    ) -> "UntypedStorage":
        """A copy of `count` elements of a buffer, from `offset` bytes in."""
        if byte_order not in ("native", "little", "big"):
            raise RuntimeError(f"from_buffer: byte_order must be 'native', 'little' or 'big', got {byte_order!r}")
        data, width = memoryview(buffer).cast("B"), as_dtype(dtype, "from_buffer").itemsize
        stop = len(data) if count < 0 else offset + count * width
        if not 0 <= offset <= stop <= len(data) or (stop - offset) % width:
            raise ValueError(f"from_buffer: bytes {offset} to {stop} of {len(data)} are no elements of {width} bytes")
        storage = cls._of(frombuffer(data[offset:stop], dtype=_BYTE).clone())
        if byte_order not in ("native", sys.byteorder):
            storage.byteswap(dtype)
        return storage

    def byteswap(self, dtype: DTypeLike) -> None:
        """Reverse the bytes of each number, read as that dtype."""
        numbers = self._bytes.view(-1, as_dtype(dtype, "byteswap").to_real().itemsize)
        numbers.copy_(numbers.flip(1))

    def untyped(self) -> "UntypedStorage":
        return self

    def _like(self, untyped: "UntypedStorage") -> "UntypedStorage":
        return untyped

    def __reduce__(self) -> tuple[Any, ...]:
        return UntypedStorage._of, (self._bytes,)


# So that tensors on one memory give one object, for as long as the program keeps it.
_OBJECTS: "weakref.WeakValueDictionary[int, UntypedStorage]" = weakref.WeakValueDictionary()


def _new_bytes(source: Any, dtype: DType, device: DeviceLike) -> Tensor:
    device = "cpu" if device is None else device
    if isinstance(source, Sequence):
        return storage_bytes(make_tensor(list(source), dtype, device))[0]
    return empty(operator.index(source) * dtype.itemsize, dtype=_BYTE, device=device)


class _Typed(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        """A class such as `FloatStorage` stands for a dtype."""
        is_typed = issubclass(type(instance), TypedStorage)
        return is_typed and (issubclass(type(instance), cls) or vars(cls).get("dtype") is instance.dtype)


class TypedStorage(_Storage, metaclass=_Typed):
    """A storage read as one dtype. It is made of a size, of a sequence of numbers, or around an untyped one."""

    dtype: DType

    def __init__(
        self,
        source: int | Sequence[complex] = 0,
        *,
        wrap_storage: UntypedStorage | None = None,
        dtype: DTypeLike = None,
        device: DeviceLike = None,
        _internal: bool = False,
    ) -> None:
        self.dtype = self._dtype = self._chosen(dtype)
        if wrap_storage is None:
            wrap_storage = UntypedStorage._of(_new_bytes(source, self.dtype, device))
        elif not isinstance(wrap_storage, UntypedStorage):
            raise TypeError(f"TypedStorage: wrap_storage must be an UntypedStorage, got {type(wrap_storage).__name__}")
        self._untyped_storage = wrap_storage

    @classmethod
    def _chosen(cls, dtype: DTypeLike) -> DType:
        return getattr(cls, "dtype", get_default_dtype()) if dtype is None else as_dtype(dtype, cls.__name__)

    @classmethod
    def from_file(cls, filename: str | os.PathLike[str], shared: bool = False, size: int = 0) -> Self:
        """`UntypedStorage.from_file`, of `size` elements."""
        return cls(wrap_storage=_mapped(filename, shared, size * cls._chosen(None).itemsize))

    @classmethod
    def from_buffer(
        cls, buffer: Any, byte_order: str = "native", count: int = -1, offset: int = 0, dtype: DTypeLike = None
    ) -> Self:
        """A copy of `count` elements of a buffer, from `offset` bytes in."""
        dtype = cls._chosen(dtype)
        return cls(wrap_storage=UntypedStorage.from_buffer(buffer, byte_order, count, offset, dtype), dtype=dtype)

    _from_buffer = from_buffer

    def untyped(self) -> UntypedStorage:
        return self._untyped_storage

    def type(self, dtype: Any = None) -> Any:
        """The elements as a dtype or as a class such as `FloatStorage`. With no argument, the name of that class."""
        if dtype is None:
            return self._elements().type().removesuffix("Tensor") + "Storage"
        return storage(self._elements().to(dtype=getattr(dtype, "dtype", dtype)))

    def _like(self, untyped: UntypedStorage) -> "TypedStorage":
        return TypedStorage(wrap_storage=untyped, dtype=self.dtype)


_BY_DTYPE: dict[DType, Any] = {
    dtype: _Typed(
        f"{dtype.element.title}Storage",
        (TypedStorage,),
        {"dtype": dtype, "__module__": __name__, "__doc__": f"A `TypedStorage` of {dtype.name}."},
    )
    for dtype in ALL_DTYPES
}
globals().update({kind.__name__: kind for kind in _BY_DTYPE.values()})
for _each in ALL_DTYPES:  # `double()` and its kin
    setattr(TypedStorage, _each.element.title.lower(), functools.partialmethod(TypedStorage.type, _each))
Storage = _BY_DTYPE[as_dtype("float32")]


def is_storage(obj: object) -> bool:
    """Whether this is a storage of either kind."""
    return isinstance(obj, _Storage)


def from_file(
    filename: str | os.PathLike[str], shared: bool | None = None, size: int | None = 0, *, dtype: DTypeLike = None
) -> Tensor:
    """A vector of `size` elements on a mapped file. If `shared`, changes reach the file."""
    chosen = TypedStorage._chosen(dtype)
    return storage_elements("from_file", _mapped(filename, bool(shared), (size or 0) * chosen.itemsize)._bytes, chosen)


# The methods of tensors


@op(at="Tensor", complex=True)
def untyped_storage(self: Tensor) -> Any:
    """The `UntypedStorage` that the tensor lies on, with all its views."""
    return UntypedStorage._of(self)


@op(at="Tensor", aliases="_typed_storage", complex=True)
def storage(self: Tensor) -> Any:
    """The tensor's storage as a `TypedStorage` of its dtype."""
    return TypedStorage(wrap_storage=UntypedStorage._of(self), dtype=self.dtype)


@op(at="Tensor", complex=True)
def storage_type(self: Tensor) -> Any:
    """The class of storages of the tensor's dtype, such as `FloatStorage`."""
    return _BY_DTYPE[self.dtype]


@op(at="Tensor", complex=True)
def is_set_to(self: Tensor, tensor: Tensor) -> bool:
    """Whether the two have the same storage, offset, shape and strides."""
    first, second = (
        (memory_id(each), each.storage_offset(), each.shape, each.stride())
        for each in (self, as_tensor_operand("is_set_to", tensor))
    )
    return first == second


def _window(name: str, elements: Tensor, offset: int, size: Any, stride: Any) -> Tensor:
    return strided_view(elements, operator.index(offset), tuple(size), tuple(stride or _dense_strides(size)), name)


def _dense_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(max(size, 1) for size in shape[dim + 1 :]) for dim in range(len(shape))]


@op(at="Tensor", complex=True)
def resize_(
    self: Tensor, *sizes: Shape, size: Shape | None = None, memory_format: MemoryFormat | None = None
) -> Tensor:
    """Take another shape, on the elements that follow in the storage. `memory_format` is a hint without effect.

    To outgrow its storage, the tensor must be the only one on it. The new elements are then zero.
    """
    if is_tracked(self):
        raise RuntimeError("resize_: cannot resize variables that require grad; use reshape, or detach() first")
    wanted = empty(*sizes, size=size, dtype=self.dtype, device="meta")
    if wanted.shape != self.shape:
        offset = self.storage_offset()
        needed = (offset + wanted.numel()) * self.element_size()
        if wanted.numel() and needed > len(storage_bytes(self)[0]):
            elements = storage_elements("resize_", _reallocated("resize_", self, needed), self.dtype)
            self._share(_window("resize_", elements, offset, wanted.shape, None))
        else:
            adopt_layout("resize_", self, _window("resize_", self, 0, wanted.shape, None))
    return self


@op(complex=True)
def resize_as_(input: Tensor, the_template: Tensor, *, memory_format: MemoryFormat | None = None) -> Tensor:
    """`resize_` to another tensor's shape."""
    return resize_(input, as_tensor_operand("resize_as_", the_template).shape)


@op(at="Tensor", complex=True)
def set_(
    self: Tensor,
    source: Any = None,
    storage_offset: int = 0,
    size: Sequence[int] | None = None,
    stride: Sequence[int] | None = None,
) -> Tensor:
    """Lie on the memory of a tensor or a storage, or on none. Views and graphs keep the memory that they have."""
    if is_tracked(self) and (is_grad_enabled() or not self.is_leaf or not self.requires_grad):
        raise RuntimeError("set_: of tensors that are differentiated, only a leaf can be set, and under no_grad()")
    if is_tracked(source) and is_grad_enabled():
        raise RuntimeError("set_: no gradient can reach the source; give source.detach()")
    if source is None:
        source = self.new_empty(0)
    elif not isinstance(source, Tensor | _Storage):
        raise TypeError(f"set_: expected a tensor or a storage, got {type(source).__name__}")
    if source.device != self.device or getattr(source, "dtype", self.dtype) is not self.dtype:
        found = f"{getattr(source, 'dtype', self.dtype).name} on {source.device}"
        raise RuntimeError(f"set_: a tensor of {self.dtype.name} on {self.device} cannot be set to {found}")
    if size is None and (storage_offset or stride is not None):
        raise TypeError("set_: storage_offset and stride need a size")
    if size is not None and stride and len(stride) != len(size):
        raise RuntimeError(f"set_: sizes {tuple(size)} and strides {tuple(stride)} differ in length")
    if isinstance(source, _Storage):
        source = storage_elements("set_", source.untyped()._bytes, self.dtype)
    self._share(source if size is None else _window("set_", source, storage_offset, size, stride))
    return self
