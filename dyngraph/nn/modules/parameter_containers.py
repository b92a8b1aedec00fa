"""Modules that hold parameters in a list or a dictionary."""

from collections.abc import Iterable, Iterator
from typing import Any

from ..._core.tensor import Tensor
from ..parameter import Parameter
from .container import _Container, _Dict, _List
from .members import Members

__all__ = ["ParameterDict", "ParameterList"]


class _OfParameters(_Container):
    @property
    def _held(self) -> Members:
        return self._parameters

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

    def _like(self, items: list[tuple[str, Any]]) -> "ParameterList":
        return ParameterList(value for _, value in items)


class ParameterDict(_OfParameters, _Dict):
    """An ordered dictionary whose parameters are registered. Plain tensors become parameters."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(() if parameters is None else parameters)

    def get(self, key: str, default: Any = None) -> Any:
        """The parameter of that name, or the default."""
        return self._held.get(key, default)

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
        return ParameterDict(self.items())

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._held)
