from typing import final

from ..batches import Batch
from ..interpose.calls import Interposer

@final
class Batching(Interposer):
    def __init__(self, batch: Batch) -> None: ...
    @property
    def batch(self) -> Batch: ...
    @property
    def level(self) -> object: ...

def innermost_batching() -> Batching: ...
