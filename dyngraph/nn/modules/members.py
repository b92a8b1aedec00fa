"""A module's parameters, buffers or children as a mapping."""

from collections.abc import Iterator, MutableMapping
from typing import Any


class Members(MutableMapping[str, Any]):
    """A live, ordered, writable view of the attributes that are registered as one kind of member.

    The values are ordinary entries of the instance dictionary, so `self.weight` costs what any attribute does.
    The view is made on demand: were it stored, every module would be a reference cycle.
    """

    def __init__(self, attributes: dict[str, Any], kind: str) -> None:
        self._attributes = attributes
        self._names: dict[str, bool] = attributes[kind]

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(name)
        return self._attributes[name]

    def __setitem__(self, name: str, value: Any) -> None:
        if name not in self._names:
            unregister(self._attributes, name)
            self._names[name] = True
        self._attributes[name] = value

    def __delitem__(self, name: str) -> None:
        del self._names[name]
        del self._attributes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return repr(self.copy())

    def copy(self) -> dict[str, Any]:
        """The members as they are now."""
        return dict(self)


# The attributes that list each kind of member, as {name: whether a state dict holds it}. Pickles store these names.
PARAMETERS, BUFFERS, MODULES = KINDS = "_parameter_names", "_buffer_names", "_module_names"


def unregister(attributes: dict[str, Any], name: str) -> None:
    for kind in KINDS:
        attributes.get(kind, {}).pop(name, None)


def members_property(kind: str) -> Any:
    def read(module: object) -> Members:
        if kind not in vars(module):
            raise AttributeError(f"{type(module).__name__}: call super().__init__() before using or adding members")
        return Members(vars(module), kind)

    def write(module: object, given: Any) -> None:
        members, values = read(module), dict(given)
        members.clear()
        members.update(values)

    return property(read, write)
