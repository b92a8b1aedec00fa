from collections.abc import Callable
from typing import Any, Never, final

SPIED: dict[str, Callable[..., Any]]

@final
class Trace:
    lines: Any
    named: set[tuple[tuple[int, int], str]]
    stored: set[str]
    is_whole: bool
    def __init__(self, *args: Never, **kwargs: Never) -> None: ...
    def run(self, function: Callable[..., Any], /, *arguments: Any) -> Any: ...
