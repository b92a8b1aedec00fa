"""Pickles whose tensors stay outside, as entries.

An object with anything in it that is not plain data is pickled whole, so whatever its parts share stays shared.
"""

import copyreg
import io
from argparse import Namespace
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Mapping
from functools import cache
from operator import index
from typing import Any, NamedTuple

from .._core import RENAMED, UPWARD, Device, Size, Tensor, TensorLayout, as_dtype, home_of, path_of, wrap_as_class
from . import tv_tensors
from .restricted_unpickler import GuardedUnpickler, unpickling
from .streams import Source
from .structure import Encoder, is_sparse, rebuild_sparse, sparse_parts, tensor_classes

PROTOCOL = 5
# These stand for the functions that make a tensor, so that no file depends on where those are defined.
MAKE_TENSOR, MAKE_SPARSE = 0, 1
# What a listed layer or model may hold without the user's knowing: plain data, and anything that these modules define.
PLAIN: tuple[Any, ...] = (
    bool, int, float, complex, str, tuple, list, set, frozenset, dict, range, slice, Counter, OrderedDict, defaultdict,
    deque, Namespace, Device, Size, TensorLayout, as_dtype,
)  # fmt: skip
HELPERS = ("dyngraph.nn.init", "dyngraph.nn.initializer", "dyngraph.nn.modules.hooks", "dyngraph.nn.modules.weights")


class _Values(NamedTuple):
    """Stands for the values of the tensor of that name."""

    name: str


class Unpickling(NamedTuple):
    """What the caller of `load` has said about pickles. `module` counts only if the file is trusted."""

    trusted: bool
    module: Any
    arguments: dict[str, Any]


@cache
def _pickler_class(base: Any) -> Any:
    class Pickler(base):  # type: ignore[misc]
        def persistent_id(self, value: Any) -> Any:
            return self.identify(value)

        def reducer_override(self, value: Any) -> Any:
            return self.reduce(value) or getattr(super(), "reducer_override", lambda _: NotImplemented)(value)

    return Pickler


def pickle_with(
    module: Any, value: object, protocol: int, identify: Callable[[Any], Any], reduce: Callable[[Any], Any]
) -> bytes:
    """By the module's pickler, after two functions that give an object's persistent id and its reduction, or None."""
    stream = io.BytesIO()
    pickler = _pickler_class(module.Pickler)(stream, protocol)
    if RENAMED:  # A file has its own way to name those.
        table = getattr(pickler, "dispatch_table", copyreg.dispatch_table)
        pickler.dispatch_table = {kind: reducer for kind, reducer in table.items() if kind not in RENAMED}
    pickler.identify, pickler.reduce = identify, reduce
    pickler.dump(value)
    return stream.getvalue()


def find_helper(module: str, name: str) -> Any:
    """One of the initializers and hook tables that layers keep, or None."""
    helper = vars(UPWARD.find_module(module)).get(name) if module in HELPERS else None
    return helper if home_of(helper) == module else None


def _persistent(unpickler: Any, key: Any) -> Any:
    if type(key) is tuple and tuple(map(type, key)) == (str, str):
        return unpickler.find_class(*key)
    tensors = unpickler.tensors
    return tensors[key] if type(key) is str else {MAKE_TENSOR: wrap_as_class, MAKE_SPARSE: rebuild_sparse}[index(key)]


class _ListedUnpickler(GuardedUnpickler):
    def __init__(self, data: bytes, name: str, tensors: Mapping[str, Tensor]) -> None:
        super().__init__(io.BytesIO(data), len(data), name)
        self.tensors = tensors
        self.allowed |= {".".join(path_of(each)): each for each in (*PLAIN, *tensor_classes().values())}

    def find_class(self, module: str, name: str) -> Any:
        return find_helper(module, name) or tv_tensors.find(f"{module}.{name}") or super().find_class(module, name)

    def persistent_load(self, key: Any) -> Any:
        return _persistent(self, key)


def dumps(value: object, encoder: Encoder, module: Any) -> bytes:
    """The pickle. Its tensors are added to the encoder's, unless they are there already."""

    def identify(value: Any) -> str | int | tuple[str, str] | None:
        if isinstance(value, type) and value in RENAMED:
            return RENAMED[value]
        if value is rebuild_sparse:
            return MAKE_SPARSE
        return value.name if type(value) is _Values else MAKE_TENSOR if value is wrap_as_class else None

    def reduce(value: Any) -> Any:
        kind = type(value)
        if not issubclass(kind, Tensor) or kind.__reduce_ex__ is not Tensor.__reduce_ex__:
            return None
        if is_sparse(value):
            return rebuild_sparse, (value.layout.name, sparse_parts(value), value.requires_grad), vars(value) or None
        name = encoder.tensor_names.get(id(value)) or encoder.add_tensor("pickled", value)
        return wrap_as_class, (kind, _Values(name), value.requires_grad), value.__getstate__()

    return pickle_with(module, value, PROTOCOL, identify, reduce)


def loads(data: bytes, tensors: Mapping[str, Tensor], options: Unpickling) -> Any:
    """Runs whatever code the pickle names."""

    class Unpickler(options.module.Unpickler):  # type: ignore[misc, name-defined]
        def persistent_load(self, key: Any) -> Any:
            return _persistent(self, key)

    unpickler = Unpickler(io.BytesIO(data), **options.arguments)
    unpickler.tensors = tensors
    return unpickler.load()


def loads_listed(source: Source, data: bytes, tensors: Mapping[str, Tensor]) -> Any:
    """Runs only what the program has listed as safe."""
    with unpickling(source, "pickle"):
        return _ListedUnpickler(data, source.name, tensors).load()
