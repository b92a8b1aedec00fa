"""TorchScript's decorators, as hints: what they decorate runs as Python. Nothing is traced, saved or loaded."""

import builtins
import types
import typing
from collections.abc import Callable
from typing import Any, TypeVar
from typing import Final as Final

from ._missing import missing_class, missing_function

_T = TypeVar("_T")
_INSTEAD = "there is no TorchScript: call the module itself, and save its state_dict"

ScriptModule = missing_class("torch.jit.ScriptModule", _INSTEAD)
ScriptFunction = missing_class("torch.jit.ScriptFunction", _INSTEAD)
load = missing_function("torch.jit.load", _INSTEAD)
save = missing_function("torch.jit.save", _INSTEAD)
trace = missing_function("torch.jit.trace", _INSTEAD)


def script(
    obj: _T, optimize: object = None, _frames_up: int = 0, _rcb: object = None, example_inputs: Any = None
) -> _T:
    """The function, class or module itself."""
    return obj


def export(fn: _T) -> _T:
    """The function or class itself."""
    return fn


script_if_tracing = script_method = interface = unused = export


def ignore(drop: Any = False, **options: Any) -> Any:
    """The function itself. Given only options, a decorator that returns it."""
    return drop if callable(drop) else export


def annotate(the_type: object, the_value: _T) -> _T:
    """The value."""
    return the_value


def isinstance(obj: Any, target_type: Any) -> bool:
    """Python's `isinstance`, which also looks into containers for a type such as `list[Tensor]`."""
    origin, parts = typing.get_origin(target_type), typing.get_args(target_type)
    if type(target_type) is tuple or origin in (typing.Union, types.UnionType):
        return any(isinstance(obj, each) for each in parts or target_type)
    if target_type is Any or not builtins.isinstance(obj, origin or target_type):
        return target_type is Any
    if not parts:
        return True
    if origin is dict:
        return all(isinstance(key, parts[0]) and isinstance(value, parts[1]) for key, value in obj.items())
    if origin is tuple and parts[-1] is not ...:
        return len(obj) == len(parts) and all(map(isinstance, obj, parts))
    return all(isinstance(each, parts[0]) for each in obj)


def is_scripting() -> bool:
    """No."""
    return False


is_tracing = is_scripting


def fork(func: Callable[..., _T], *args: Any, **kwargs: Any) -> "_Finished[_T]":
    """Call the function at once. `wait` gives its result."""
    return _Finished(func(*args, **kwargs))


def wait(future: "_Finished[_T]") -> _T:
    """The result of a `fork`."""
    return future.wait()


class _Finished(typing.Generic[_T]):
    def __init__(self, result: _T) -> None:
        self._result = result

    def wait(self) -> _T:
        return self._result
