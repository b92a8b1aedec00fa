"""Operators by namespace: `ops.mylib.scale` for one from `library`, and `ops.aten.add` for a built-in operation."""

import functools
from pathlib import Path
from typing import Any, NoReturn

from ._core import UPWARD, Tensor
from .library.operators import DEFINED


@functools.cache
def _overloads() -> dict[str, list[str]]:
    """By the name of each of PyTorch's operators. tools/pytorch_names.py writes the list."""
    lines = (Path(__file__).parent / "library/built_in.txt").read_text().splitlines()
    return {name: overloads for name, *overloads in map(str.split, lines)}


class _BuiltIn:
    """One of PyTorch's operators, or an overload of it. Each can be named, and those that we have can be called."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, overload: str) -> "_BuiltIn":
        if overload.startswith("__") or overload not in _overloads().get(self.__name__, ()):
            raise AttributeError(f"{self!r} has no attribute {overload!r}")
        return _built_in(f"{self.__name__}.{overload}")

    @property
    def overloadpacket(self) -> "_BuiltIn":
        return _built_in(self.__name__.partition(".")[0])

    def overloads(self) -> list[str]:
        return list(_overloads()[self.overloadpacket.__name__])

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        namespace, _, name = self.__name__.partition(".")[0].partition("::")
        package = UPWARD.find_module(__package__)
        family, _, member = name.partition("_")
        owner, name = (getattr(package, family), member) if family in ("fft", "linalg", "special") else (package, name)
        function = getattr(owner, name, None) or getattr(Tensor, name, None)
        if namespace != "aten" or not callable(function) or isinstance(function, type):
            raise NotImplementedError(f"dyngraph does not have {self!r}")
        return function(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _built_in, (self.__name__,)

    def __repr__(self) -> str:
        return self.__name__.replace("::", ".")


@functools.cache
def _built_in(name: str) -> _BuiltIn:
    return _BuiltIn(name)


class _Namespace:
    def __init__(self, name: str) -> None:
        self.name = name

    def __getattr__(self, name: str) -> Any:
        if (qualname := f"{vars(self).get('name')}::{name}") in DEFINED:
            return DEFINED[qualname]
        if qualname in _overloads():
            return _built_in(qualname)
        raise AttributeError(f"the namespace {vars(self).get('name')!r} has no operator {name!r}")

    def __dir__(self) -> list[str]:
        return [each.partition("::")[2] for each in (*DEFINED, *_overloads()) if each.startswith(f"{self.name}::")]


def load_library(path: str) -> NoReturn:
    """Refused: an extension that was compiled against PyTorch cannot work here."""
    raise OSError(f"load_library: dyngraph cannot load {path}, which was compiled for PyTorch")


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, _Namespace(name))
