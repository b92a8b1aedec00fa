"""What each of PyTorch's dotted names stands for. `run` and `check` both ask here, so they agree.

A name exists if the catalog has it. It stands for the first of these: dyngraph's object at the same path, its row in
`internals.py`, what the object's usual name stands for, and a placeholder.
"""

import os
from ast import literal_eval
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NamedTuple

from .._missing import Missing, missing_class, missing_function
from . import catalog
from .internals import FALLBACKS, OVERRIDES, Later, Same

PACKAGE = __name__.partition(".")[0]
HAS_PILLOW = find_spec("PIL") is not None
ABSENT: Any = object()


class Namespace(NamedTuple):
    """One of PyTorch's modules. Its members are looked up by name in turn."""

    name: str


@cache
def module_behind(name: str) -> ModuleType | None:
    """dyngraph's module at the same path as one of PyTorch's."""
    parent, _, last = name.rpartition(".")
    if not parent:
        return import_module(PACKAGE) if name == "torch" else import_module(f"{PACKAGE}.vision") if HAS_PILLOW else None
    if (package := module_behind(parent)) is None:
        return None
    if isinstance(member := vars(package).get(last), ModuleType):
        return member if member.__name__.startswith(f"{PACKAGE}.") else None
    inner = f"{package.__name__}.{last}"
    return import_module(inner) if hasattr(package, "__path__") and find_spec(inner) else None


def _provided(module: str, name: str, kind: str) -> Any:
    path = f"{module}.{name}"
    value = OVERRIDES[path] if path in OVERRIDES else getattr(module_behind(module) or ABSENT, name, ABSENT)
    if value is ABSENT or (isinstance(value, ModuleType) and kind != catalog.VALUE):
        value = FALLBACKS.get(path, ABSENT)
    if isinstance(value, Later):
        return getattr(import_module(f"{__package__}.{value.module}"), value.name)
    return lookup(value.path) if isinstance(value, Same) else value


@cache
def _stand_in(module: str, name: str) -> Any:
    """For what dyngraph lacks. Constants and exceptions need nothing of it."""
    entry, path = catalog.entries(module)[name], f"{module}.{name}"
    reason = ""
    if module.startswith("torchvision") and not HAS_PILLOW:
        reason = "its stand-in for torchvision needs Pillow: pip install 'dyngraph[vision]'"
    match entry.kind:
        case catalog.CONSTANT:
            return literal_eval(entry.detail)
        case catalog.EXCEPTION:
            return type(name, (UserWarning if name.endswith("Warning") else RuntimeError,), {"__module__": module})
        case catalog.CLASS:
            return missing_class(path, reason)
        case catalog.FUNCTION:
            return missing_function(path, reason)
    return Missing(path, reason)


def member(module: str, name: str) -> Any:
    """The object, a `Namespace`, or ABSENT if PyTorch has no such name."""
    path = f"{module}.{name}"
    if (entry := catalog.entries(module).get(name)) is None:
        if path in catalog.MODULES:
            return Namespace(path)
        return _provided(module, name, catalog.VALUE) if path in OVERRIDES else ABSENT
    is_foreign = entry.detail.partition(".")[0] not in catalog.ROOTS
    if entry.kind == catalog.ALIAS and not entry.original:
        return import_module(entry.detail) if is_foreign else Namespace(entry.detail)
    if (value := _provided(module, name, entry.kind)) is not ABSENT:
        return value
    if entry.kind == catalog.ALIAS:
        if not is_foreign:
            return member(entry.detail, entry.original)
        return getattr(import_module(entry.detail), entry.original, ABSENT)
    if entry.kind in (catalog.CLASS, catalog.EXCEPTION) and entry.detail:
        value = _provided(entry.detail, name, entry.kind)
    return _stand_in(module, name) if value is ABSENT else value


def lookup(path: str) -> Any:
    """`member`, by a dotted name."""
    module, _, name = path.rpartition(".")
    return member(module, name) if module else Namespace(name)


def source_file(module: str) -> str:
    """The file of the nearest of dyngraph's modules."""
    parts = module.replace("torchvision", "torch.vision").split(".")[1:]
    stems = (
        os.path.join(os.path.dirname(os.path.dirname(__file__)), *parts[:end]) for end in range(len(parts), -1, -1)
    )
    return next(file for stem in stems for file in (f"{stem}.py", f"{stem}/__init__.py") if os.path.exists(file))
