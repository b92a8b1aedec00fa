"""How the layers' functions read and check their arguments."""

import operator
from collections.abc import Sequence
from typing import Any

from ..._core.cuda.launching import require_later
from ..._core.tensor import Tensor


def require(holds: Tensor, error: type[Exception], message: str) -> None:
    """Raise unless every element is true. A GPU is not waited for: there the next wait raises."""
    if holds.is_cuda:
        require_later(holds.all(), error, message)
    elif not holds.all():
        raise error(message)


def per_axis(op: str, name: str, value: Any, rank: int, lowest: int) -> tuple[int, ...]:
    """An integer for each of `rank` axes, from one or from that many."""
    values = value if isinstance(value, Sequence) else (value,)
    if not all(hasattr(each, "__index__") for each in values):
        raise TypeError(f"{op}: {name} must be made of integers, got {value!r}")
    if len(values) not in (1, rank) or min(values) < lowest:
        raise RuntimeError(f"{op}: {name} must be one integer or {rank}, each at least {lowest}, got {value}")
    return tuple(map(operator.index, values)) * (rank // len(values))
