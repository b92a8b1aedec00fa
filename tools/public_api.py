"""Finds the package's public names and their signatures, for the API reference and for `tests/public_api.txt`."""

import ast
import functools
import importlib
import inspect
import pkgutil
import sys
from collections.abc import Iterator
from inspect import Parameter, Signature
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any

PACKAGE = "dyngraph"
# It has a command line and no API, and importing parts of it would replace `torch`.
HIDDEN = {f"{PACKAGE}.compat"}
# Where type aliases and type variables come from.
TYPING = {"typing", "types", "collections.abc"}


class Source(str):
    """A default value, as the text that stands for it."""

    def __repr__(self) -> str:
        return str(self)


def is_ours(value: object) -> bool:
    return str(getattr(value, "__module__", "")).partition(".")[0] == PACKAGE


def is_pythons(value: object) -> bool:
    """A function or class of the standard library, whose signature and docstring change with Python's version."""
    is_defined = isinstance(value, type | FunctionType | MethodType)
    return is_defined and str(value.__module__).partition(".")[0] in sys.stdlib_module_names


@functools.cache
def imports(module: ModuleType) -> dict[str, bool]:
    """The names that a module imports, and whether it exports them again by `name as name`."""
    nodes = ast.walk(ast.parse(Path(inspect.getfile(module)).read_bytes()))
    aliases = [alias for node in nodes if isinstance(node, ast.Import | ast.ImportFrom) for alias in node.names]
    return {alias.asname or alias.name: alias.asname == alias.name for alias in aliases}


def declared(module: ModuleType) -> set[str]:
    """The names that a module says are public, submodules included."""
    again = {name for name, exported in imports(module).items() if exported}
    return {*getattr(module, "__all__", ()), *again}


def exports(module: ModuleType) -> dict[str, Any]:
    """A module's public objects, by the rules of type checkers."""
    names = declared(module)
    if not hasattr(module, "__all__"):
        names |= {name for name in dir(module) if name not in imports(module)}
    values = {name: getattr(module, name) for name in sorted(names) if not name.startswith("_")}
    return {
        name: value
        for name, value in values.items()
        if not isinstance(value, ModuleType) and type(value).__module__ not in TYPING and not is_pythons(value)
    }


def namespaces(name: str = PACKAGE) -> Iterator[ModuleType]:
    """Every package, and each plain module that its package declares or whose `__all__` the package does not cover."""
    package = importlib.import_module(name)
    yield package
    for _, child, is_package in pkgutil.iter_modules(package.__path__):
        if (child.startswith("_") and child not in declared(package)) or f"{name}.{child}" in HIDDEN:
            continue
        if is_package:
            yield from namespaces(f"{name}.{child}")
            continue
        module = importlib.import_module(f"{name}.{child}")
        is_declared = child in declared(package) and getattr(package, child) is module
        if is_declared or not all(hasattr(package, each) for each in getattr(module, "__all__", ())):
            yield module


@functools.cache
def public_classes() -> set[type]:
    return {value for module in namespaces() for value in exports(module).values() if isinstance(value, type)}


def members(cls: type) -> dict[str, Any]:
    """The methods and properties that a class defines, or inherits from bases that are not public themselves."""
    listed_elsewhere = {each for base in cls.__mro__[1:] if base in public_classes() for each in base.__mro__}
    owners = [base for base in cls.__mro__ if is_ours(base) and base not in listed_elsewhere]
    names = {name for base in owners for name in vars(base) if not name.startswith("_")}
    # Plain values are left out: they configure a family's one implementation.
    found = {name: inspect.getattr_static(cls, name) for name in sorted(names)}
    return {name: getattr(cls, name, value) for name, value in found.items() if hasattr(value, "__get__")}


def source_of(default: object) -> Source:
    """Text that parses as Python, and is the same in every process."""
    text = getattr(default, "__name__", None) or repr(default)
    try:
        return Source(ast.unparse(ast.parse(text, mode="eval")))
    except SyntaxError:
        return Source("...")


def signature(value: Any, *, bound: bool = False) -> Signature | None:
    """How to call something, without annotations. None if it is not called, or if compiled code does not tell."""
    if isinstance(value, type):
        makers = [
            getattr(base, name) for base in value.__mro__ for name in ("__init__", "__new__") if name in vars(base)
        ]
        return signature(makers[0], bound=True) if hasattr(makers[0], "__code__") else None
    if not (inspect.isroutine(value) or hasattr(value, "__code__")) or not callable(value):
        return None
    try:
        parameters = dict(inspect.signature(value).parameters)
    except ValueError:
        return None
    if inspect.isfunction(value):
        # A wrapper may add keywords, such as `out`.
        outer = inspect.signature(value, follow_wrapped=False).parameters
        parameters |= {name: each for name, each in outer.items() if each.kind == each.KEYWORD_ONLY}
    ordered = sorted(parameters.values(), key=lambda each: each.kind)
    if bound and ordered and ordered[0].kind != Parameter.VAR_POSITIONAL:
        del ordered[0]
    return Signature([plain(each) for each in ordered])


def plain(parameter: Parameter) -> Parameter:
    default = parameter.default if parameter.default is parameter.empty else source_of(parameter.default)
    return Parameter(parameter.name, parameter.kind, default=default)


def member_signature(cls: type, name: str) -> Signature | None:
    unbound = isinstance(inspect.getattr_static(cls, name, None), staticmethod | classmethod)
    return signature(getattr(cls, name), bound=not unbound)
