"""How the layers' functions read and check their arguments."""

import operator
from collections.abc import Sequence
from typing import Any


def per_axis(op: str, name: str, value: Any, rank: int, lowest: int) -> tuple[int, ...]:
    """An integer for each of `rank` axes, from one or from that many."""
    values = value if isinstance(value, Sequence) else (value,)
    if not all(hasattr(each, "__index__") for each in values):
        raise TypeError(f"{op}: {name} must be made of integers, got {value!r}")
    if len(values) not in (1, rank) or min(values) < lowest:
        raise RuntimeError(f"{op}: {name} must be one integer or {rank}, each at least {lowest}, got {value}")
    return tuple(map(operator.index, values)) * (rank // len(values))
