"""Sharing tensors with other libraries: DLPack, and the CUDA array interface."""

from typing import Any

import numpy as np

from .cuda.availability import require_driver
from .cuda.current import current
from .ops.define.declaration import op
from .ops.exchange.arrays import is_read_only
from .ops.exchange.dlpack import from_capsule, to_capsule
from .signatures import DeviceLike
from .tensor import Tensor

DL_CPU, DL_CUDA, DL_CUDA_MANAGED = 1, 2, 13
# How both protocols name the default stream.
DEFAULT_STREAM = 1
NO_ORDERING = -1


def _current_stream(index: int) -> int:
    return int(current.streams[index].ptr) if index in current.streams else DEFAULT_STREAM


@op(at="Tensor", complex=True)
def __dlpack_device__(self: Tensor) -> tuple[int, int]:
    if self.is_meta:
        raise BufferError("__dlpack__: a tensor on the meta device has no memory to share")
    return DL_CUDA if self.is_cuda else DL_CPU, self.device.index or 0


@op(at="Tensor", complex=True)
def __dlpack__(
    self: Tensor,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> object:
    if self.requires_grad:
        raise BufferError("__dlpack__: the tensor requires a gradient; use detach()")
    if stream is not None and not isinstance(stream, int):
        raise TypeError(f"__dlpack__: stream must be an integer or None, got {stream!r}")
    if stream is not None and stream != NO_ORDERING and not (stream > 0 and (self.is_cuda or dl_device is not None)):
        raise ValueError(f"__dlpack__: a tensor on {self.device} has no stream {stream}")
    given = self
    if dl_device is not None and tuple(dl_device) != __dlpack_device__(self):
        if copy is False or dl_device[0] not in (DL_CPU, DL_CUDA):
            raise BufferError(f"__dlpack__: a tensor on {self.device} cannot be shared with device {dl_device}")
        self = self.to("cpu" if dl_device[0] == DL_CPU else dl_device[1])
    elif copy:
        self = self.clone()
    # DLPack allows negative strides, but some libraries abort on them.
    steps = zip(self.shape, self.stride(), strict=True)
    backwards = self.numel() > 0 and any(step < 0 and size > 1 for size, step in steps)
    if backwards:
        if copy is False:
            raise BufferError(f"__dlpack__: the strides {self.stride()} are negative; use contiguous()")
        self = self.clone()
    stream = stream or DEFAULT_STREAM
    if self.is_cuda and stream not in (_current_stream(self.get_device()), NO_ORDERING):
        driver = require_driver("__dlpack__")
        with driver.on_device(self.device.index):
            driver.wait_for(stream, driver.mark())
    return to_capsule(self, max_version is not None and max_version[0] >= 1, self is not given, backwards)


@op(at="dyngraph", complex=True)
def from_dlpack(ext_tensor: Any, *, device: DeviceLike = None, copy: bool | None = None) -> Tensor:
    """A tensor on the memory of an array of another library, on the CPU or a GPU, or of a DLPack capsule.

    It is a copy if `copy` is True or `device` is another one, which `copy=False` refuses.
    """
    shared = _shared(ext_tensor)
    result = shared.to(device=device, copy=bool(copy))
    if copy is False and result is not shared:
        raise ValueError(f"from_dlpack: memory on {shared.device} cannot be shared with {result.device}")
    return result


def _shared(ext_tensor: Any) -> Tensor:
    if isinstance(ext_tensor, Tensor) and not ext_tensor.requires_grad:
        return ext_tensor.data
    if not hasattr(ext_tensor, "__dlpack__"):
        return from_capsule(ext_tensor)
    kind, index = ext_tensor.__dlpack_device__()
    options = {"stream": _current_stream(index)} if kind in (DL_CUDA, DL_CUDA_MANAGED) else {}
    try:
        capsule = ext_tensor.__dlpack__(max_version=(1, 0), **options)
    except TypeError:
        # Libraries from before DLPack 1.0 do not know max_version.
        capsule = ext_tensor.__dlpack__(**options)
    return from_capsule(capsule)


@op(name="__cuda_array_interface__", at="Tensor", attribute=True, complex=True)
def _cuda_array_interface(self: Tensor) -> dict[str, Any]:
    if not self.is_cuda:
        raise AttributeError(f"__cuda_array_interface__: the tensor is on {self.device}")
    if self.requires_grad:
        raise RuntimeError("__cuda_array_interface__: the tensor requires a gradient; use detach()")
    if self.dtype.name == "bfloat16":
        raise TypeError("__cuda_array_interface__: the interface has no bfloat16; use DLPack")
    return {
        "version": 3,
        "shape": tuple(self.shape),
        "typestr": np.dtype(self.dtype.name).str,
        "strides": None if self.is_contiguous() else tuple(step * self.element_size() for step in self.stride()),
        "data": (self.data_ptr() if self.numel() else 0, is_read_only(self)),
        "stream": _current_stream(self.get_device()),
    }
