"""The routines of `linalg` that only multiply by their matrices, and so take sparse ones as they are."""

from typing import Any

from .._core import is_recording, is_tracked
from ..linalg.iterative import lobpcg
from ..linalg.low_rank import pca_lowrank, svd_lowrank
from .tensor import SparseTensor, implements


def _undispatched(routine: Any) -> Any:
    return lambda *args, **kwargs: routine.run(args, kwargs)


for _routine in svd_lowrank, pca_lowrank:
    implements(_routine)(_undispatched(_routine))


@implements(lobpcg)
def _lobpcg(A: Any, k: int | None = None, B: Any = None, *args: Any, **kwargs: Any) -> Any:
    # The gradient solves dense systems of the size of A.
    if is_recording() and any(isinstance(each, SparseTensor) and is_tracked(each.stored) for each in (A, B)):
        raise NotImplementedError("lobpcg: there is no gradient for a sparse matrix; detach it, and use X.mH @ (A @ X)")
    return _undispatched(lobpcg)(A, k, B, *args, **kwargs)
