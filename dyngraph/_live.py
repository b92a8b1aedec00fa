"""Methods that `compile` does not record, but calls in each replay: those of optimizers, schedulers and the scaler.

Their classes set `_stays_live`. Their state changes with every step, and no guard looks at it.
"""

import functools
from collections.abc import Callable
from threading import get_ident
from typing import Any, ParamSpec, Protocol, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class Listener(Protocol):
    def call_live(self, method: Callable[..., _Result], args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Result: ...
    def refuse(self, reason: str) -> None: ...


recordings: dict[int, Listener] = {}  # by thread


def live(method: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    @functools.wraps(method)
    def call(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        if recordings and (recording := recordings.get(get_ident())):
            return recording.call_live(method, args, kwargs)
        return method(*args, **kwargs)

    return call
