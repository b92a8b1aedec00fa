from collections.abc import Callable
from inspect import Signature
from typing import Any, Literal, Never, TypeVar, final, overload

_Function = TypeVar("_Function", bound=Callable[..., Any])

NAMESPACES: dict[str, dict[str, Any]]

@final
class Op:
    __name__: str
    __qualname__: str
    __wrapped__: Callable[..., Any]
    def __init__(self, *args: Never, **kwargs: Never) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    @property
    def __signature__(self) -> Signature: ...
    @property
    def function(self) -> Callable[..., Any]: ...
    @property
    def autocast(self) -> str | None: ...
    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any: ...
    def compute(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any: ...

@overload
def op(
    function: _Function,
    /,
    *,
    name: str | None = None,
    at: str = "dyngraph Tensor",
    aliases: str = "",
    operators: str = "",
    in_place: bool | Literal["layout", "writes"] = False,
    out: bool | Literal["like"] = False,
    keywords: dict[str, str] | None = None,
    autocast: str | None = None,
    attribute: bool = False,
    complex: bool | Callable[..., Any] | None = None,
) -> _Function: ...
@overload
def op(
    function: None = None,
    /,
    *,
    name: str | None = None,
    at: str = "dyngraph Tensor",
    aliases: str = "",
    operators: str = "",
    in_place: bool | Literal["layout", "writes"] = False,
    out: bool | Literal["like"] = False,
    keywords: dict[str, str] | None = None,
    autocast: str | None = None,
    attribute: bool = False,
    complex: bool | Callable[..., Any] | None = None,
) -> Callable[[_Function], _Function]: ...
def named(function: _Function, /) -> _Function: ...
def watch_operations(watcher: Callable[[Any, tuple[Any, ...], dict[str, Any]], Any] | None) -> None: ...
