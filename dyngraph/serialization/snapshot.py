"""Files of named tensors, written and read one tensor at a time."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, nullcontext
from functools import partial
from types import TracebackType
from typing import Self, overload

from .._core import Tensor, as_tensor_operand
from .atomic import is_replaceable, writable_status
from .container import BLOCK, METADATA, Payload, Reader, write
from .formats import is_json
from .shards import Index
from .storages import Storage, check_rank, read_layout, tensor_payload, view
from .streams import FileLike, Source, blamed_on, name_of, path_of, write_all


class Snapshot:
    """A safetensors file of named tensors, opened with mode "r" or "w".

    Reading takes only the bytes that are asked for, gives tensors on the CPU, and works on checkpoints, on any other
    safetensors file, and on the index of a sharded model. A written file appears, atomically, on `close` or when the
    `with` block ends without an error.
    """

    def __init__(self, f: FileLike, mode: str = "r") -> None:
        if mode not in ("r", "w"):
            raise ValueError(f"Snapshot: mode must be 'r' or 'w', got {mode!r}")
        self.mode = mode
        self._lock = threading.Lock()
        self._file: _Reading | _Writing | None = _Reading(f) if mode == "r" else _Writing(f)

    def write(self, name: str, tensor: Tensor) -> None:
        """Add the tensor's values as they are now."""
        with self._lock:
            if not isinstance(self._file, _Writing):
                raise self._misuse("write")
            self._file.add(name, tensor)

    @overload
    def read(self, name: str) -> Tensor: ...
    @overload
    def read(self, name: None = None) -> dict[str, Tensor]: ...
    def read(self, name: str | None = None) -> Tensor | dict[str, Tensor]:
        """One tensor, or all of them by name."""
        with self._lock:
            file = self._reading("read", name)
            return file.read(list(file.shapes)) if name is None else file.read([name])[name]

    @overload
    def read_shape(self, name: str) -> tuple[int, ...]: ...
    @overload
    def read_shape(self, name: None = None) -> dict[str, tuple[int, ...]]: ...
    def read_shape(self, name: str | None = None) -> tuple[int, ...] | dict[str, tuple[int, ...]]:
        """One tensor's shape, or all shapes by name, from the header alone."""
        shapes = self._reading("read_shape", name).shapes
        return dict(shapes) if name is None else shapes[name]

    def close(self) -> None:
        """Finish the file. Closing again does nothing."""
        self._finish(keep=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._finish(keep=kind is None)

    def __del__(self) -> None:
        # Finishing here could put half of a snapshot in the place of a whole one.
        file = getattr(self, "_file", None)
        if file is not None:
            file.close(keep=False)
        if isinstance(file, _Writing):
            warnings.warn(f"Snapshot: {file.name} was not written, as close() was never called", stacklevel=2)

    def _finish(self, keep: bool) -> None:
        with self._lock:
            file, self._file = self._file, None
            if file is not None:
                file.close(keep)

    def _reading(self, op: str, name: str | None) -> "_Reading":
        file = self._file
        if not isinstance(file, _Reading):
            raise self._misuse(op)
        if name is not None and name not in file.shapes:
            raise KeyError(f"Snapshot.{op}: {file.name} has no tensor named {name!r}")
        return file

    def _misuse(self, op: str) -> ValueError:
        state = "closed" if self._file is None else f"open with mode {self.mode!r}"
        return ValueError(f"Snapshot.{op}: the snapshot is {state}")


class _Reading:
    """One file, or the shards that an index names."""

    def __init__(self, file: FileLike) -> None:
        with ExitStack() as stack:

            def opened(file: FileLike) -> tuple[Source, bytes]:
                source = stack.enter_context(closing(Source("Snapshot", file)))
                source.allow_seeking()
                return source, source.read(8)

            source, opening = opened(file)
            if is_json(opening):
                index = Index(source, opening)
                shards = {path: _Shard(*opened(path)) for path in index.by_shard()}
                self.shards = {name: shards[path] for name, path in index.paths.items()}
                for name, shard in self.shards.items():
                    if name not in shard.windows:
                        raise index.lacking(name)
            else:
                shard = _Shard(source, opening)
                self.shards = dict.fromkeys(shard.windows, shard)
            self.name = source.name
            self.shapes = {name: shard.windows[name][1].shape for name, shard in self.shards.items()}
            self.sources = stack.pop_all()

    def read(self, names: list[str]) -> dict[str, Tensor]:
        groups: dict[_Shard, list[str]] = {}
        for name in names:
            groups.setdefault(self.shards[name], []).append(name)
        tensors = {name: tensor for shard, group in groups.items() for name, tensor in shard.read(group).items()}
        return {name: tensors[name] for name in names}

    def close(self, keep: bool) -> None:
        self.sources.close()


class _Shard:
    def __init__(self, source: Source, opening: bytes) -> None:
        self.reader = Reader(source, opening)
        self.storages, self.windows = read_layout(self.reader)

    def read(self, names: list[str]) -> dict[str, Tensor]:
        """Tensors that are read together stay tied."""
        memories: dict[int, Tensor] = {}
        tensors = {}
        for name in names:
            index, window = self.windows[name]
            check_rank(self.reader, name, window)
            storage = self.storages[index]
            if len(names) == 1 and name in storage.pieces:
                storage = Storage.of_entry(name, storage.pieces[name].shape)
                window = storage.pieces[name]
            if index not in memories:
                memories[index] = storage.allocate(self.reader)
                for piece in storage.pieces:
                    storage.fill(self.reader, memories[index], piece)
            tensors[name] = view(self.reader, memories[index], window)
        return tensors


class _Writing:
    """The header comes first and is known last, so until then the data waits in a nameless file, not in memory."""

    def __init__(self, file: FileLike) -> None:
        import tempfile

        path = path_of("Snapshot", file, "write")
        # The working directory may change before the file is finished.
        self.target = file if path is None else os.path.join(os.getcwd(), path)
        self.name = name_of(file) if path is None else f"'{path}'"
        self.blame = nullcontext if path is None else partial(blamed_on, path)
        self.payloads: dict[str, Payload] = {}
        folder = os.path.dirname(os.path.realpath(path)) if path is not None and is_replaceable(path) else None
        with self.blame():
            if path is not None:
                writable_status(path)  # Refuse now, rather than after all the data.
            self.spool = tempfile.TemporaryFile(buffering=0, dir=folder)  # noqa: SIM115

    def add(self, name: str, tensor: Tensor) -> None:
        if not isinstance(name, str):
            raise TypeError(f"Snapshot.write: the name must be a string, got {type(name).__name__}")
        if name in self.payloads:
            raise ValueError(f"Snapshot.write: {name!r} has been written already")
        if name == METADATA or name.encode(errors="replace").decode() != name:
            raise ValueError(f"Snapshot.write: the safetensors format does not allow the name {name!r}")
        payload = tensor_payload(tuple(as_tensor_operand("Snapshot.write", tensor).shape), tensor)
        start = self.spool.tell()
        with self.blame():
            for block in payload.blocks():
                write_all(self.spool, block)
        self.payloads[name] = payload._replace(blocks=partial(self._spooled, start, self.spool.tell()))

    def _spooled(self, start: int, end: int) -> Iterator[bytes]:
        while start < end:
            block = os.pread(self.spool.fileno(), min(BLOCK, end - start), start)
            if not block:
                raise OSError("Snapshot: the temporary file has lost data")
            start += len(block)
            yield block

    def close(self, keep: bool) -> None:
        with self.spool:
            if keep:
                write("Snapshot", self.target, self.payloads, {})
