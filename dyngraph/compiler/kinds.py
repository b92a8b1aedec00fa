"""What is known of objects that are written in C: which are values, and which functions have no hidden state."""

import collections
import contextvars
import functools
import inspect
import operator
import re
import sys
import threading
import types
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from .._core import Caller, Device, DType, Members, Op, Operation, Philox, Size, Switch, Tensor, home_of
from .bytecode import PACKAGE

_Result = TypeVar("_Result")

CACHE = type(functools.lru_cache(print))
_HEAP_TYPE = 1 << 9
_DESCRIPTORS = (types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType)
_VALUES = {
    *(type(None), bool, int, float, complex, str, bytes, range, object, type(...), type(NotImplemented)),
    *(Device, DType, Size, re.Pattern, types.CodeType, types.UnionType, types.GenericAlias, operator.itemgetter),
    *(*_DESCRIPTORS, types.GetSetDescriptorType, types.MemberDescriptorType),
    type(collections.namedtuple("Pair", "first").first),  # type: ignore[attr-defined]
}
# The bases whose instances a guard can see through.
TRANSPARENT = {
    *(object, dict, list, tuple, set, frozenset, collections.OrderedDict, collections.defaultdict, collections.deque),
    *(types.SimpleNamespace, types.MappingProxyType, types.MethodType, functools.partial, weakref.ref, threading.local),
    *(property, classmethod, staticmethod, contextvars.ContextVar, Caller, Members, Philox, Switch, Size),
}
_PURE_MODULES = {
    "builtins", "math", "cmath", "operator", "_operator", "itertools", "functools", "_functools", "collections",
    "_collections", "_bisect", "_heapq", "_abc", "_struct", "_string", "_sre", "re", "types", "typing", "_typing",
    "weakref", "_weakref", "unicodedata",
}  # fmt: skip
_IMPURE_BUILTINS = {
    "__import__", "attrgetter", "breakpoint", "compile", "delattr", "eval", "exec", "getattr", "getweakrefcount",
    "getweakrefs", "globals", "hasattr", "input", "locals", "methodcaller", "open", "print", "setattr",
}  # fmt: skip
_IMPURE_NUMPY = re.compile(r"random|file|load|save|^set|^_set|err|extobj|memmap")
# The engine's settings, and what looks at the state of a backward that is running.
_IMPURE_ENGINE = re.compile(r"\._core\.(cpu|cuda)\.|\.(watch_|queue_callback|set_printoptions)")
# A function without arguments can only tell of state. The modes, or the obstacles to a replay, cover what these tell.
_GUARDED_QUERIES = {
    "active_level", "cuda_device_ids", "current_cuda_device", "current_modes", "current_packer", "device_ids",
    "get_default_device", "get_default_dtype", "is_accumulating", "is_grad_enabled", "is_recording",
    "is_winograd_enabled", "newest_node_number", "open_batches", "walk_notes",
}  # fmt: skip


def _by_identity(function: Callable[[type], _Result]) -> Callable[[type], _Result]:
    """A cache for a lasting fact about a class, whose metaclass may have any idea of equality."""
    known: dict[int, tuple[_Result, Any]] = {}

    @functools.wraps(function)
    def cached(kind: type) -> _Result:
        key = id(kind)
        if key not in known:
            known[key] = function(kind), weakref.ref(kind, functools.partial(known.pop, key))
        return known[key][0]

    return cached


def is_value(value: Any) -> bool:
    """Whether it is immutable throughout."""
    kind = type(value)
    if kind in _VALUES:
        return True
    if kind is tuple:
        return all(map(is_value, value))
    if kind is slice:
        return is_value((value.start, value.stop, value.step))
    if issubclass(kind, (np.number, np.bool_, np.dtype)):
        return is_native(kind)
    return issubclass(kind, types.GenericAlias) or (kind.__module__ == "typing" and not issubclass(kind, type))


@_by_identity
def is_native(kind: type) -> bool:
    """Whether the class is written in C."""
    if not kind.__flags__ & _HEAP_TYPE:
        return True
    for value in vars(kind).values():
        if type(value) in _DESCRIPTORS and value.__objclass__ is kind:
            return True
        if type(value) is types.BuiltinFunctionType and value.__self__ is kind:
            return True
    return False


def native_base(kind: type) -> type:
    return kind.__mro__[_depth_of_native_base(kind)]


@_by_identity
def _depth_of_native_base(kind: type) -> int:
    return next(depth for depth, base in enumerate(kind.__mro__) if is_native(base))


@_by_identity
def is_ours(kind: type) -> bool:
    """Whether dyngraph defines the class, under whatever name it goes."""
    if is_native(kind):
        return kind is Tensor or _home(kind).startswith("dyngraph.")
    module = sys.modules.get(_home(kind))
    return str(getattr(module, "__file__", "")).startswith(PACKAGE)


def _home(thing: Any) -> str:
    module = home_of(thing)
    return home_of(type(thing)) if module in ("", "None") else module


def _takes_nothing(function: Any) -> bool:
    code = getattr(function, "__code__", None)
    return isinstance(code, types.CodeType) and not (code.co_argcount or code.co_flags & inspect.CO_VARARGS)


def is_pure(thing: Any) -> bool:
    """Whether a function or class that is not traced depends on its arguments alone, and changes nothing else."""
    if type(thing) is Op or type(thing) is Operation or type(thing) is np.ufunc:
        return True
    module, name = _home(thing), getattr(thing, "__name__", "")
    if module.startswith("dyngraph."):
        if _takes_nothing(thing):
            return name in _GUARDED_QUERIES
        return not _IMPURE_ENGINE.search(f"{module}.{name}") and (callable(thing) or hasattr(type(thing), "__get__"))
    if not issubclass(type(thing), (type, types.BuiltinFunctionType, type(np.sum))):
        return False
    if module.partition(".")[0] == "numpy":
        return not (_IMPURE_NUMPY.search(name) or "random" in module)
    return module in _PURE_MODULES and name not in _IMPURE_BUILTINS
