"""What is known of objects that are written in C: which are values, and which functions have no hidden state."""

import collections
import contextvars
import functools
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
_IMPURE_ENGINE = re.compile(r"\._core\.(cpu|cuda)\.(?!.*\.(device_ids|is_winograd_enabled)$)|\.watch_|\.queue_callback")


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


def is_pure(thing: Any) -> bool:
    """Whether a native function or class depends on its arguments alone, and changes nothing else."""
    if type(thing) is Op or type(thing) is Operation or type(thing) is np.ufunc:
        return True
    module, name = _home(thing), getattr(thing, "__name__", "")
    if module.startswith("dyngraph."):
        return not _IMPURE_ENGINE.search(f"{module}.{name}") and (callable(thing) or hasattr(type(thing), "__get__"))
    if not issubclass(type(thing), (type, types.BuiltinFunctionType, type(np.sum))):
        return False
    if module.partition(".")[0] == "numpy":
        return not (_IMPURE_NUMPY.search(name) or "random" in module)
    return module in _PURE_MODULES and name not in _IMPURE_BUILTINS
