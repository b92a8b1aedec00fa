"""Pickles whose tensors stay outside, as entries.

An object with anything in it that is not plain data is pickled whole, so whatever its parts share stays shared.
"""

import io
import pickle
from collections.abc import Mapping
from typing import Any, NamedTuple

from .._core.ops.conversions import wrap
from .._core.tensor import Tensor
from .structure import Encoder

PROTOCOL = 5
# Stands for the function that makes a tensor, so that no file depends on where that is defined.
MAKE_TENSOR = 0


class _Values(NamedTuple):
    """Stands for the values of the tensor of that name."""

    name: str


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, encoder: Encoder) -> None:
        super().__init__(stream, PROTOCOL)
        self.encoder = encoder

    def persistent_id(self, value: Any) -> str | int | None:
        return value.name if type(value) is _Values else MAKE_TENSOR if value is wrap else None

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if not issubclass(kind, Tensor) or kind.__reduce_ex__ is not Tensor.__reduce_ex__:
            return NotImplemented
        name = self.encoder.tensor_names.get(id(value)) or self.encoder.add_tensor("pickled", value)
        return wrap, (kind, _Values(name), value.requires_grad), value.__getstate__()


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, tensors: Mapping[str, Tensor]) -> None:
        super().__init__(stream)
        self.tensors = tensors

    def persistent_load(self, key: Any) -> Any:
        return wrap if key == MAKE_TENSOR else self.tensors[key]


def dumps(value: object, encoder: Encoder) -> bytes:
    """The pickle. Its tensors are added to the encoder's, unless they are there already."""
    stream = io.BytesIO()
    _Pickler(stream, encoder).dump(value)
    return stream.getvalue()


def loads(data: bytes, tensors: Mapping[str, Tensor]) -> Any:
    """Runs whatever code the pickle names."""
    return _Unpickler(io.BytesIO(data), tensors).load()
