from collections.abc import Iterable

from ..tensor import Tensor

def checksum(tensors: Iterable[Tensor]) -> Tensor: ...
