"""A module's parameters, buffers or children as a mapping."""

import itertools
from collections.abc import Iterator, MutableMapping
from typing import Any


class Positions:
    """The names of a module's members of one kind as a list, and how many of the first are "0", "1" and so on."""

    def __init__(self, source: dict[str, bool]) -> None:
        self.source, self.numbered = source, 0
        self.names: list[str] = []

    def catch_up(self) -> None:
        count = len(self.names)
        # A slice is assigned, so that two threads that read at once do no harm.
        self.names[count:] = list(itertools.islice(reversed(self.source), len(self.source) - count))[::-1]
        numbered = self.numbered
        while numbered < len(self.names) and self.names[numbered] == str(numbered):
            numbered += 1
        self.numbered = numbered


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
        self._attributes.pop(POSITIONS, None)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return repr(self.copy())

    def positions(self) -> "Positions":
        """The names by position. They are remembered until a member is removed, so only newer ones are looked at."""
        known: Positions | None = self._attributes.get(POSITIONS)
        if known is None or known.source is not self._names:
            known = self._attributes[POSITIONS] = Positions(self._names)
        if len(known.names) < len(self._names):
            known.catch_up()
        return known

    def truncate(self, count: int) -> None:
        """Remove all but the first `count` members."""
        known = self.positions()
        while len(self._names) > count:
            del self._attributes[self._names.popitem()[0]]
        del known.names[count:]
        known.numbered = min(known.numbered, count)

    def clear(self) -> None:
        self.truncate(0)

    def copy(self) -> dict[str, Any]:
        """The members as they are now."""
        return dict(self)


# The attributes that list each kind of member, as {name: whether a state dict holds it}. Pickles store these names.
PARAMETERS, BUFFERS, MODULES = KINDS = "_parameter_names", "_buffer_names", "_module_names"
POSITIONS = "_member_positions"  # a cache, which pickles leave out


def unregister(attributes: dict[str, Any], name: str) -> None:
    for kind in KINDS:
        if name in attributes.get(kind, ()):
            del attributes[kind][name]
            attributes.pop(POSITIONS, None)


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
