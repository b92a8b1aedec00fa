"""Writes the files of `torch.save`, in one pass forward, so that any stream will do."""

import pickle
import struct
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from math import prod
from typing import Any

from .container import writing
from .pytorch import CHECKSUM, LEGACY_VERSION, MAGIC
from .pytorch_pickler import Pickled
from .streams import FileLike, name_of, write_all

ALIGNMENT = 64  # of each entry's data, for readers that map the file
# The bytes of a local header: its fixed part, the start of an extra field, and the field for 64-bit sizes.
HEADER, FIELD, WIDE_SIZES = 30, 4, 20
WIDE_FROM = 1 << 30  # well below where `zipfile` would add that field unasked


def save_pytorch(
    value: object, file: FileLike, pickle_module: Any, protocol: int, zipped: bool, byte_order: bool
) -> None:
    """Over a path atomically, or into a stream where it stands."""
    pickled = Pickled(value, pickle_module, protocol, zipped)
    with writing("save", file) as (stream, _):
        if zipped:
            _write_archive(stream, pickled, byte_order)
        else:
            _write_sequence(stream, pickled, protocol)
    if pickled.foreign:
        warnings.warn(
            f"save: only dyngraph can open this file, since PyTorch has nothing like its {', '.join(pickled.foreign)}; "
            "a state_dict opens in both",
            stacklevel=3,
        )


class _Forward:
    """A stream that starts at 0 and cannot seek, so `zipfile` puts each checksum after its data, as PyTorch does."""

    def __init__(self, stream: Any) -> None:
        self.stream, self.position = stream, 0

    def write(self, data: bytes) -> int:
        write_all(self.stream, data)
        self.position += len(data)
        return len(data)

    def tell(self) -> int:
        return self.position

    def flush(self) -> None:
        pass


def _write_archive(stream: Any, pickled: Pickled, byte_order: bool) -> None:
    forward: Any = _Forward(stream)

    def add(name: str, size: int, blocks: Iterable[bytes]) -> None:
        entry, wide = zipfile.ZipInfo(f"archive/{name}"), size >= WIDE_FROM
        padding = -(forward.tell() + HEADER + len(entry.filename) + FIELD + WIDE_SIZES * wide) % ALIGNMENT
        entry.extra = struct.pack("<2sH", b"FB", padding) + bytes(padding)
        with archive.open(entry, "w", force_zip64=wide) as data:
            for block in blocks:
                data.write(block)

    with zipfile.ZipFile(forward, "w") as archive:
        records = {"data.pkl": pickled.data, "version": b"3\n"} | ({"byteorder": b"little"} if byte_order else {})
        for name, record in records.items():
            add(name, len(record), [record])
        for key, payload in pickled.storages.items():
            add(f"data/{key}", payload.size, payload.blocks())


def _write_sequence(stream: Any, pickled: Pickled, protocol: int) -> None:
    """The checksum comes first, so the tensors are read twice."""

    def blocks() -> Iterator[bytes]:
        yield pickled.data
        yield pickle.dumps(list(pickled.storages), protocol)
        for payload in pickled.storages.values():
            yield prod(payload.shape).to_bytes(8, "little")
            yield from payload.blocks()

    expected = written = 0
    for block in blocks():
        expected = zlib.crc32(block, expected)
    sizes = {"short": 2, "int": 4, "long": 4}
    system = {"protocol_version": LEGACY_VERSION, "little_endian": True, "type_sizes": sizes, CHECKSUM: expected}
    for value in (MAGIC, LEGACY_VERSION, system):
        write_all(stream, pickle.dumps(value, protocol))
    for block in blocks():
        write_all(stream, block)
        written = zlib.crc32(block, written)
    if written != expected:
        raise RuntimeError(f"save: a tensor was changed while it was being written to {name_of(stream)}")
