"""The pickle for a file in PyTorch's format. It names PyTorch's classes and functions, which are not here to be had.

Where a tensor lies in its storage is known only once all tensors have been met. So the pickler leaves a gap for each
such place and name, as a persistent id, and the gaps are filled afterwards.
"""

import copyreg
import io
import pickle
import pickletools
from collections import OrderedDict
from math import prod
from typing import Any, cast

from .._core import RENAMED, Device, DType, Size, Tensor, TensorLayout, home_of
from .container import Payload
from .pickling import pickle_with
from .pytorch_generators import pytorch_state
from .pytorch_modules import PACKAGE, is_module, pytorch_path, to_pytorch
from .pytorch_pickle import ORIGINAL, STORAGES
from .storages import Window, flat_storages, tensor_payload
from .structure import class_name, is_sparse, sparse_parts, tensor_classes

STORAGE_CLASSES = {code: path for path, code in reversed(STORAGES.items())}


class Gap:
    """Stands for the value that its opcodes make."""

    def __init__(self, opcodes: bytes = b"") -> None:
        self.opcodes = opcodes

    def __call__(self) -> None:
        """A reduction has to start with something callable."""


def _named(path: str) -> Gap:
    module, _, name = path.rpartition(".")
    return Gap(pickle.GLOBAL + f"{module}\n{name}\n".encode())


def _opcodes(value: object) -> bytes:
    """For a plain value, without the memo, whose numbers belong to the main pickle."""
    stream = io.BytesIO()
    pickler = pickle.Pickler(stream, 2)
    pickler.fast = True
    pickler.dump(value)
    return stream.getvalue()[2:-1]


def _tuple(opcodes: bytes) -> bytes:
    return pickle.MARK + opcodes + pickle.TUPLE


class Pickled:
    """An object's pickle, `data`, and the `storages` that it names. `foreign` lists what PyTorch cannot make of it."""

    def __init__(self, value: object, pickle_module: Any, protocol: int, zipped: bool) -> None:
        self.zipped = zipped
        self.storages: dict[str, Payload] = {}
        self.foreign: dict[str, None] = {}
        self._gaps: list[Gap] = []
        self._tensors: list[tuple[Tensor, list[Gap]]] = []
        self._parameter = tensor_classes()["Parameter"]
        data = pickle_with(pickle_module, value, protocol, self._gap_number, self._reduce)
        self._place_tensors()
        self.data = self._filled(data)

    def _gap_number(self, value: Any) -> int | None:
        if isinstance(value, DType):
            value = _named(f"torch.{value.name}")
        elif isinstance(value, str) and getattr(value, "_saves_as_text", False):
            value = Gap(_opcodes(str(value)))
        elif type(value) is not Gap:
            if not callable(value) or not hasattr(value, "__qualname__"):
                return None
            if home_of(value).partition(".")[0] != PACKAGE:
                return None
            if (path := pytorch_path(value)) is None:
                self.foreign[path := class_name(value)] = None
                if not isinstance(value, type) or value not in RENAMED:
                    return None
            value = _named(path)
        self._gaps.append(value)
        return len(self._gaps) - 1

    def _reduce(self, value: Any) -> tuple[Any, ...] | None:
        kind = type(value)
        if kind is Size:
            return _named("torch.Size"), (tuple(value),)
        if kind is TensorLayout:
            return _named("torch.serialization._get_layout"), (f"torch.{value.name}",)
        if kind is Device:
            return _named("torch.device"), (value.type,) if value.index is None else (value.type, value.index)
        if issubclass(kind, Tensor) and kind.__reduce_ex__ is Tensor.__reduce_ex__:
            return self._reduce_tensor(value)
        if not is_module(value):
            return None
        make, arguments, *rest = value.__reduce_ex__(2)
        if make is copyreg.__newobj__ and rest:  # type: ignore[attr-defined]
            if (state := to_pytorch(value, rest[0])) is None:
                self.foreign[class_name(kind)] = None
            else:
                rest[0] = state
        return make, arguments, *rest

    def _reduce_tensor(self, tensor: Tensor) -> tuple[Any, ...]:
        if is_sparse(tensor):
            return self._reduce_sparse(tensor)
        kind, state = type(tensor), tensor.__getstate__()
        is_ours = home_of(kind).startswith(f"{PACKAGE}.")
        if kind is self._parameter or (isinstance(tensor, self._parameter) and not is_ours):
            arguments: tuple[Any, ...] = tensor.detach(), tensor.requires_grad, OrderedDict()
            if state:
                return _named("torch._utils._rebuild_parameter_with_state"), (*arguments, state)
            return _named("torch._utils._rebuild_parameter"), arguments
        layout: tuple[Any, ...]
        if tensor.is_meta:
            make, shape = _named("torch._utils._rebuild_meta_tensor_no_storage"), tuple(tensor.shape)
            strides = tuple(map(abs, tensor.stride()))
            layout = tensor.dtype, shape, strides, tensor.requires_grad
        else:
            gaps = [Gap() for _ in range(5)]
            self._tensors.append((tensor, gaps))
            make, layout = _named("torch._utils._rebuild_tensor_v2"), (*gaps[:4], tensor.requires_grad, gaps[4])
        # PyTorch's `Buffer` makes a plain tensor.
        plain = kind is Tensor or (is_ours and kind.__name__ == "Buffer")
        if plain and not state:
            return make, layout
        made = _named("torch.Tensor") if plain else kind
        return _named("torch._tensor._rebuild_from_type_v2"), (make, made, layout, state or {})

    def _reduce_sparse(self, tensor: Tensor) -> tuple[Any, ...]:
        if not self.zipped:
            raise NotImplementedError("save: a sparse tensor needs the zip format of PyTorch 1.6 and later")
        if isinstance(tensor, self._parameter):
            return _named("torch._utils._rebuild_parameter"), (tensor.detach(), tensor.requires_grad, OrderedDict())
        make, arguments = _named("torch._utils._rebuild_sparse_tensor"), (tensor.layout, sparse_parts(tensor))
        if not vars(tensor):
            return make, arguments
        return _named("torch._tensor._rebuild_from_type_v2"), (make, _named("torch.Tensor"), arguments, vars(tensor))

    def _storage(self, payload: Payload, device: Device) -> bytes:
        key = str(len(self.storages))
        self.storages[key] = payload
        fields = b"".join(map(_opcodes, [key, str(device), prod(payload.shape), *([] if self.zipped else [None])]))
        return _tuple(_opcodes("storage") + _named(STORAGE_CLASSES[payload.code]).opcodes + fields) + pickle.BINPERSID

    def _place_tensors(self) -> None:
        """Where PyTorch cannot use a tensor as it is, it gets a stand-in, whose table of hooks notes the original."""
        no_hooks = _named("collections.OrderedDict").opcodes + pickle.EMPTY_TUPLE + pickle.REDUCE
        for payload, windows in flat_storages([tensor for tensor, _ in self._tensors]):
            stand_ins: dict[Window, list[bytes]] = {}
            storage = b""
            for index, window in windows.items():
                tensor, gaps = self._tensors[index]
                stand_in = tensor if window.is_reversed() else pytorch_state(tensor)
                needs_original = stand_in is not tensor or len(windows) > 1
                if needs_original:
                    storage = storage or self._storage(payload, tensor.device)
                layout, hooks = [storage, *map(_opcodes, window)], no_hooks
                if stand_in is not None:
                    if needs_original:
                        note = _opcodes(ORIGINAL) + _tuple(b"".join(layout))
                        hooks += pickle.EMPTY_DICT + note + pickle.SETITEM + pickle.BUILD
                    if window not in stand_ins:
                        dense = Window.dense(tuple(stand_in.shape))
                        copy = self._storage(tensor_payload(dense.shape, stand_in), tensor.device)
                        stand_ins[window] = [copy, *map(_opcodes, dense)]
                    layout = stand_ins[window]
                for gap, opcodes in zip(gaps, [*layout, hooks], strict=True):
                    gap.opcodes = opcodes

    def _filled(self, data: bytes) -> bytes:
        """Frames are optional, and their lengths would be wrong, so they go."""
        parts, done, start, number = [], 0, 0, 0
        for opcode, argument, position in pickletools.genops(data):
            assert position is not None
            if opcode.name == "FRAME":
                parts.append(data[done:position])
                done = position + 9
                continue
            if opcode.name == "BINPERSID":
                parts += data[done:start], self._gaps[number].opcodes
                done = position + 1
            start, number = position, cast(int, argument)
        return b"".join([*parts, data[done:]])
