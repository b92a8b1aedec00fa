"""For classes and modes that take operations over, by a method `__torch_function__`."""

import functools
from collections.abc import Callable, Iterable
from importlib import import_module
from inspect import getmembers
from types import GetSetDescriptorType
from typing import Any, TypeVar, cast

from ._core import (
    NAMESPACES,
    DisableTorchFunction,
    DisableTorchFunctionSubclass,
    Tensor,
    TorchFunctionMode,
    current_modes,
    handle_torch_function,
    has_torch_function,
)
from ._core import _disabled_torch_function_impl as _disabled_torch_function_impl

__all__ = [
    "BaseTorchFunctionMode", "DisableTorchFunction", "DisableTorchFunctionSubclass", "TorchFunctionMode",
    "get_default_nowrap_functions", "get_ignored_functions", "get_overridable_functions", "handle_torch_function",
    "has_torch_function", "has_torch_function_unary", "has_torch_function_variadic", "is_tensor_like",
    "is_tensor_method_or_property", "resolve_name", "wrap_torch_function",
]  # fmt: skip

_Function = TypeVar("_Function", bound=Callable[..., Any])
# What `Tensor` has that is never handed to a `__torch_function__`.
_IGNORED = [
    "__delitem__",
    "__init__",
    "__new__",
    "__torch_function__",
    "_hooks",
    "_make_subclass",
    "_share",
    "as_subclass",
]


class BaseTorchFunctionMode(TorchFunctionMode):
    """A mode that passes every call on."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **(kwargs or {}))


def has_torch_function_unary(value: object, /) -> bool:
    """`has_torch_function` of one value."""
    return has_torch_function((value,))


def has_torch_function_variadic(*values: object) -> bool:
    """`has_torch_function` of its arguments."""
    return has_torch_function(values)


def is_tensor_like(inp: object) -> bool:
    """Whether the value is a tensor, or of another class with a `__torch_function__`."""
    return hasattr(type(inp), "__torch_function__")


def wrap_torch_function(dispatcher: Callable[..., Iterable[Any]]) -> Callable[[_Function], _Function]:
    """Decorator: make a function overridable. `dispatcher` takes its arguments, and gives those that may override."""

    def decorate(function: _Function) -> _Function:
        @functools.wraps(function)
        def overridable(*args: Any, **kwargs: Any) -> Any:
            relevant = tuple(dispatcher(*args, **kwargs))
            if has_torch_function(relevant):
                return handle_torch_function(overridable, relevant, *args, **kwargs)
            return function(*args, **kwargs)

        return cast(_Function, overridable)

    return decorate


def get_default_nowrap_functions() -> set[Callable[..., Any]]:
    """The functions whose results `Tensor.__torch_function__` leaves in their class: they give a tensor that exists."""
    return {vars(Tensor)[name].__get__ for name in ("_base", "grad")}


def get_ignored_functions() -> set[Callable[..., Any]]:
    """The public functions of `dyngraph` and of `Tensor` that never go to a `__torch_function__`."""
    public = [each for name, each in vars(import_module(__package__)).items() if name[0] != "_"]
    functions = {each for each in public if callable(each) and not isinstance(each, type)}
    return (functions - _names().keys()) | {getattr(Tensor, name) for name in _IGNORED}


@functools.cache
def _overridable() -> dict[Any, dict[str, Any]]:
    """For each namespace and each property, its functions by their names below the package."""
    # Looking at the names imports the packages that wait for their first use.
    getmembers(Tensor)
    getmembers(import_module(f"{__package__}.nn.functional"))
    for lazy in ("signal", "special"):
        import_module(f"{__package__}.{lazy}")
    found: dict[Any, dict[str, Any]] = {import_module(__package__): {}, Tensor: {}}
    for name, member in vars(Tensor).items():
        if isinstance(member, property | GetSetDescriptorType) and name != "__dict__":
            found[member] = {f"Tensor.{name}.__get__": member.__get__}
        elif callable(member) and name not in _IGNORED:
            found[Tensor][f"Tensor.{name}"] = member
    for place, operations in list(NAMESPACES.items()):
        if place != "Tensor":
            prefix = "" if place == __package__ else f"{place}."
            module = import_module(f"{__package__}.{prefix}".rstrip("."))
            found[module] = {prefix + name: each for name, each in operations.items()}
    return found


@functools.cache
def _names() -> dict[Any, str]:
    names: dict[Any, str] = {}
    members = [member for functions in _overridable().values() for member in functions.items()]
    # An operation's own name comes before its aliases.
    for name, function in sorted(members, key=lambda each: each[0].rpartition(".")[2] != each[1].__name__):
        names.setdefault(function, name)
        if function.__name__ == "__get__":
            names[function.__self__.__set__] = name.replace("__get__", "__set__")
    return names


def get_overridable_functions() -> dict[Any, list[Callable[..., Any]]]:
    """The functions that go to a `__torch_function__`, by their module, class or property."""
    return {owner: list(functions.values()) for owner, functions in _overridable().items()}


def resolve_name(f: Callable[..., Any]) -> str | None:
    """The dotted name of a function that a `__torch_function__` was given, or None."""
    name = _names().get(f)
    return name and f"{Tensor.__module__.partition('.')[0]}.{name}"


def is_tensor_method_or_property(func: Callable[..., Any]) -> bool:
    """Whether the function is a method of `Tensor`, or reads one of its properties."""
    return func.__name__ == "__get__" or func in _overridable()[Tensor].values()


def _get_current_function_mode_stack() -> list[TorchFunctionMode]:
    return current_modes()


def _get_current_function_mode() -> TorchFunctionMode | None:
    return next(reversed(current_modes()), None)
