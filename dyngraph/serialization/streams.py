"""Exact reads and writes on whatever the caller gave as a file, with errors that name it."""

import errno
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, TypeAlias

FileLike: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes] | IO[bytes] | io.IOBase

# Other streams may claim to seek, and then decompress or download everything to find their end.
MEASURABLE = (io.BytesIO, io.FileIO, io.BufferedReader, io.BufferedRandom)
# NumPy parses some descriptions of dtypes as Python.
MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, SyntaxError, TypeError, ValueError)
CHUNK = 1 << 20


class FileError(RuntimeError):
    """The file cannot be read, for a reason that the message gives with its name."""


class EmptyFileError(FileError, EOFError):
    """There is nothing to read: the file was cut to nothing, or a stream has given its last checkpoint."""


def path_of(op: str, file: FileLike, method: str) -> str | None:
    """The path, or None for a binary file object that has the method."""
    if isinstance(file, str | bytes | os.PathLike):
        return os.fsdecode(file)
    if isinstance(file, io.TextIOBase):
        raise TypeError(f"{op}: {name_of(file)} is open in text mode; open it in binary mode")
    if not hasattr(file, method):
        raise TypeError(f"{op}: expected a path or a file object with {method}(), got {type(file).__name__}")
    return None


def name_of(stream: object) -> str:
    path = _path_behind(stream)
    return f"the {type(stream).__name__} stream" if path is None else f"'{path}'"


def _path_behind(stream: object) -> str | None:
    name = getattr(stream, "name", None)
    return os.fsdecode(name) if isinstance(name, str | bytes | os.PathLike) and name else None


@contextmanager
def blamed_on(path: str) -> Iterator[None]:
    """Have system errors name the caller's path, rather than a temporary file or nothing."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, path).with_traceback(error.__traceback__) from None


def write_all(stream: Any, data: bytes) -> None:
    while data:
        count = stream.write(data)
        if count is None and not isinstance(stream, io.RawIOBase):
            return  # A hand-written `write` often returns nothing.
        if not count:
            raise BlockingIOError(errno.EAGAIN, f"{name_of(stream)} takes no more data")
        data = data[count:]


class Source:
    """A file being read. Positions count from where it stood at first, and nothing is read ahead."""

    def __init__(self, op: str, file: FileLike) -> None:
        path = path_of(op, file, "read")
        self.op = op
        self.owned = path is not None
        self.stream: Any = file
        if path is not None:
            self.stream = open(path, "rb", buffering=0)  # noqa: SIM115
        self.name = name_of(self.stream)
        self.path = _path_behind(self.stream)
        self.position = 0
        self.origin: int | None = None
        self.size: int | None = None
        if type(self.stream) in MEASURABLE and self.stream.seekable():
            start = self.stream.tell()
            self.size = self.stream.seek(0, os.SEEK_END) - start
            self.stream.seek(start)

    def close(self) -> None:
        if self.owned:
            self.stream.close()

    def error(self, problem: str) -> RuntimeError:
        return FileError(f"{self.op}: {self.name} {problem}")

    @contextmanager
    def parsing(self, part: str, *others: type[Exception]) -> Iterator[None]:
        """Whatever goes wrong in the block is the fault of that part of the file."""
        malformed: tuple[type[Exception], ...] = (*MALFORMED, *others)
        try:
            yield
        except malformed as error:
            reason = f"{type(error).__name__}: {error}"[:300]
            raise self.error(f"is damaged: its {part} cannot be read ({reason})") from error

    def require(self, end: int) -> None:
        """Refuse a declared size before any memory is set aside for it."""
        if self.size is not None and end > self.size:
            raise self.error(f"is truncated or damaged: it declares {end:,} bytes and has {self.size:,}")

    def allow_seeking(self) -> None:
        """Call before reading. Without it, reads must come in order."""
        if not (hasattr(self.stream, "seekable") and self.stream.seekable()):
            raise io.UnsupportedOperation(f"{self.op}: {self.name} cannot seek; use load() to read it in one pass")
        self.origin = self.stream.tell()

    def seek(self, position: int) -> None:
        if self.origin is not None:
            self.stream.seek(self.origin + position)
            self.position = position

    def read(self, size: int) -> bytes:
        data = self.read_up_to(size)
        if len(data) < size:
            raise self._ended()
        return data

    def read_up_to(self, size: int) -> bytes:
        """Less only at the end. Memory grows with what arrives, not with what was declared."""
        chunks = []
        while size:
            chunk = memoryview(bytearray(min(size, CHUNK)))
            count = self._fill(chunk)
            chunks.append(chunk[:count])
            size = size - count if count == len(chunk) else 0
        return b"".join(chunks)

    def read_into(self, buffer: memoryview) -> None:
        if self._fill(buffer) < len(buffer):
            raise self._ended()

    def _ended(self) -> RuntimeError:
        if self.position == 0:
            return EmptyFileError(f"{self.op}: {self.name} is empty, or is at its end")
        return self.error(f"is truncated or damaged: it ends after {self.position:,} bytes")

    def _fill(self, buffer: memoryview) -> int:
        """The number of bytes read, which is less than the buffer holds only at the end."""
        filled = 0
        while filled < len(buffer):
            try:
                count = self._read_some(buffer[filled:])
            except EOFError as error:
                # A decompressor's. To our callers, an EOFError means that the stream had no further checkpoint.
                raise self.error(f"is truncated or damaged: {error}") from None
            if count is None:
                raise BlockingIOError(errno.EAGAIN, f"{self.op}: {self.name} has no data ready; it must block")
            if count == 0:
                break
            self.position += count
            filled += count
        return filled

    def _read_some(self, buffer: memoryview) -> int | None:
        try:
            count: int | None = self.stream.readinto(buffer)
        except (AttributeError, NotImplementedError, io.UnsupportedOperation):
            data = self.stream.read(len(buffer))
            if data is None:
                return None
            count = len(data)
            buffer[:count] = data
        return count
