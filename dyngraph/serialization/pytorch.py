"""Reads the zip files of `torch.save`: a pickle, `data.pkl`, whose tensors are views of the entries in `data/`.

The pickle gets no real class or function, only the makers of plain data that are listed here.
"""

import io
import pickle
import pickletools
import zipfile
from argparse import Namespace
from collections import Counter, OrderedDict
from collections.abc import Callable
from typing import IO, Any, NamedTuple

import numpy as np

from .._core.backend import Device
from .._core.dtypes import DType, as_dtype
from .._core.layout import Size
from .._core.ops.conversions import wrap
from .._core.ops.factories import empty
from .._core.ops.interop import strided_view
from .._core.tensor import Tensor
from .container import BLOCK
from .locations import Mover
from .storages import parse_window
from .streams import Source
from .structure import tensor_classes

STORAGES = {
    "BoolStorage": "bool",
    "ByteStorage": "uint8",
    "CharStorage": "int8",
    "ShortStorage": "int16",
    "IntStorage": "int32",
    "LongStorage": "int64",
    "HalfStorage": "float16",
    "BFloat16Storage": "bfloat16",
    "FloatStorage": "float32",
    "DoubleStorage": "float64",
}
DTYPES = {f"torch.{name}": as_dtype(dtype) for storage, dtype in STORAGES.items() for name in (storage, dtype)}


class _Refusal(pickle.UnpicklingError):
    """The file may be sound, but holds something that is not read."""


class _Storage(NamedTuple):
    memory: Tensor


def _tensor(
    storage: _Storage, offset: int, shape: Any, strides: Any, requires_grad: bool, hooks: object, flags: object = None
) -> Tensor:
    if flags:
        raise ValueError(f"a tensor has the flags {flags}")
    if type(storage) is not _Storage:
        raise TypeError(f"a tensor's storage is a {type(storage).__name__}")
    # An empty view may start beyond the end of its storage.
    window = parse_window(len(storage.memory), 0 if 0 in shape else offset, list(shape), strides)
    return wrap(Tensor, strided_view(storage.memory, *window), requires_grad)


def _with_attributes(tensor: Tensor, attributes: Any) -> Tensor:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"expected a tensor, got {type(tensor).__name__}")
    if attributes:
        vars(tensor).update(attributes)
    return tensor


def _parameter(data: Tensor, requires_grad: bool, hooks: object, attributes: object = None) -> Tensor:
    return _with_attributes(wrap(tensor_classes()["Parameter"], data, requires_grad), attributes)


MAKERS: dict[str, Callable[..., object]] = {
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": _parameter,
    "torch._utils._rebuild_parameter_with_state": _parameter,
    "torch._tensor._rebuild_from_type_v2": lambda make, cls, args, state: _with_attributes(make(*args), state),
    "torch.Tensor": lambda: empty(0),
    "torch.Size": Size,
    "torch.device": Device,
    "argparse.Namespace": Namespace,
    "collections.Counter": Counter,
    "collections.OrderedDict": OrderedDict,
    "builtins.complex": complex,
    "builtins.frozenset": frozenset,
    "builtins.set": set,
    "builtins.bytes": lambda: b"",
    "builtins.bytearray": lambda data=b"": bytearray(memoryview(data)),
    "_codecs.encode": lambda text, encoding: text.encode({"latin1": "latin1"}[encoding]),
}


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, archive: "_Archive", trusted: bool) -> None:
        # The unpickler would set memory aside for any length or memo index that the data declares.
        for opcode, argument, _ in pickletools.genops(data):
            if opcode.name.endswith("PUT") and (argument or 0) > len(data):
                raise ValueError(f"the memo index {argument} is out of range")
        super().__init__(io.BytesIO(data))
        self.archive, self.trusted = archive, trusted

    def find_class(self, module: str, name: str) -> Any:
        path = f"{'builtins' if module == '__builtin__' else module}.{name}"
        if path in DTYPES:
            return DTYPES[path]
        if path in MAKERS:
            # A pickle can set attributes on whatever it is given, so it gets a class that nobody else has.
            return type(name, (), {"__new__": lambda cls, *args: MAKERS[path](*args)})
        holds = f"load: {self.archive.source.name} holds {path}"
        if module.partition(".")[0] == "torch":
            raise _Refusal(f"{holds}, which dyngraph cannot read; save a state_dict of dense tensors of its dtypes")
        if not self.trusted:
            raise _Refusal(f"{holds}, and unpickling can run any code; pass weights_only=False if you trust the file")
        return super().find_class(module, name)

    def persistent_load(self, pid: Any) -> _Storage:
        kind, dtype, key, device, size = pid
        if (kind, *map(type, (dtype, key, device, size))) != ("storage", DType, str, str, int):
            raise ValueError("a persistent id is not that of a storage")
        return _Storage(self.archive.memory(key, dtype, device, size))


class _Archive:
    def __init__(self, source: Source, file: zipfile.ZipFile, start: int, size: int, move: Mover) -> None:
        self.source, self.file, self.move = source, file, move
        self.memories: dict[str, Tensor] = {}
        entries = file.infolist()
        self.entries = {entry.filename.partition("/")[2]: entry for entry in entries}
        if "data.pkl" not in self.entries:
            raise source.error("is a zip archive, but not a PyTorch checkpoint")
        if "constants.pkl" in self.entries:
            raise source.error("is a TorchScript program; save its state_dict instead")
        if any(entry.compress_type != zipfile.ZIP_STORED or entry.flag_bits & 1 for entry in entries):
            raise source.error("has compressed or encrypted entries, which torch.save does not write")
        if sum(max(entry.file_size, entry.compress_size) for entry in entries) > size:
            raise source.error(f"is truncated or damaged: it declares more than its {size:,} bytes")
        # A zip file is read from its end.
        if min(entry.header_offset for entry in entries) != start:
            raise source.error("is damaged, or has another archive after the first")
        if "byteorder" in self.entries and self.read("byteorder") != b"little":
            raise source.error("is not little-endian")

    def read(self, name: str) -> bytes:
        return self.file.read(self.entries[name])

    def memory(self, key: str, dtype: DType, device: str, size: int) -> Tensor:
        """A flat tensor that holds the entry, on its device. Tensors that shared it share it again."""
        entry = self.entries[f"data/{key}"]
        if entry.file_size != size * dtype.itemsize:
            raise ValueError(f"{size:,} elements of {dtype.name} cannot take {entry.file_size:,} bytes")
        if not size:
            return self.move(empty(0, dtype=dtype, device="cpu"), device)
        if key not in self.memories:
            memory = empty(size, dtype=dtype, device="cpu")
            data = memory.numpy().view(np.uint8)
            with self.file.open(entry) as stream:
                for start in range(0, len(data), BLOCK):
                    data.data[start : start + BLOCK] = stream.read(BLOCK)
            if dtype.name == "bool":
                np.minimum(data, 1, out=data)
            self.memories[key] = self.move(memory, device)
        if self.memories[key].dtype is not dtype:
            raise ValueError(f"storage {key} has two dtypes")
        return self.memories[key]


def load_archive(source: Source, opening: bytearray, move: Mover, trusted: bool) -> Any:
    """The object in a file whose first bytes have been read. The archive is all the rest of the stream."""
    stream: IO[bytes] = source.stream
    if source.size is None:
        stream = io.BytesIO()
        stream.write(opening)
        while block := source.stream.read(BLOCK):
            stream.write(block)
    size = source.size or stream.tell()
    end = stream.seek(0, io.SEEK_END)
    try:
        with source.parsing("PyTorch checkpoint"), zipfile.ZipFile(stream) as file:
            archive = _Archive(source, file, end - size, size, move)
            return _Unpickler(archive.read("data.pkl"), archive, trusted).load()
    except _Refusal as error:
        raise pickle.UnpicklingError(*error.args) from None
    except (zipfile.BadZipFile, pickle.UnpicklingError, EOFError, NotImplementedError) as error:
        raise source.error(f"is damaged: its PyTorch checkpoint cannot be read ({error})") from error
    finally:
        stream.seek(end)
