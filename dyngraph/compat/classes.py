"""Makes dyngraph's classes look like PyTorch's, since libraries tell what an object is by its class's path.

A class that is pickled as a value goes by that path, so PyTorch can open it. An instance keeps naming dyngraph's class,
since its state is dyngraph's.
"""

import copyreg
import inspect
import sys
from importlib import import_module
from typing import Any

from .._core import (
    RENAMED,
    Device,
    DType,
    MemoryFormat,
    Tensor,
    TensorLayout,
    call_with_classes,
    home_of,
    install,
    rename,
    set_metaclass,
)
from .._missing import Placeholder
from ..nn import Parameter
from . import catalog
from .names import PACKAGE, member

IMMUTABLE_TYPE = 1 << 8
FIXED = ("__name__", "__qualname__", "__bases__", "__class__")  # A compiled class has no room for new ones.
# Methods that PyTorch's class lacks, and that a library would take for a promise: it would put a state in its
# checkpoints that PyTorch then refuses.
UNADVERTISED = {"torch.utils.data.dataloader.DataLoader": ("state_dict", "load_state_dict")}
_DELETED = object()
_seen: set[str] = set()


class _TensorMeta(type):
    """Lets a program give `Tensor` attributes, which a compiled class refuses."""

    def __setattr__(cls, name: str, value: object) -> None:
        if cls is Tensor and cls.__flags__ & IMMUTABLE_TYPE and name not in FIXED:
            install(name, value)  # It comes back here with the class unlocked.
        elif value is _DELETED:
            super().__delattr__(name)
        else:
            super().__setattr__(name, value)

    def __delattr__(cls, name: str) -> None:
        setattr(cls, name, _DELETED)


def _reduce(instance: object) -> Any:
    reduced = instance.__reduce_ex__(4)
    if isinstance(reduced, str):
        return reduced
    function, arguments, *rest = reduced
    call = function, *arguments
    classes = {place: RENAMED[each] for place, each in enumerate(call) if isinstance(each, type) and each in RENAMED}
    call = tuple(None if place in classes else each for place, each in enumerate(call))
    return (call_with_classes, (call, classes), *rest) if classes else reduced


def _unadvertise(cls: Any, names: tuple[str, ...]) -> None:
    """A program can still call these methods, but they fulfil no `Protocol`."""
    methods = {name: vars(cls)[name] for name in names}

    def __getattr__(self: object, name: str) -> Any:
        # From Python 3.12, a protocol does not ask here.
        if name not in methods or sys._getframe(1).f_globals.get("__name__") in ("typing", "typing_extensions"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}", name=name, obj=self)
        return methods[name].__get__(self)

    cls.__getattr__ = __getattr__
    for name in names:
        delattr(cls, name)


def _rename(cls: type, module: str, name: str) -> None:
    # `inspect` and `typing` expect a class's module to have been imported.
    home = import_module(module)
    if cls in RENAMED:  # by that import
        return
    if module != "torch" and not inspect.getfile(home).endswith(f"{module.rpartition('.')[2]}.py"):
        home.__file__ = inspect.getfile(cls)
    rename(cls, module, name)
    if names := UNADVERTISED.get(f"{module}.{name}"):
        _unadvertise(cls, names)
    copyreg.dispatch_table.setdefault(cls, _reduce)


def adopt(module: str, name: str, value: object) -> None:
    """If this member of one of PyTorch's modules is a class of ours with the same name, give it PyTorch's path."""
    if not isinstance(value, type) or value.__name__ != name or value in RENAMED or isinstance(value, Placeholder):
        return
    home = catalog.home_of_class(module, name) if home_of(value).partition(".")[0] == PACKAGE else None
    if home and member(home, name) is value:
        _rename(value, home, name)


def adopt_imported() -> None:
    """`adopt` the classes in dyngraph's modules, which a program may meet without ever naming them."""
    if len(sys.modules) == len(_seen):
        return
    imported = set(sys.modules)
    new = sorted(name for name in imported - _seen if name.partition(".")[0] == PACKAGE)
    _seen.clear()
    _seen.update(imported)
    for name in new:
        path = name.replace(f"{PACKAGE}.vision", "torchvision").replace(PACKAGE, "torch")
        for cls in list(vars(sys.modules[name]).values()):
            module = path if isinstance(cls, type) and cls.__module__ == name else ""
            while module and cls not in RENAMED:
                if cls.__name__ in catalog.entries(module) and member(module, cls.__name__) is cls:
                    adopt(module, cls.__name__, cls)
                module = module.rpartition(".")[0]


def adopt_core() -> None:
    for cls, name in {DType: "dtype", Device: "device", TensorLayout: "layout", MemoryFormat: "memory_format"}.items():
        _rename(cls, "torch", name)
    adopt_imported()
    set_metaclass(Tensor, _TensorMeta)
    type(Parameter).__bases__ = (_TensorMeta,)  # So that a class can derive from both.
    Tensor.__module__ = "torch"  # Or else the metaclass's would show.
