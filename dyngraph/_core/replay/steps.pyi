from collections.abc import Callable, Sequence
from typing import Any, final

class Step:
    may_fail: bool
    reason: str | None

@final
class Apply(Step):
    def __init__(
        self, function: Callable[..., Any], sources: Sequence[int], target: int = -1, keep: Any = None
    ) -> None: ...

@final
class Store(Step):
    def __init__(self, swap: Callable[[Any, Any, Any], Any], owner: int, key: int, value: int) -> None: ...

@final
class Take(Step):
    def __init__(self, source: int, count: int, target: int) -> None: ...
