"""Imports on first use, which keep `import dyngraph` short."""

import sys
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from ._core import NAMESPACES, Tensor, install

# For each package, the submodule behind each name that waits for its first use.
_DEFERRED: dict[str, dict[str, str]] = {}


def import_on_first_use(package: str, submodules: str, names: str = "", methods: str = "") -> None:
    """Have a package import each of these submodules when it is first named.

    So do `names`, which the package takes from the submodule or which that declares with `op` for the top level, and
    `methods`, which it declares for `Tensor`. Each argument is a list of words.
    """
    deferred = _DEFERRED.setdefault(package, {})
    deferred.update({each: each for each in submodules.split()} | dict.fromkeys(names.split(), submodules))
    vars(sys.modules[package]).update(__getattr__=partial(_attribute, package), __dir__=partial(_names, package))
    for name in methods.split():
        if name not in NAMESPACES["Tensor"]:
            install(name, _DeferredMethod(f"{package}.{submodules}", name))


def _names(package: str) -> list[str]:
    return list({*vars(sys.modules[package]), *_DEFERRED[package]})


def _attribute(package: str, name: str) -> object:
    deferred, owner = _DEFERRED[package], sys.modules[package]
    if name == "__all__":  # `import *` asks for this, and then takes what the package holds.
        for each in list(deferred):
            with suppress(ImportError):  # It may need an extra.
                getattr(owner, each)
    if name not in deferred:
        raise AttributeError(f"module {package!r} has no attribute {name!r}", name=name, obj=owner)
    module = import_module(f"{package}.{deferred[name]}")
    if name == deferred[name]:
        return module
    value = vars(owner)[name] = NAMESPACES.get(package, {}).get(name) or getattr(module, name)
    return value


class _DeferredMethod:
    """Holds a method's place in `Tensor`, until `op` puts the real one there."""

    def __init__(self, module: str, name: str) -> None:
        self.module, self.name = module, name

    def __get__(self, tensor: Tensor | None, owner: type | None = None) -> Any:
        import_module(self.module)
        if self.name not in NAMESPACES["Tensor"]:
            raise AttributeError(f"{self.module} has not declared Tensor.{self.name}")
        return NAMESPACES["Tensor"][self.name].__get__(tensor, owner)
