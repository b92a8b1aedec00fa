"""Modules that hold other modules in a list or a dictionary."""

import itertools
import operator
from collections.abc import Iterable, Mapping
from typing import Any

from .container_bases import _Dict, _List
from .module import Module

# Pickled models, and programs for PyTorch, look for these here.
from .parameter_containers import ParameterDict as ParameterDict
from .parameter_containers import ParameterList as ParameterList

__all__ = ["ModuleDict", "ModuleList", "Sequential"]


class Sequential(_List):
    """Calls its modules in order, each on the result of the last. They come one by one, or in a mapping by name."""

    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        super().__init__()
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            for name, module in modules[0].items():
                self.add_module(name, module)
        else:
            for number, child in enumerate(modules):
                self._hold(str(number), child)

    def _like(self, items: list[tuple[str, Any]]) -> "Sequential":
        # A subclass with a forward of its own needs it for a slice too. Most others have their own constructor.
        kind = Sequential if type(self).forward is Sequential.forward else type(self)
        return kind(dict(items))

    def __add__(self, other: Iterable[Any]) -> "Sequential":
        return Sequential(*self).extend(other)

    def __mul__(self, count: int) -> "Sequential":
        if operator.index(count) <= 0:
            raise ValueError(f"Sequential: can only be repeated a positive number of times, got {count}")
        return Sequential(*list(self) * count)

    __rmul__ = __mul__

    def forward(self, input: Any) -> Any:
        for module in self._modules.values():
            input = module(input)
        return input


class ModuleList(_List):
    """A list whose modules are registered."""

    def __init__(self, modules: Iterable[Module | None] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.extend(modules)

    def _like(self, items: list[tuple[str, Any]]) -> "ModuleList":
        return ModuleList(value for _, value in items)

    def _repr_children(self) -> list[str]:
        """Neighbours that read the same share an entry."""
        lines, start = [], 0
        for text, run in itertools.groupby(map(repr, self)):
            count = len(list(run))
            lines.append(f"({start}): {text}" if count == 1 else f"({start}-{start + count - 1}): {count} x {text}")
            start += count
        return lines


class ModuleDict(_Dict):
    """An ordered dictionary whose modules are registered. They are also its attributes."""

    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        if modules is not None:
            self.update(modules)

    def __getitem__(self, key: str) -> Any:
        return self._modules[key]
