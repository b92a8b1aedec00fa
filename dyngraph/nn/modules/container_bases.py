"""What the lists and dictionaries of modules share with those of parameters."""

import operator
from collections.abc import ItemsView, Iterable, Iterator, KeysView, ValuesView
from typing import Any, Self

from ..._core import Members, Tensor
from .module import Module


class _Container(Module):
    """Holds modules. `_OfParameters` makes it hold parameters."""

    @property
    def _held(self) -> Members:
        return self._modules

    def _item(self, name: str) -> Any:
        return self._modules[name]

    def _hold(self, name: str, value: Any) -> None:
        self.add_module(name, self._accepted(name, value))

    def _accepted(self, name: str, value: Any) -> Any:
        return self._checked_member(name, value, Module)

    def __len__(self) -> int:
        return len(self._held)


class _List(_Container):
    """Members are named by their positions."""

    def _position(self, index: int, count: int) -> int:
        if not -count <= (position := operator.index(index)) < count:
            raise IndexError(f"{type(self).__name__}: index {index} is out of range for {count} items")
        return position % count

    def _get_abs_string_index(self, index: int) -> str:
        return str(self._position(index, len(self._held)))

    def _name_at(self, index: int) -> str:
        names, _ = self._held.positions()
        return names[self._position(index, len(names))]

    def _take_from(self, position: int) -> tuple[int, list[Any]]:
        """Remove the items that need new names after a change at this position: where they began, and their list."""
        held = self._held
        start = min(position, held.positions()[1])
        return start, [held.popitem()[1] for _ in range(len(held) - start)][::-1]

    def _put_back(self, values: list[Any]) -> None:
        held = self._held
        for number, value in enumerate(values, len(held)):
            held[str(number)] = value

    def _like(self, items: list[tuple[str, Any]]) -> Any:
        raise NotImplementedError

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._like([(name, self._item(name)) for name in self._held.positions()[0][index]])
        return self._item(self._name_at(index))

    def __setitem__(self, index: int, value: Any) -> None:
        self._hold(self._name_at(index), value)

    def __delitem__(self, index: int | slice) -> None:
        count = len(self._held)
        dropped = range(count)[index] if isinstance(index, slice) else [self._position(index, count)]
        start, values = self._take_from(min(dropped, default=count))
        self._put_back([value for position, value in enumerate(values, start) if position not in dropped])

    def __iter__(self) -> Iterator[Any]:
        return iter(self._held.values())

    def __add__(self, other: Iterable[Any]) -> Any:
        return self._like([]).extend(self).extend(other)

    def __iadd__(self, other: Iterable[Any]) -> Self:
        return self.extend(other)

    def append(self, value: Any) -> Self:
        """Add an item at the end."""
        held = self._held
        number = len(held)
        # A slice of a Sequential keeps its names, so this one may be taken.
        if str(number) in held and (last := next(reversed(held))).isdecimal():
            number = int(last)
        while str(number) in held:
            number += 1
        self._hold(str(number), value)
        return self

    def extend(self, values: Iterable[Any]) -> Self:
        """Add items at the end."""
        if isinstance(values, Tensor) or not isinstance(values, Iterable):
            raise TypeError(f"{type(self).__name__}: expected an iterable of items, got {type(values).__name__}")
        for value in list(values):
            self.append(value)
        return self

    def insert(self, index: int, value: Any) -> Self:
        """Add an item before a position."""
        position = slice(operator.index(index)).indices(len(self._held))[1]
        _List.append(self, value)
        start, values = self._take_from(position)
        values.insert(position - start, values.pop())
        self._put_back(values)
        return self

    def pop(self, key: int | slice = -1) -> Any:
        """Remove an item and return it."""
        value = self[key]
        del self[key]
        return value


class _Dict(_Container):
    def __getitem__(self, key: str) -> Any:
        return self._held[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._hold(key, value)

    def __delitem__(self, key: str) -> None:
        del self._held[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._held)

    def __contains__(self, key: object) -> bool:
        return key in self._held

    def keys(self) -> KeysView[str]:
        """The names, in the order in which they were added."""
        return self._held.keys()

    def values(self) -> ValuesView[Any]:
        """The items."""
        return self._held.values()

    def items(self) -> ItemsView[str, Any]:
        """The pairs of name and item."""
        return self._held.items()

    def pop(self, key: str) -> Any:
        """Remove an item and return it."""
        return self._held.pop(key)

    def clear(self) -> None:
        """Remove all items."""
        self._held.clear()

    def update(self, values: Any) -> None:
        """Add or replace items, from a mapping or from pairs."""
        for key, value in dict(values).items():
            self[key] = value
