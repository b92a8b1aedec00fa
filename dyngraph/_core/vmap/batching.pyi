from typing import final

from ..batches import Batch
from ..interpose.calls import Interposer

@final
class Batching(Interposer):
    def __new__(cls, batch: Batch) -> Batching: ...
    @property
    def batch(self) -> Batch: ...
    @property
    def level(self) -> object: ...

def innermost_batching() -> Batching: ...
