"""Makes `import torch` and every import below it succeed, with modules whose members are dyngraph's.

`from torch.a import b` falls back on importing the module `torch.a.b` if there is no such attribute. That is how a name
that dyngraph lacks can be imported, to fail on use, while `hasattr(torch.a, "b")` stays False.
"""

import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any, NoReturn

from .._core import type_name_prefix
from .names import MISSING, MODULES, NAMESPACE, ROOTS, lookup, public_members


def _lack(name: str) -> str:
    if name.partition(".")[0] not in MODULES:
        return f"dyngraph has no {name}: its stand-in for torchvision needs Pillow; pip install 'dyngraph[vision]'"
    return f"dyngraph has no {name}; `python -m dyngraph check PATH` lists all that a program would miss"


class Facade(ModuleType):
    """One of PyTorch's modules. Members are found on first use, and kept."""

    def __getattr__(self, member: str) -> Any:
        if member == "__all__":
            return public_members(self.__name__)
        name = f"{self.__name__}.{member}"
        value = lookup(name)
        if value is MISSING:
            raise AttributeError(_lack(name))
        vars(self)[member] = value = import_module(name) if value is NAMESPACE else value
        return value

    def __setattr__(self, member: str, value: object) -> None:
        # An import binds each module to its parent, which would show a missing name or hide a function.
        if not (isinstance(value, Facade) and value.__name__ == f"{self.__name__}.{member}"):
            super().__setattr__(member, value)

    def __dir__(self) -> list[str]:
        return [*{*vars(self), *public_members(self.__name__)}]


class Missing(Facade):
    """A module, class, function or constant that dyngraph lacks. It may be mentioned, but not used."""

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(_lack(self.__name__))

    __call__ = __bool__ = __getitem__ = _refuse

    def __mro_entries__(self, bases: object) -> tuple[type]:
        """A subclass can be defined, and fails when it is instantiated."""
        return (type(self.__name__, (), {"__new__": self._refuse}),)

    def __instancecheck__(self, other: object) -> bool:
        return False

    __subclasscheck__ = __instancecheck__

    def __or__(self, other: object) -> object:
        """In an annotation or for `isinstance`, a union with a class that has no instances."""
        return other

    __ror__ = __or__

    def __repr__(self) -> str:
        return f"<{self.__name__}, which dyngraph lacks>"


class Importer:
    """The finder and loader of all facades."""

    def spec(self, name: str) -> ModuleSpec:
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return self.spec(name) if name.partition(".")[0] in ROOTS else None

    def create_module(self, spec: ModuleSpec) -> Facade:
        return (Missing if lookup(spec.name) is MISSING else Facade)(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


IMPORTER = Importer()


def install() -> None:
    """From now on `torch` is dyngraph, in this process and in those that multiprocessing starts from it."""
    type_name_prefix.package = "torch"
    if IMPORTER not in sys.meta_path:
        sys.meta_path.insert(0, IMPORTER)
    if (folder := os.path.join(os.path.dirname(__file__), "path")) not in sys.path:
        sys.path.insert(0, folder)


def take_over(name: str) -> None:
    """Install, and put a facade in the place of the module that is being imported."""
    install()
    sys.modules[name] = module_from_spec(IMPORTER.spec(name))
