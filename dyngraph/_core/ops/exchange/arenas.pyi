from typing import final

from ...tensor import Tensor

@final
class Arena:
    descriptor: int
    size: int
    address: int
    name: bytes
    def __new__(cls, descriptor: int, size: int, name: bytes) -> Arena: ...

@final
class Census:
    def find(self, tensor: Tensor) -> tuple[list[Tensor], bool]: ...

def memory_of(tensor: Tensor) -> tuple[object, int, int]: ...
def has_whole_pages(tensor: Tensor) -> bool: ...
def cover(tensor: Tensor, arena: Arena, lender: object) -> None: ...
def move(tensors: list[Tensor], address: int, size: int, lender: object) -> None: ...
