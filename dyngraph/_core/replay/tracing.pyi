from collections.abc import Callable
from typing import Any, final

SPIED: dict[str, Callable[..., Any]]

@final
class Trace:
    lines: Any
    named: set[tuple[tuple[int, int], str]]
    stored: set[str]
    is_whole: bool
    def __init__(self) -> None: ...
    def run(self, function: Callable[..., Any], /, *arguments: Any) -> Any: ...
