"""The safetensors container, streamed, with a format version and checksums in its metadata.

The bytes are the header's length, the header in JSON, and the data of each entry without gaps. The format has no
complex128, so such an entry is float64 with a last dimension for the two parts, and the metadata lists its name.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._core import DType, OutOfMemoryError
from .atomic import is_replaceable, replacing
from .elements import CODES, DTYPES, WIDENED, WIDTHS, dtype_of, foreign_dtype
from .formats import declares_header, refusal
from .json_text import from_json, to_json
from .limits import MAX_HEADER, parse_sizes
from .streams import FileLike, Source, blamed_on, name_of, path_of, write_all

VERSION = 1
# A block stays in the cache between being copied and being hashed.
BLOCK = 1 << 19

METADATA = "__metadata__"
# Any one of these marks a file as ours, so damage to another cannot pass it off as a file without checksums.
HEADER_SUM, FORMAT, DATA_SUMS = MARKERS = ("dyngraph.checksum", "dyngraph.version", "dyngraph.data_checksums")
PAIRED = "dyngraph.complex128"
OPENING = f'{{"{METADATA}":{{"{HEADER_SUM}":"'.encode()
NO_SUM = "0" * 16
SUM_START = 8 + len(OPENING)
SUM_END = SUM_START + len(NO_SUM)


class Payload(NamedTuple):
    """An entry to write. `blocks` yields its bytes, each time that it is called."""

    code: str
    shape: tuple[int, ...]
    blocks: Callable[[], Iterable[bytes]]

    @property
    def size(self) -> int:
        return prod(self.shape) * DTYPES[self.code].itemsize


class Entry(NamedTuple):
    """An entry in a file, between two positions."""

    code: str
    shape: tuple[int, ...]
    start: int
    end: int


def new_hash() -> Any:
    import xxhash

    return xxhash.xxh3_64()


def checksum(blocks: Iterable[bytes]) -> str:
    digest = new_hash()
    for block in blocks:
        digest.update(block)
    return str(digest.hexdigest())


def blocks_of(values: Any, itemsize: int) -> Iterator[Any]:
    """Views of an array or a tensor that cover it in row-major order, each of about a block at most."""
    size = prod(values.shape) * itemsize
    if size <= BLOCK or not values.shape:
        if size:
            yield values
    elif rows := BLOCK * len(values) // size:
        for start in range(0, len(values), rows):
            yield values[start : start + rows]
    else:
        for row in range(len(values)):
            yield from blocks_of(values[row, ...], itemsize)


def array_payload(array: np.ndarray) -> Payload:
    """An entry of the array's own dtype and shape if tensors have that dtype, else of its bytes."""
    code = CODES.get(array.dtype.name) if array.dtype.isnative else None
    shape = array.shape if code else (array.nbytes,)
    return Payload(code or "U8", shape, lambda: (block.tobytes() for block in blocks_of(array, array.itemsize)))


def write(op: str, file: FileLike, payloads: Mapping[str, Payload], metadata: Mapping[str, str]) -> None:
    """Write one container: over a path atomically, or into a stream where it stands."""
    # Widest elements first, which aligns every entry for readers that map the file.
    ordered = dict(sorted(payloads.items(), key=lambda item: -DTYPES[item[1].code].itemsize))

    def header(sums: list[str]) -> bytes:
        return _header(op, ordered, metadata, sums)

    with writing(op, file) as (stream, is_new):
        if is_new:
            stream.seek(len(header([NO_SUM] * len(ordered))))
            sums = [checksum(_written(stream, payload)) for payload in ordered.values()]
            stream.seek(0)
            stream.write(header(sums))
        else:
            _write_forward(op, stream, ordered, header)


@contextmanager
def writing(op: str, file: FileLike) -> Iterator[tuple[Any, bool]]:
    """The stream to write to, and whether it is a new file that will take the path's place."""
    path = path_of(op, file, "write")
    if path is None:
        yield file, False
        if hasattr(file, "flush"):
            file.flush()
    else:
        is_new = is_replaceable(path)
        with blamed_on(path), replacing(path) if is_new else open(path, "wb") as stream:
            yield stream, is_new


def _write_forward(op: str, stream: Any, payloads: dict[str, Payload], header: Callable[[list[str]], bytes]) -> None:
    """Pipes, compressors and files in append mode cannot go back to the header, so the data is read twice."""
    sums = [checksum(payload.blocks()) for payload in payloads.values()]
    write_all(stream, header(sums))
    for (name, payload), expected in zip(payloads.items(), sums, strict=True):
        if checksum(_written(stream, payload)) != expected:
            raise RuntimeError(f"{op}: {name!r} was changed while it was being written to {name_of(stream)}")


def _written(stream: Any, payload: Payload) -> Iterator[bytes]:
    for block in payload.blocks():
        write_all(stream, block)
        yield block


def _header(op: str, payloads: dict[str, Payload], metadata: Mapping[str, str], sums: list[str]) -> bytes:
    fields: dict[str, Any] = {METADATA: {HEADER_SUM: NO_SUM, FORMAT: str(VERSION), DATA_SUMS: " ".join(sums)}}
    # Accelerate and transformers take only files that say whose conventions their tensors follow.
    fields[METADATA].update(metadata, format="pt")
    if paired := [name for name, payload in payloads.items() if payload.code == "C128"]:
        fields[METADATA][PAIRED] = to_json(paired)
    end = 0
    for name, payload in payloads.items():
        start, end = end, end + payload.size
        code, shape = ("F64", (*payload.shape, 2)) if payload.code == "C128" else (payload.code, payload.shape)
        fields[name] = {"dtype": code, "shape": shape, "data_offsets": (start, end)}
    text = to_json(fields).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > MAX_HEADER:
        raise ValueError(
            f"{op}: {len(payloads):,} entries need a header of {len(text):,} bytes, and the limit is {MAX_HEADER:,}; "
            "stack small tensors into larger ones"
        )
    header = len(text).to_bytes(8, "little") + text
    return header[:SUM_START] + _header_sum(header) + header[SUM_END:]


def _header_sum(header: bytes) -> bytes:
    return checksum((header[:SUM_START], header[SUM_END:])).encode()


class Reader:
    """A container whose header has been read and checked. `entries` is in the order of the data."""

    def __init__(self, source: Source, opening: bytes) -> None:
        """`opening` is the first 8 bytes, which have been read."""
        self.source = source
        if not declares_header(opening):
            raise refusal(source, opening)
        length = int.from_bytes(opening, "little")
        source.require(8 + length)
        header = opening + source.read(length)
        with source.parsing("header"):
            fields = from_json(header[8:])
            self.metadata: dict[str, str] = dict(fields.pop(METADATA, None) or {})
            self.is_ours = any(marker in self.metadata for marker in MARKERS)
            if self.is_ours:
                self._check_header(header)
            entries = [(name, _parse_entry(name, field, len(header))) for name, field in fields.items()]
            self.entries = dict(sorted(entries, key=lambda item: (item[1].start, item[1].end)))
            for name in from_json(self.metadata[PAIRED]) if self.is_ours and PAIRED in self.metadata else ():
                self.entries[name] = _joined(name, self.entries[name])
            self.sums = dict(zip(fields, self.metadata[DATA_SUMS].split(), strict=True)) if self.is_ours else {}
        self._check_extent(len(header))

    def _check_header(self, header: bytes) -> None:
        intact = header[SUM_START:SUM_END] == _header_sum(header)
        version = self.metadata.get(FORMAT, "")
        if version.isdecimal() and int(version) > VERSION:
            raise self.source.error(
                f"{'' if intact else 'is damaged, or '}has format version {version}, which is newer than this release "
                f"can read (up to {VERSION}); upgrade dyngraph"
            )
        if not intact:
            raise self.source.error("is damaged: its header does not match its checksum")
        if version != str(VERSION):
            raise ValueError(f"{version!r} is not a format version")

    def _check_extent(self, end: int) -> None:
        source = self.source
        for name, entry in self.entries.items():
            if entry.start != end:
                raise source.error(f"is damaged: the data of {name!r} overlaps other data or follows a gap")
            end = entry.end
        source.require(end)
        if source.owned and source.size is not None and source.size > end:
            raise source.error(
                f"is damaged: {source.size - end:,} bytes follow its data "
                "(if it holds several checkpoints, open it and load them in turn)"
            )

    def dtype(self, name: str) -> DType:
        code = self.entries[name].code
        if code not in WIDTHS:
            raise self.source.error(
                f"holds {name!r} as {code}, a dtype that dyngraph lacks; it has {', '.join(DTYPES)}"
            )
        return dtype_of(code)

    def read_into(self, name: str, target: np.ndarray) -> None:
        """Fill an array of the entry's size, whatever its strides, and check the data."""
        entry, digest = self.entries[name], new_hash()

        def read_into(buffer: memoryview) -> None:
            self.source.read_into(buffer)
            if self.sums:
                digest.update(buffer)

        self.source.seek(entry.start)
        read_elements(self.source, read_into, name, entry.code, target)
        if self.sums and digest.hexdigest() != self.sums[name]:
            raise self.source.error(f"is damaged: the data of {name!r} does not match its checksum")

    def read_bytes(self, name: str) -> np.ndarray:
        entry = self.entries[name]
        if entry.code not in DTYPES:
            raise self.source.error(f"is damaged: it holds the bytes of {name!r} as {entry.code}")
        with allocating(self.source, name, entry.end - entry.start):
            data = np.empty(entry.end - entry.start, np.uint8)
        self.read_into(name, data)
        return data


@contextmanager
def allocating(source: Source, name: str, size: int) -> Iterator[None]:
    """The block sets aside memory whose size the file declares."""
    try:
        yield
    except (MemoryError, OverflowError, RuntimeError, ValueError):
        raise OutOfMemoryError(
            f"{source.op}: {source.name} declares {size:,} bytes for {name!r}, too many to allocate"
        ) from None


def read_elements(
    source: Source, read_into: Callable[[memoryview], None], name: str, code: str, target: np.ndarray
) -> None:
    """Fill an array, whatever its strides, with stored elements of the type `code`, a block at a time."""
    stored = foreign_dtype(code) if code in WIDENED else target.dtype
    for block in blocks_of(target, target.itemsize):
        as_stored = block.flags.c_contiguous and block.dtype == stored
        dense = block if as_stored else np.empty(block.shape, stored)
        data = dense.reshape(-1).view(np.uint8)
        read_into(data.data)
        if code == "BOOL":
            np.minimum(data, 1, out=data)  # Kernels count on a true being 1.
        if code == "U64" and dense.max() >= 2**63:
            raise source.error(f"holds {name!r} as U64, with the value {dense.max()}, which overflows int64")
        if dense is not block:
            block[...] = dense


def _joined(name: str, pairs: Entry) -> Entry:
    if pairs.code != "F64" or pairs.shape[-1:] != (2,):
        raise ValueError(f"{name!r}, {pairs.code} of shape {pairs.shape}, is not the parts of complex numbers")
    return pairs._replace(code="C128", shape=pairs.shape[:-1])


def _parse_entry(name: str, field: dict[str, Any], data_start: int) -> Entry:
    code, shape = field["dtype"], parse_sizes(field["shape"])
    start, end = parse_sizes(field["data_offsets"])
    if type(code) is not str or start > end or (code in WIDTHS and end - start != prod(shape) * WIDTHS[code]):
        raise ValueError(f"{name!r}, {code} of shape {shape}, cannot take {end - start:,} bytes")
    return Entry(code, shape, data_start + start, data_start + end)
