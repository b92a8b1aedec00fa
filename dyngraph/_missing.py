"""Placeholders for what PyTorch has and dyngraph lacks. One may be mentioned, and raises when it is used.

To mention is to put it in an annotation, an `isinstance`, a list of base classes, a comparison or a table's key.
"""

from abc import ABCMeta
from typing import Any, NoReturn


class Placeholder:
    """What the two kinds share."""

    _lacking: str

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(self._lacking)

    __call__ = __iter__ = __enter__ = __exit__ = _refuse

    def __getattr__(self, member: str) -> Any:
        """An enum's member or a method. Python probes classes and functions for private names, so those have none."""
        is_value = not vars(self).get("_is_function", True)
        if member.startswith("__" if is_value else "_") or "_path" not in vars(self):
            raise AttributeError(f"{self!r} has no attribute {member!r}", name=member, obj=self)
        inner = Missing(f"{self._path}.{member}")
        setattr(self, member, inner)
        return inner


class Missing(Placeholder):
    """A function or a value. `reason` may say what to do instead."""

    def __init__(self, path: str, reason: str = "", is_function: bool = False) -> None:
        self._path, self._lacking, self._is_function = path, _message(path, reason), is_function
        self.__module__, _, self.__name__ = path.rpartition(".")
        self.__qualname__ = self.__name__

    __getitem__ = __int__ = __float__ = __index__ = __len__ = __contains__ = Placeholder._refuse
    __lt__ = __le__ = __gt__ = __ge__ = __add__ = __radd__ = __mul__ = __rmul__ = Placeholder._refuse

    def __bool__(self) -> bool:
        return self._is_function or self._refuse()

    def __mro_entries__(self, bases: object) -> tuple[type]:
        return (missing_class(self._path),)

    def __instancecheck__(self, other: object) -> bool:
        return False

    __subclasscheck__ = __instancecheck__

    def __or__(self, other: object) -> object:
        """A union with a class that has no instances."""
        return other

    __ror__ = __or__

    def __reduce__(self) -> str:
        return self.__name__

    def __str__(self) -> str:
        return self._path

    def __repr__(self) -> str:
        return f"<{self._path}, which dyngraph lacks>"


class MissingClass(Placeholder, ABCMeta):
    """A class with no instances. A subclass can be defined, and fails when it is instantiated."""

    def __getitem__(cls, parameters: object) -> "MissingClass":
        return cls


def _message(path: str, reason: str) -> str:
    return f"dyngraph has no {path}; {reason or '`python -m dyngraph check PATH` lists all that a program would miss'}"


def missing_class(path: str, reason: str = "", base: type = object) -> Any:
    module, _, name = path.rpartition(".")
    members = {"__module__": module, "_path": path, "_lacking": _message(path, reason), "__slots__": ()}
    return MissingClass(name, (base,), members | {"__init_subclass__": lambda cls, **options: None})


def missing_function(path: str, reason: str = "") -> Any:
    return Missing(path, reason, is_function=True)
