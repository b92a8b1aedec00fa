"""Modules that hold parameters in a list or a dictionary."""

import sys
import weakref
from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from types import FrameType
from typing import Any

from ..._core import PARAMETERS, Members, Tensor
from ..parameter import Parameter
from .container_bases import _Container, _Dict, _List
from .noting_loads import NotingLoads

__all__ = ["ParameterDict", "ParameterList"]


class _OfParameters(_Container):
    @property
    def _held(self) -> Members:
        return self._parameters

    def _item(self, name: str) -> Any:
        return getattr(self, name)  # which a subclass's `__getattr__`, or a parametrization, may answer

    def _hold(self, name: str, value: Any) -> None:
        self.register_parameter(name, self._accepted(name, value))

    def _accepted(self, name: str, value: Any) -> Any:
        plain = isinstance(value, Tensor) and not isinstance(value, Parameter)
        return Parameter(value) if plain else self._checked_member(name, value, Parameter)

    def extra_repr(self) -> str:
        return "\n".join(
            f"({name}): {None if value is None else f'{value.dtype.name} of shape {tuple(value.shape)}'}"
            for name, value in self._held.items()
        )


class ParameterList(_OfParameters, _List):
    """A list whose parameters are registered. Plain tensors become parameters."""

    def __init__(self, values: Iterable[Tensor | None] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)

    def __iter__(self) -> Iterator[Any]:
        return map(self._item, self._held)

    def _like(self, items: list[tuple[str, Any]]) -> "ParameterList":
        return ParameterList(value for _, value in items)


def _may_sort_names(frame: FrameType | None) -> bool:
    """Whether a walk hands its names to a function that sorts something. No list of parameters would show that."""
    while frame is not None:
        code = frame.f_code
        if code.co_qualname.startswith(("Module.parameters", "ValuesView")):
            return False
        passes_on = frame.f_globals.get("__name__", "").startswith(("dyngraph.", "collections.abc"))
        if not passes_on and not code.co_name.endswith(("comp>", "<genexpr>")):
            return not {"sorted", "sort"}.isdisjoint(code.co_names)
        frame = frame.f_back
    return False


class ParameterDict(_OfParameters, _Dict, NotingLoads):
    """An ordered dictionary whose parameters are registered. Plain tensors become parameters.

    The keys of a plain dict are added in sorted order; those of an `OrderedDict`, or of pairs, in their own.
    """

    # Optimizer states go by position, and the first release did not sort. These let `optim.matching` load its states.
    _given_keys: tuple[str, ...] = ()  # the keys in the order in which they came, if sorting has changed it
    _loaded_unsorted: bool | None = None  # whether the state that was loaded last had that order
    _fetched: set[str] | None = None  # the names that were asked for since the last walk over all members
    _walker_sorts = False  # whether the program may have sorted what that walk gave it

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        if parameters is not None:
            self.update(parameters)

    def get(self, key: str, default: Any = None) -> Any:
        """The parameter of that name, or the default."""
        return self[key] if key in self._held else default

    def setdefault(self, key: str, default: Any = None) -> Any:
        """The parameter of that name, which is `default` if there was none."""
        if key not in self:
            self[key] = default
        return self[key]

    def popitem(self) -> tuple[str, Any]:
        """Remove the newest parameter, and return it with its name."""
        if not len(self):
            raise KeyError("popitem: the ParameterDict is empty")
        key = next(reversed(self))
        return key, self.pop(key)

    def copy(self) -> "ParameterDict":
        """Another dictionary of the same parameters."""
        return ParameterDict(self)

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._held)

    def __getitem__(self, key: str) -> Any:
        if key not in self._parameters:
            raise KeyError(key)
        return getattr(self, key)

    def __getattribute__(self, name: str) -> Any:
        if (fetched := object.__getattribute__(self, "_fetched")) is not None:
            fetched.add(name)
        return object.__getattribute__(self, name)

    def __iter__(self) -> Iterator[str]:
        yield from self._held
        self._note_walk()

    def keys(self) -> KeysView[str]:
        """The names, in order."""
        return KeysView(self)

    def values(self) -> ValuesView[Any]:
        """The parameters."""
        return ValuesView(self)

    def items(self) -> ItemsView[str, Any]:
        """The pairs of name and parameter."""
        return ItemsView(self)

    def update(self, values: Any) -> None:
        """Add or replace parameters, from a mapping or from pairs."""
        items = dict(values)
        given = values._keys_as_given() if isinstance(values, ParameterDict) else list(items)
        given = list(dict.fromkeys(self._keys_as_given() + given))
        unordered = isinstance(values, Mapping) and not isinstance(values, OrderedDict)
        super().update(sorted(items.items()) if unordered else items)
        self._given_keys = tuple(given) if given != list(self._held) else ()
        self._enlist()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._enlist()

    def _enlist(self) -> None:
        if self._given_keys:
            _RESORTED[id(self)] = self

    def _hold(self, name: str, value: Any) -> None:
        if name not in self._held and name in self._given_keys:
            self._given_keys = tuple(key for key in self._given_keys if key != name)
        super()._hold(name, value)

    def _keys_as_given(self) -> list[str]:
        return [key for key in dict.fromkeys([*self._given_keys, *self._held]) if key in self]

    def _given_ranks(self) -> dict[Tensor, int]:
        ranks: dict[Tensor, int] = {}
        for rank, key in enumerate(self._keys_as_given()):
            ranks.setdefault(self._held[key], rank)
        return {param: ranks[param] for param in self._held.values() if param is not None}

    def _note_walk(self) -> None:
        if self._given_keys:
            self._fetched, self._walker_sorts = set(), _may_sort_names(sys._getframe(1))

    def _members_of(self, kind: str) -> list[tuple[str, Any]]:
        if kind == PARAMETERS:
            self._note_walk()
        return super()._members_of(kind)

    def _walked(self, params: list[Tensor]) -> bool:
        """Whether the program last got these by a walk over the members, rather than each by its key."""
        fetched = self._fetched
        return fetched is not None and not set(params) <= {each for key, each in self._held.items() if key in fetched}

    def _note_load(self, state_dict: dict[str, Any], prefix: str, local_metadata: dict[str, Any]) -> None:
        # A state without metadata has been through a format, or a program, that need not keep the order.
        if self._given_keys and "version" in local_metadata:
            own = dict.fromkeys(prefix + key for key in self._held if prefix + key in state_dict)
            self._loaded_unsorted = [key for key in state_dict if key in own] != list(own)


_RESORTED: weakref.WeakValueDictionary[int, ParameterDict] = weakref.WeakValueDictionary()


def resorted_dicts() -> list[ParameterDict]:
    """The dictionaries in which sorting has changed the order of the keys."""
    return list(_RESORTED.values())
