from collections.abc import Callable
from typing import final

from ..interpose.calls import Interposer
from ..tensor import Tensor
from .steps import Step
from .tracing import Trace

@final
class Recorder(Interposer):
    steps: list[Step]
    old_gradients: list[Tensor]
    freed_early: set[int]
    refusal: str | None
    is_paused: bool
    calls: int
    def __init__(self, trace: Trace, locate: Callable[[], str], takes_number: Callable[[], int | None]) -> None: ...
    def add_inputs(self, tensors: list[Tensor]) -> None: ...
    def move_draws(self, first: int, places: dict[tuple[int, int], tuple[int, int]]) -> None: ...
    def finish(self) -> None: ...
