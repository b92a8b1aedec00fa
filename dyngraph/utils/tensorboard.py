"""Numbers and text for TensorBoard, written without it.

An event file is a row of checksummed records, each an `Event` protocol buffer.
"""

import itertools
import os
import struct
import time
from functools import reduce
from typing import Self, SupportsFloat, SupportsIndex

_CRC_TABLE = [reduce(lambda crc, _: crc >> 1 ^ (crc & 1) * 0x82F63B78, range(8), byte) for byte in range(256)]
_STRING_DTYPE = 7
_serials = itertools.count()


def _checked(data: bytes) -> bytes:
    """The data and its CRC-32C, which the format rotates and offsets."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc = _CRC_TABLE[(crc ^ byte) & 255] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value % 2**64)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


class SummaryWriter:
    """Logs to a new event file in `log_dir`, by default `runs/<time><comment>`. Each event is written at once."""

    def __init__(self, log_dir: str | os.PathLike[str] | None = None, comment: str = "") -> None:
        self.log_dir = os.fspath(log_dir or os.path.join("runs", time.strftime("%b%d_%H-%M-%S") + comment))
        os.makedirs(self.log_dir, exist_ok=True)
        name = f"events.out.tfevents.{int(time.time())}.{os.getpid()}.{next(_serials)}"
        self._path = os.path.abspath(os.path.join(self.log_dir, name))
        self._write(_field(3, b"brain.Event:2"), None)

    def add_scalar(
        self,
        tag: str,
        scalar_value: SupportsFloat,
        global_step: SupportsIndex | None = None,
        walltime: float | None = None,
    ) -> None:
        """Log a number or a tensor of one element, as float32."""
        number = float(scalar_value)
        try:
            packed = struct.pack("<f", number)
        except OverflowError:
            packed = struct.pack("<f", number * float("inf"))
        self._add(tag, b"\x15" + packed, global_step, walltime)  # Field 2, of 32 bits.

    def add_text(
        self, tag: str, text_string: str, global_step: SupportsIndex | None = None, walltime: float | None = None
    ) -> None:
        """Log Markdown."""
        tensor = _field(1, _STRING_DTYPE) + _field(2, _field(2, _field(1, 1))) + _field(8, text_string.encode())
        plugin = _field(1, _field(1, b"text"))
        self._add(f"{tag}/text_summary", _field(8, tensor) + _field(9, plugin), global_step, walltime)

    def _add(self, tag: str, value: bytes, step: SupportsIndex | None, walltime: float | None) -> None:
        summary = _field(1, _field(1, tag.encode()) + value)
        self._write(_field(2, 0 if step is None else int(step)) + _field(5, summary), walltime)

    def _write(self, fields: bytes, walltime: float | None) -> None:
        event = b"\x09" + struct.pack("<d", time.time() if walltime is None else walltime) + fields  # Field 1, 64 bits.
        with open(self._path, "ab") as file:
            file.write(_checked(struct.pack("<Q", len(event))) + _checked(event))

    def flush(self) -> None:
        """Nothing is held back, and no file is held open."""

    close = flush

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
