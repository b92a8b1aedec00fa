"""How the layers' functions read, check and combine their arguments."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ..._core import Tensor, WithoutAutocast, chain

PerAxis: TypeAlias = int | Sequence[int]

# a * b, but zero wherever a is, even if b is infinite.
weighted: Callable[[Tensor | float, Tensor], Tensor] = chain  # type: ignore[assignment]


def per_axis(op: str, name: str, value: Any, rank: int, lowest: int) -> tuple[int, ...]:
    """An integer for each of `rank` axes, from one or from that many."""
    values = value if isinstance(value, Sequence) else (value,)
    if not all(hasattr(each, "__index__") for each in values):
        raise TypeError(f"{op}: {name} must be made of integers, got {value!r}")
    if len(values) not in (1, rank) or min(values) < lowest:
        raise RuntimeError(f"{op}: {name} must be one integer or {rank}, each at least {lowest}, got {value}")
    return tuple(map(operator.index, values)) * (rank // len(values))


def broadcasts_to(shape: tuple[int, ...], full: tuple[int, ...]) -> bool:
    return len(shape) <= len(full) and all(a in (1, b) for a, b in zip(shape[::-1], full[::-1], strict=False))


def full_precision(like: Tensor) -> WithoutAutocast:
    """Autocast has had its say on the operands, and stays out of the parts."""
    return WithoutAutocast(like.device.type)
