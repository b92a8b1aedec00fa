from typing import Any, final

from .guards import Guard
from .recording import Recorder
from .steps import Step

MISS: Any

@final
class Program:
    failure: int | str | None
    def __init__(self, guard: Guard, recorder: Recorder, result: int, spare: list[tuple[int, Step, bool]]) -> None: ...
    def __len__(self) -> int: ...
    def run(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any: ...

def obstacle(own: Recorder | None = None) -> str | None: ...
def modes(unused: Any = None) -> tuple[Any, ...]: ...
