"""Reads the files of `torch.save`: a pickle whose tensors are views of storages, and the bytes of those storages.

Since PyTorch 1.6 they are the entries of a zip archive. Before, they followed one another.
"""

import io
import zipfile
import zlib
from functools import partial
from typing import IO, Any

from .._core import Tensor, empty
from .container import BLOCK, allocating, read_elements
from .elements import WIDTHS, dtype_of
from .formats import is_zip
from .limits import parse_sizes
from .locations import Mover
from .pickling import Unpickling
from .pytorch_pickle import Storage, Unpickler
from .restricted_unpickler import not_damage, unpickling
from .streams import Source

MAGIC, LEGACY_VERSION = 0x1950A86A20F9469CFC6C, 1001
# In the older format, our key beside the facts about the system: the CRC-32 of all that follows them.
CHECKSUM = "dyngraph_crc32"


def load_pytorch(source: Source, opening: bytes, move: Mover, options: Unpickling) -> Any:
    """The object in a file whose first bytes have been read."""
    with unpickling(source, "PyTorch checkpoint", zipfile.BadZipFile, NotImplementedError):
        return (_Archive if is_zip(opening) else _Sequence)(source, move, options).load(opening)


class _File:
    """The storages of a file, each made once, so that tensors that shared one share it again."""

    def __init__(self, source: Source, move: Mover, options: Unpickling) -> None:
        self.source, self.move, self.options = source, move, options
        self.memories: dict[str, tuple[Tensor, str, int]] = {}
        self.resolved: dict[tuple[str, frozenset[str]], Tensor] = {}

    def unpickle(self, stream: object, size: int, is_content: bool = True) -> Any:
        options = self.options if is_content else Unpickling(False, None, {})
        unpickler = Unpickler(stream, size, self.source.name, options, self.storage)
        unpickler.has_values = isinstance(self, _Archive)
        return unpickler.load()

    def storage(self, code: str, key: str, device: str, size: int, part: Any = None) -> Storage:
        """Early files can name a `part` of a storage: its own key, its offset and its size."""
        whole = partial(self.memory, key, device, size * WIDTHS[code])
        start, count = parse_sizes([0, size] if part is None else tuple.__getitem__(part, slice(1, 3)))
        if start + count > size:
            raise ValueError(f"storage {key} has a part outside it")
        return Storage(code, whole if part is None else lambda *how: whole(*how)[start : start + count])

    def memory(self, key: str, device: str, length: int, code: str, pending: frozenset[str] = frozenset()) -> Tensor:
        """A flat tensor for the `length` bytes of a storage, on its device. A conjugate or a negation is a copy."""
        if not length:
            return self.moved(empty(0, dtype=dtype_of(code), device="cpu"), device)
        if length % WIDTHS[code]:
            raise ValueError(f"{length:,} bytes are not a whole number of {code}")
        if key not in self.memories:
            self.memories[key] = self.make(key, device, length, code), code, length
        if self.memories[key][1:] != (code, length):
            raise ValueError(f"storage {key} has two dtypes or two sizes")
        if not pending:
            return self.memories[key][0]
        if (key, pending) not in self.resolved:
            self.resolved[key, pending] = self.resolve(key, pending)
        return self.resolved[key, pending]

    def resolve(self, key: str, pending: frozenset[str]) -> Tensor:
        memory = self.memories[key][0]
        memory = memory.conj() if "conj" in pending else memory
        return -memory if "neg" in pending else memory

    def make(self, key: str, device: str, length: int, code: str) -> Tensor:
        raise NotImplementedError

    def allocate(self, key: str, length: int, code: str) -> Tensor:
        with allocating(self.source, key, length):
            return empty(length // WIDTHS[code], dtype=dtype_of(code), device="cpu")

    def moved(self, memory: Tensor, device: str) -> Tensor:
        with not_damage():
            return self.move(memory, device)


class _Archive(_File):
    """A zip archive with the pickle as `data.pkl` and the storages in `data/`. It is all the rest of its stream."""

    def load(self, opening: bytes) -> Any:
        stream: IO[bytes] = self.source.stream
        if self.source.size is None:
            stream = io.BytesIO()
            stream.write(opening)
            while block := self.source.read_up_to(BLOCK):
                stream.write(block)
        size = self.source.size or stream.tell()
        end = stream.seek(0, io.SEEK_END)
        try:
            if not zipfile.is_zipfile(stream):
                raise self.source.error("is truncated or damaged: it starts as a PyTorch checkpoint but lacks the end")
            with zipfile.ZipFile(stream) as self.file:
                self.entries = {entry.filename.partition("/")[2]: entry for entry in self.file.infolist()}
                self.check(end - size, size)
                data = self.read("data.pkl")
                return self.unpickle(io.BytesIO(data), len(data))
        finally:
            stream.seek(end)

    def check(self, start: int, size: int) -> None:
        source, entries = self.source, self.file.infolist()
        if "data.pkl" not in self.entries:
            raise source.error("is a zip archive, but not a PyTorch checkpoint")
        if "constants.pkl" in self.entries:
            raise source.error("is a TorchScript program; save its state_dict instead")
        if any(entry.compress_type != zipfile.ZIP_STORED or entry.flag_bits & 1 for entry in entries):
            raise source.error("has compressed or encrypted entries, which torch.save does not write")
        if sum(max(entry.file_size, entry.compress_size) for entry in entries) > size:
            raise source.error(f"is truncated or damaged: it declares more than its {size:,} bytes")
        # A zip file is read from its end.
        offsets = [entry.header_offset for entry in entries]
        if min(offsets) != start or max(offsets) > start + size:
            raise source.error("is damaged, or has another archive after the first")
        # torch.save can be told to skip the checksums.
        if not any(entry.CRC for entry in entries):
            for entry in entries:
                del entry.CRC
        if "byteorder" in self.entries and self.read("byteorder") != b"little":
            raise source.error("is not little-endian")

    def read(self, name: str) -> bytes:
        return self.file.read(self.entries[name])

    def make(self, key: str, device: str, length: int, code: str) -> Tensor:
        entry = self.entries[f"data/{key}"]
        if entry.file_size != length:
            raise ValueError(f"{length // WIDTHS[code]:,} elements of {code} cannot take {entry.file_size:,} bytes")
        memory = self.allocate(key, length, code)
        with self.file.open(entry) as stream:

            def read_into(buffer: memoryview) -> None:
                buffer[:] = stream.read(len(buffer))

            read_elements(self.source, read_into, key, code, memory.numpy())
        return self.moved(memory, device)


class _Sequence(_File):
    """Five pickles (a magic number, a version, the system, the object, the storages' keys), and then each storage.

    So tensors are made before their values are known. A storage starts with its number of elements.
    """

    def load(self, opening: bytes) -> Any:
        self.unread, self.declared, self.crc = opening, 0, 0
        self.sizes: dict[str, tuple[int, int]] = {}
        size = self.source.size or 0
        for expected in (MAGIC, LEGACY_VERSION):
            if type(found := self.unpickle(self, size, False)) is not int or found != expected:
                raise self.source.error("is a pickle, but not a PyTorch checkpoint")
        system = self.unpickle(self, size, False)
        if dict.get(system, "little_endian") is not True:
            raise self.source.error("is not little-endian")
        self.crc = 0
        value, keys = self.unpickle(self, size), self.unpickle(self, size, False)
        if type(keys) is not list or any(type(key) is not str for key in keys) or sorted(keys) != sorted(self.sizes):
            raise ValueError("its storages are not those of its tensors")
        for key in keys:
            self.fill(key, *self.sizes[key])
        for (key, pending), memory in self.resolved.items():
            memory.copy_(self.resolve(key, pending))
        if system.get(CHECKSUM, self.crc) != self.crc:
            raise self.source.error("is damaged: it does not match its checksum")
        return value

    def read(self, size: int) -> bytes:
        data, self.unread = self.unread[:size], self.unread[size:]
        data += self.source.read(size - len(data))
        self.crc = zlib.crc32(data, self.crc)
        return data

    def read_into(self, buffer: memoryview) -> None:
        self.source.read_into(buffer)
        self.crc = zlib.crc32(buffer, self.crc)

    def readline(self) -> bytes:
        line = bytearray()
        while not line.endswith(b"\n"):
            line += self.read(1)
        return bytes(line)

    def storage(self, code: str, key: str, device: str, size: int, part: Any = None) -> Storage:
        storage = super().storage(code, key, device, size, part)
        if key not in self.sizes:
            self.declared += size * WIDTHS[code]
            self.source.require(self.source.position + self.declared)
        if self.sizes.setdefault(key, (size, size * WIDTHS[code])) != (size, size * WIDTHS[code]):
            raise ValueError(f"storage {key} has two dtypes or two sizes")
        return storage

    def make(self, key: str, device: str, length: int, code: str) -> Tensor:
        return self.moved(self.allocate(key, length, code), device)

    def fill(self, key: str, size: int, length: int) -> None:
        if (found := int.from_bytes(self.read(8), "little")) != size:
            raise ValueError(f"storage {key} has {found:,} elements, not {size:,}")
        memory, code, _ = self.memories.get(key) or (self.allocate(key, length, "U8"), "U8", length)
        values = self.allocate(key, length, code) if not memory.is_cpu else memory
        read_elements(self.source, self.read_into, key, code, values.numpy())
        if values is not memory:
            memory.copy_(values)
