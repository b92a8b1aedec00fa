"""Plain data as JSON, and back without running any code that the file could choose.

None, booleans and ordinary numbers and strings stand for themselves. Anything else is `[tag, number, *parts]`, and
`["ref", number]` when it is met again. The tags and their parts are part of the file format.
"""

import pathlib
import struct
from argparse import Namespace
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum
from math import isfinite
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from .._core import (
    UPWARD,
    Device,
    DType,
    Size,
    Tensor,
    TensorLayout,
    as_dtype,
    attributes_of,
    is_inexact,
    path_of,
    set_attributes,
    wrap_as_class,
)
from . import tv_tensors
from .container import METADATA, Payload, array_payload
from .limits import CONTAINERS, MAX_DEPTH, Allowance

# Classes that may appear as values: a defaultdict's factory, or a NumPy dtype given as its scalar type.
TYPES: dict[str, type] = {
    kind.__name__: kind
    for kind in (bool, int, float, complex, str, bytes, tuple, list, set, dict, OrderedDict, Counter)
} | {f"numpy.{np.dtype(code).name}": np.dtype(np.dtype(code).name).type for code in "?bhiqBHIQefdFD"}
TYPE_NAMES = {kind: name for name, kind in TYPES.items()}
# Our subclasses of Tensor. They belong to a layer above this one, so they are found among its subclasses by name.
TENSOR_TAGS = {"dyngraph._core.tensor.Tensor": "Tensor", "dyngraph.nn.parameter.Parameter": "Parameter"}
TENSOR_TAGS |= {f"{tv_tensors.HOME}.{name}": name for name in tv_tensors.TENSORS}


def tensor_classes() -> dict[str, type[Tensor]]:
    classes: list[type[Tensor]] = [Tensor, *Tensor.__subclasses__()]
    return {TENSOR_TAGS[class_name(kind)]: kind for kind in classes if class_name(kind) in TENSOR_TAGS}


def is_sparse(tensor: Tensor) -> bool:
    return type(tensor) is not Tensor and tensor.layout is not TensorLayout.strided


def sparse_parts(tensor: Tensor) -> Any:
    """Its indices, its values and its shape."""
    return UPWARD.find_module("dyngraph.sparse").parts_of(tensor)


def rebuild_sparse(layout: str, parts: tuple[Any, ...], requires_grad: bool = False) -> Tensor:
    """The inverse, which checks the parts."""
    tensor: Tensor = UPWARD.find_module("dyngraph.sparse").rebuild(layout, parts, requires_grad)
    return tensor


class Kind(NamedTuple):
    """How to take a type apart and put it together.

    `make` gets the `parts`. A mutable container is made empty, so that its contents can refer to it, and then given its
    `items` and its attributes.
    """

    tag: str
    parts: Callable[[Any], Iterable[Any]]
    make: Callable[..., Any]
    fill: Callable[[Any, list[Any]], None] | None = None
    items: Callable[[Any], Iterable[tuple[Any, Any]]] = enumerate


def _nothing(value: object) -> tuple[()]:
    return ()


def _set_pairs(mapping: dict[Any, Any], items: list[Any]) -> None:
    for key, value in zip(items[::2], items[1::2], strict=True):
        mapping[key] = value


def _bounds(value: range | slice) -> tuple[Any, ...]:
    return value.start, value.stop, value.step


def _members(values: set[Any] | frozenset[Any]) -> list[Any]:
    """In an order that does not change from run to run, as that of a set of strings does."""
    return sorted(values, key=_sort_key)


def _sort_key(value: Any) -> str:
    if type(value) in (tuple, frozenset):
        return ",".join(map(_sort_key, value if type(value) is tuple else _members(value)))
    # A huge int has no repr.
    return hex(value) if type(value) is int else repr(value) if type(value) in KINDS else ""


def _pairs(mapping: Mapping[Any, Any]) -> Iterator[tuple[Any, Any]]:
    """Keys and values in turn, each with a label for the entries that it may hold."""
    for index, (key, value) in enumerate(mapping.items()):
        label = key if isinstance(key, str) or _is_literal(key) else index
        yield ":key", key
        yield label, value


def _text(value: object) -> tuple[str]:
    return (str(value),)


def _describe(dtype: np.dtype) -> Any:
    """None for a dtype that holds objects or that its description would not bring back."""
    if dtype.hasobject or dtype.metadata or (dtype.isbuiltin == 2 and dtype.name != "bfloat16"):
        return None
    description = "bfloat16" if dtype.name == "bfloat16" else dtype_to_descr(dtype)
    return description if _numpy_dtype(description) == dtype else None


def _numpy_dtype(description: Any) -> np.dtype:
    if description == "bfloat16":
        import ml_dtypes

        bfloat16: type[np.generic] = ml_dtypes.bfloat16
        return np.dtype(bfloat16)
    dtype: np.dtype = descr_to_dtype(description)
    if dtype.hasobject:
        raise ValueError("an array of objects is not plain data")
    return dtype


def _array(dtype: np.dtype, shape: tuple[int, ...], data: Any) -> np.ndarray:
    if not isinstance(dtype, np.dtype) or dtype.hasobject:
        raise ValueError(f"a {type(dtype).__name__} is not a plain dtype")
    return np.ndarray(shape, dtype, memoryview(data))


def _float(text: str) -> Any:
    if len(data := bytes.fromhex(text)) != 8:
        raise ValueError(f"a float has 8 bytes, not {len(data)}")
    return struct.unpack(">d", data)[0]


KINDS: dict[type, Kind] = {
    int: Kind("int", lambda value: [hex(value)], lambda text: int(text, 16)),
    float: Kind("float", lambda value: [struct.pack(">d", value).hex()], _float),
    str: Kind(
        "str",
        lambda value: [value.encode(errors="surrogatepass").hex()],
        lambda text: bytes.fromhex(text).decode(errors="surrogatepass"),
    ),
    complex: Kind("complex", lambda value: (value.real, value.imag), complex),
    range: Kind("range", _bounds, range),
    slice: Kind("slice", _bounds, slice),
    tuple: Kind("tuple", iter, lambda *items: items),
    frozenset: Kind("frozenset", _members, lambda *items: frozenset(items)),
    Size: Kind("Size", iter, lambda *items: Size(items)),
    Device: Kind("device", _text, Device),
    DType: Kind("dtype", lambda value: [value.name], as_dtype),
    type: Kind("type", lambda value: [TYPE_NAMES[value]], TYPES.__getitem__),
    type(pathlib.Path()): Kind("Path", _text, pathlib.Path),
    pathlib.PurePosixPath: Kind("PurePosixPath", _text, pathlib.PurePosixPath),
    pathlib.PureWindowsPath: Kind("PureWindowsPath", _text, pathlib.PureWindowsPath),
    np.dtype: Kind("numpy.dtype", lambda value: [_describe(value)], _numpy_dtype),
    np.generic: Kind(
        "numpy.scalar",
        lambda value: (value.dtype, value.tobytes().hex()),
        lambda dtype, text: _array(dtype, (), bytearray.fromhex(text))[()],
    ),
    TensorLayout: Kind("layout", lambda value: [value.name], TensorLayout.__getitem__),
    Enum: Kind(tv_tensors.BOX_FORMAT, lambda value: [value.name], tv_tensors.box_format),
    # A dense one is an entry of the file.
    Tensor: Kind(
        "sparse",
        lambda value: (value.layout.name, sparse_parts(value), value.requires_grad),
        rebuild_sparse,
        lambda value, items: None,
        _nothing,
    ),
    list: Kind("list", _nothing, list, list.extend),
    set: Kind("set", _nothing, set, set.update, lambda value: enumerate(_members(value))),
    deque: Kind("deque", lambda value: [value.maxlen], lambda maxlen: deque(maxlen=maxlen), deque.extend),
    dict: Kind("dict", _nothing, dict, _set_pairs, _pairs),
    OrderedDict: Kind("OrderedDict", _nothing, OrderedDict, _set_pairs, _pairs),
    Counter: Kind("Counter", _nothing, Counter, _set_pairs, _pairs),
    defaultdict: Kind("defaultdict", lambda value: [value.default_factory], defaultdict, _set_pairs, _pairs),
    Namespace: Kind("Namespace", _nothing, Namespace, lambda value, items: None, _nothing),
}
KINDS_BY_TAG = {kind.tag: kind for kind in KINDS.values()}


def _pay(allowance: Allowance, kind: Kind, parts: list[Any], items: list[Any]) -> None:
    """For the hashing and parsing that it takes to put a value together. Saving pays too, so its files always load."""
    if kind.tag in ("frozenset", "set"):
        allowance.visit(parts + items)
    elif kind.fill is _set_pairs:
        allowance.visit(items[::2])
    elif kind.tag not in ("tuple", "Size", "slice"):
        allowance.visit(parts, CONTAINERS)


def class_name(kind: type) -> str:
    return ".".join(path_of(kind)).removeprefix("builtins.")


def _is_literal(value: Any) -> bool:
    """Whether JSON holds the value exactly."""
    kind = type(value)
    if kind is str:
        return bool(value.isascii()) or not any("\ud800" <= char <= "\udfff" for char in value)
    if kind is int:
        return bool(-(1 << 63) <= value < 1 << 63)
    return isfinite(value) if kind is float else value is None or kind is bool


def _kind_of(value: Any) -> Kind | None:
    if isinstance(value, Tensor):
        return KINDS[Tensor]
    if isinstance(value, Enum) and path_of(type(value)) == (tv_tensors.HOME, tv_tensors.BOX_FORMAT):
        return KINDS[Enum]
    if isinstance(value, np.dtype):
        return KINDS[np.dtype] if _describe(value) else None
    if isinstance(value, np.generic):
        return KINDS[np.generic] if type(value) is value.dtype.type and _describe(value.dtype) else None
    return None if type(value) is type and value not in TYPE_NAMES else KINDS.get(type(value))


class Encoder:
    """Takes an object apart into a tree, named tensors and other entries, and lists the classes that are not plain."""

    def __init__(self) -> None:
        self.tensors: dict[str, Tensor] = {}
        self.tensor_names: dict[int, str] = {}
        self.payloads: dict[str, Payload] = {}
        self.other_classes: dict[str, None] = {}
        self._uses = {METADATA: 1}
        self._allowance = Allowance()
        # Holding each object keeps its id from passing to another.
        self._seen: dict[int, tuple[int, object]] = {}

    def new_name(self, wanted: str) -> str:
        name = wanted = wanted.encode(errors="backslashreplace").decode()
        while name in self._uses:
            self._uses[wanted] += 1
            name = f"{wanted}#{self._uses[wanted]}"
        self._uses[name] = 1
        return name

    def add_tensor(self, wanted: str, tensor: Tensor) -> str:
        name = self.new_name(wanted)
        self.tensors[name] = tensor
        self.tensor_names.setdefault(id(tensor), name)
        return name

    def add_data(self, wanted: str, data: Any) -> str:
        name = self.new_name(wanted)
        self.payloads[name] = array_payload(data if type(data) is np.ndarray else np.frombuffer(data, np.uint8))
        return name

    def encode(self, value: Any, path: tuple[Any, ...] = ()) -> Any:
        if _is_literal(value):
            return value
        if isinstance(value, str) and getattr(value, "_saves_as_text", False):
            return self.encode(str(value), path)
        if len(path) > MAX_DEPTH:
            raise ValueError(f"save: the data is nested more than {MAX_DEPTH} deep, at {_name(path[:5])}...")
        # A tensor gets a name for each place that it is in.
        name = self.add_tensor(_name(path), value) if isinstance(value, Tensor) and not is_sparse(value) else None
        if id(value) in self._seen:
            return ["ref", self._number(value)]
        if name is not None:
            return self._encode_tensor(value, name, path)
        if type(value) in (bytes, bytearray):
            return [type(value).__name__, self._number(value), self.add_data(_name(path), value)]
        if type(value) is np.ndarray and _describe(value.dtype):
            dtype = self.encode(value.dtype, path)
            return ["numpy.ndarray", self._number(value), self.add_data(_name(path), value), dtype, value.shape]
        kind = _kind_of(value)
        if kind is None:
            self.other_classes[class_name(value if isinstance(value, type) else type(value))] = None
            return None
        parts, items = list(kind.parts(value)), list(kind.items(value)) if kind.fill else []
        try:
            _pay(self._allowance, kind, parts, [item for _, item in items])
        except ValueError as error:
            raise ValueError(f"save: in the keys of {_name(path)}, {error}") from None
        # A tuple that holds itself through a list is met again below, and both copies then get one number.
        nodes = self._encode_all(enumerate(parts), path)
        node = [kind.tag, self._number(value), *nodes]
        if kind.fill is not None:
            node += self._encode_all(items, path), self._encode_attributes(value, path)
        return node

    def _number(self, value: object) -> int:
        return self._seen.setdefault(id(value), (len(self._seen), value))[0]

    def _encode_tensor(self, tensor: Tensor, name: str, path: tuple[Any, ...]) -> list[Any]:
        kind = class_name(type(tensor))
        if kind not in TENSOR_TAGS:
            self.other_classes[kind] = None
        number = self._number(tensor)
        return [TENSOR_TAGS.get(kind), number, name, tensor.requires_grad, self._encode_attributes(tensor, path)]

    def _encode_all(self, items: Iterable[tuple[Any, Any]], path: tuple[Any, ...]) -> list[Any]:
        return [item if _is_literal(item) else self.encode(item, (*path, label)) for label, item in items]

    def _encode_attributes(self, value: object, path: tuple[Any, ...]) -> list[Any]:
        # A sparse tensor's slots are its content.
        attributes = vars(value) if isinstance(value, Tensor) and is_sparse(value) else attributes_of(value)
        return self._encode_all(_pairs(attributes), path)


def _name(path: tuple[Any, ...]) -> str:
    return ".".join(map(str, path)) if path else "data"


class Decoder:
    """Puts an object together from its tree. A malformed tree raises one of Python's ordinary errors."""

    def __init__(self, tensors: Mapping[str, Tensor], data: dict[str, np.ndarray]) -> None:
        self._tensors = tensors
        self._data = data
        self._made: dict[int, Any] = {}
        self._classes = tensor_classes()
        self._allowance = Allowance()

    def decode(self, node: Any, depth: int = 0) -> Any:
        if type(node) is dict:
            raise ValueError("a JSON object is not a value")
        if type(node) is not list:
            return node
        if depth > MAX_DEPTH + 1:
            raise ValueError(f"the data is nested more than {MAX_DEPTH} deep")
        tag, number, *parts = node
        if tag == "ref":
            return self._made[number]
        if tag in tv_tensors.TENSORS:
            self._classes[tag] = tv_tensors.find(tv_tensors.PATHS[tag])
        if tag in self._classes:
            name, requires_grad, attributes = parts
            if requires_grad and not is_inexact(self._tensors[name]):
                raise ValueError(f"{name!r} cannot require a gradient")
            value = self._made[number] = wrap_as_class(self._classes[tag], self._tensors[name], bool(requires_grad))
        elif tag in ("bytes", "bytearray", "numpy.ndarray"):
            return self._made.setdefault(number, self._decode_data(tag, depth, *parts))
        elif (kind := KINDS_BY_TAG[tag]).fill is None:
            return self._made.setdefault(number, self._make(kind, parts, depth))
        else:
            *parts, items, attributes = parts
            value = self._made[number] = self._make(kind, parts, depth)
            items = self._decode_all(items, depth)
            _pay(self._allowance, kind, [], items)
            kind.fill(value, items)
        if attributes:
            attributes = self._decode_all(attributes, depth)
            self._allowance.visit(attributes[::2])
            named: dict[str, Any] = {}
            _set_pairs(named, attributes)
            set_attributes(value, named)
        return value

    def _make(self, kind: Kind, nodes: list[Any], depth: int) -> Any:
        parts = self._decode_all(nodes, depth)
        _pay(self._allowance, kind, parts, [])
        return kind.make(*parts)

    def _decode_all(self, nodes: list[Any], depth: int) -> list[Any]:
        return [self.decode(node, depth + 1) for node in nodes]

    def _decode_data(self, tag: str, depth: int, name: str, dtype: Any = None, shape: Any = None) -> Any:
        data = self._data.pop(name)
        if tag == "numpy.ndarray":
            return _array(self.decode(dtype, depth), tuple(shape), data)
        return data.tobytes() if tag == "bytes" else bytearray(data.data)
