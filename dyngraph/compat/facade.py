"""The modules that a program gets for `torch` and those below it."""

from importlib import import_module
from types import ModuleType
from typing import Any

from . import catalog
from .classes import adopt, adopt_imported
from .names import ABSENT, Namespace, member, module_behind, source_file

_dictionary = vars(ModuleType)["__dict__"].__get__


def _is_live(module: str, name: str) -> bool:
    """Whether it is a setting that other calls change too, so that no copy of it may be kept."""
    return module.startswith("torch.backends") and isinstance(
        getattr(type(module_behind(module)), name, None), property
    )


class Facade(ModuleType):
    """One of PyTorch's modules. It finds each member on first use, and all of them for `vars`."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        # As a method it would slow the reading of every member.
        _dictionary(self)["__getattr__"] = self.__find

    def __find(self, name: str) -> Any:
        module, value = self.__name__, ABSENT
        if name == "__all__":
            value = [each for each, entry in catalog.entries(module).items() if entry.is_offered] or ABSENT
        elif name == "__file__":
            value = source_file(module)
        elif name not in _dictionary(self).get("__deleted__", ()):
            value = member(module, name)
            adopt(module, name, value)
            adopt_imported()
        if value is ABSENT:
            raise AttributeError(f"module {module!r} has no attribute {name!r}", name=name, obj=self)
        value = import_module(value.name) if type(value) is Namespace else value
        return value if _is_live(module, name) else _dictionary(self).setdefault(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        """cloudpickle stores the modules that a function refers to, and knows how only for plain ones."""
        return import_module, (self.__name__,)

    def __dir__(self) -> list[str]:
        listed = {*catalog.entries(self.__name__), *catalog.submodules(self.__name__)}
        return [*listed.difference(_dictionary(self).get("__deleted__", ())).union(_dictionary(self))]

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        members: dict[str, Any] = _dictionary(self)
        if not members.get("__complete__"):
            members["__complete__"] = True
            for name in [*catalog.entries(self.__name__), *catalog.submodules(self.__name__)]:
                getattr(self, name, None)
        return members

    def __setattr__(self, name: str, value: object) -> None:
        """A patch reaches dyngraph's own module, and so the layers that call through that."""
        is_listed = name in catalog.entries(self.__name__)
        # An import binds each module to its parent, which would hide a function of the same name.
        if is_listed and isinstance(value, Facade) and value.__name__ == f"{self.__name__}.{name}":
            return
        behind = module_behind(self.__name__) if is_listed else None
        is_live = _is_live(self.__name__, name)
        if behind and (is_live or getattr(self, name, ABSENT) is getattr(behind, name, behind)):
            setattr(behind, name, value)
        _dictionary(self).get("__deleted__", set()).discard(name)
        if not is_live:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        getattr(self, name)
        _dictionary(self).pop(name, None)
        _dictionary(self).setdefault("__deleted__", set()).add(name)
