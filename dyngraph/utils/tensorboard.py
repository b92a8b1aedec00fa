"""Numbers, text, histograms and images for TensorBoard, written without it.

An event file is a row of checksummed records, each an `Event` protocol buffer.
"""

import io
import itertools
import os
import struct
import time
from collections.abc import Mapping
from functools import reduce
from typing import Any, Self, SupportsFloat, SupportsIndex

import numpy as np

from .._core.tensor import Tensor

_CRC_TABLE = [reduce(lambda crc, _: crc >> 1 ^ (crc & 1) * 0x82F63B78, range(8), byte) for byte in range(256)]
_STRING_DTYPE = 7
_SESSION_START = 1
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


def _doubles(values: Any) -> bytes:
    return np.asarray(values, "<f8").tobytes()


def _as_array(values: Any) -> np.ndarray:
    if isinstance(values, Tensor):
        values = (values.float() if values.dtype.name == "bfloat16" else values).numpy(force=True)
    return np.asarray(values)


def _default_edges() -> np.ndarray:
    """Buckets that grow by a tenth, from 1e-12 to 1e20 on both sides of zero."""
    positive = 1e-12 * 1.1 ** np.arange(774)
    return np.concatenate([-positive[::-1], [0], positive])


def _as_picture(op: str, pixels: np.ndarray, dataformats: str) -> np.ndarray:
    """(H, W, C) bytes. A batch becomes rows of eight images."""
    axes = dataformats.upper()
    if len(axes) != pixels.ndim or sorted(axes.replace("N", "", 1).replace("C", "", 1)) != ["H", "W"]:
        raise AssertionError(f"{op}: dataformats={dataformats!r} does not describe the shape {pixels.shape}")
    axes += "".join(axis for axis in "NC" if axis not in axes)
    batch = pixels.reshape(*pixels.shape, *[1] * (4 - pixels.ndim)).transpose([axes.index(axis) for axis in "NHWC"])
    if batch.dtype != np.uint8:
        batch = (batch * 255.0).clip(0, 255).astype(np.uint8)
    count, height, width, channels = batch.shape
    columns = min(count, 8)
    rows = np.pad(batch, [(0, -count % columns), (0, 0), (0, 0), (0, 0)]).reshape(-1, columns, height, width, channels)
    return rows.swapaxes(1, 2).reshape(-1, columns * width, channels).repeat(3 if channels == 1 else 1, 2)


class SummaryWriter:
    """Logs to a new event file in `log_dir`, by default `runs/<time><comment>`.

    Each event is written at once, so `max_queue` and `flush_secs` are hints. With `purge_step`, TensorBoard hides what
    an earlier run logged from that step on.
    """

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
    ) -> None:
        self.log_dir = os.fspath(log_dir or os.path.join("runs", time.strftime("%b%d_%H-%M-%S") + comment))
        os.makedirs(self.log_dir, exist_ok=True)
        name = f"events.out.tfevents.{int(time.time())}.{os.getpid()}.{next(_serials)}{filename_suffix}"
        self._path = os.path.abspath(os.path.join(self.log_dir, name))
        self._write(_field(3, b"brain.Event:2"), None)
        if purge_step is not None:
            self._write(_field(2, purge_step) + _field(7, _field(1, _SESSION_START)), None)
        self._curves: dict[str, SummaryWriter] = {}

    def get_logdir(self) -> str:
        """The folder of the event file."""
        return self.log_dir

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

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, SupportsFloat],
        global_step: SupportsIndex | None = None,
        walltime: float | None = None,
    ) -> None:
        """Log several numbers for one chart, each as a run in a folder of its own."""
        for tag, value in tag_scalar_dict.items():
            name = f"{main_tag.replace('/', '_')}_{tag}"
            if name not in self._curves:
                self._curves[name] = SummaryWriter(os.path.join(os.path.dirname(self._path), name))
            self._curves[name].add_scalar(main_tag, value, global_step, walltime)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: SupportsIndex | None = None,
        bins: Any = "tensorflow",
        walltime: float | None = None,
    ) -> None:
        """Log the distribution of a tensor's or an array's values. Other `bins` are as for `numpy.histogram`."""
        data = _as_array(values).astype(np.float64).ravel()
        counts, edges = np.histogram(data, _default_edges() if str(bins) == "tensorflow" else bins)
        if not len(used := counts.nonzero()[0]):
            raise ValueError(f"add_histogram: none of the {data.size} values of {tag!r} falls into a bucket")
        # A bucket is known by its right edge, so an empty one comes first to give the left.
        counts, edges = np.append(0, counts[used[0] : used[-1] + 1]), edges[used[0] : used[-1] + 2]
        totals = (data.min(), data.max(), data.size, data.sum(), data @ data)
        fields = b"".join(_varint(number << 3 | 1) + _doubles(total) for number, total in enumerate(totals, 1))
        self._add(
            tag, _field(5, fields + _field(6, _doubles(edges)) + _field(7, _doubles(counts))), global_step, walltime
        )

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: SupportsIndex | None = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        """Log an image of bytes, or of values in [0, 1], whose axes `dataformats` names. It needs Pillow."""
        from PIL import Image

        pixels, png = _as_picture("add_image", _as_array(img_tensor), dataformats), io.BytesIO()
        Image.fromarray(pixels).save(png, "PNG")
        sizes = b"".join(_field(number, size) for number, size in enumerate(pixels.shape, 1))
        self._add(tag, _field(4, sizes + _field(4, png.getvalue())), global_step, walltime)

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: SupportsIndex | None = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        """Log a batch of images as one, eight to a row."""
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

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
