from collections.abc import Callable

from ..tensor import Tensor

def watch_kernels(
    device: object, watcher: Callable[[str, Callable[[], object], Tensor, list[Tensor]], object] | None
) -> None: ...
