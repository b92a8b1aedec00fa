"""From samples to a batch, through whatever containers they come in."""

import copy
from collections.abc import Callable, Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any

import numpy as np

from ..._core import Tensor, as_tensor, stack
from ..._core import make_tensor as tensor

_TEXT = (str, bytes)


def _rebuilt(model: Any, parts: Any) -> Any:
    """A dict or list of parts in the model's kind of container, if that can be made. A plain tuple gives a list."""
    kind = type(model)
    if kind in (dict, list, tuple):
        return parts
    if isinstance(model, tuple) and hasattr(model, "_fields"):
        return kind(*parts)
    try:
        if not isinstance(model, MutableMapping | MutableSequence):
            return kind(parts)
        # A copy keeps what the constructor would need to be told, such as a defaultdict's factory.
        result = copy.copy(model)
        for key, part in parts.items() if isinstance(parts, dict) else enumerate(parts):
            result[key] = part
        return result
    except TypeError:
        return parts


def _mapped(function: Callable[[Any], Any], data: Any) -> Any:
    """A container with the function applied to each part; anything else as it is."""
    if isinstance(data, Mapping):
        return _rebuilt(data, {key: function(part) for key, part in data.items()})
    if isinstance(data, Sequence) and not isinstance(data, _TEXT):
        return _rebuilt(data, [function(part) for part in data])
    return data


def _require_equal(what: str, values: list[Any]) -> None:
    for position, value in enumerate(values):
        if value != values[0]:
            raise RuntimeError(
                f"default_collate: samples must have equal {what}, got {values[0]} in sample 0 and {value} in sample "
                f"{position}; pad them, or pass a collate_fn"
            )


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack tensors, arrays and numbers along a new first dimension, and containers field by field.

    Python's floats give float64, its complex numbers complex128, and strings stay as they are.
    """
    if len(batch) == 0:
        raise IndexError("default_collate: the batch is empty")
    first = batch[0]
    if isinstance(first, Tensor):
        return stack(list(batch))
    if isinstance(first, _TEXT):
        return batch
    if isinstance(first, np.ndarray | np.generic):
        if first.dtype.kind in "OSU":
            raise TypeError(f"default_collate: an array of dtype {first.dtype} cannot become a tensor")
        _require_equal("shapes", [np.shape(sample) for sample in batch])
        return as_tensor(np.array(batch), device="cpu")
    if isinstance(first, int | float):
        return tensor(batch, "float64" if isinstance(first, float) else None, "cpu")
    if isinstance(first, complex):
        return tensor(batch, "complex128", "cpu")
    if isinstance(first, Mapping):
        return _rebuilt(first, {key: default_collate([sample[key] for sample in batch]) for key in first})
    if isinstance(first, Sequence):
        _require_equal("sizes", list(map(len, batch)))
        return _rebuilt(first, [default_collate(field) for field in zip(*batch, strict=True)])
    raise TypeError(
        f"default_collate: expected tensors, arrays, numbers, strings, or dicts and sequences of them, "
        f"got {type(first).__name__}; pass a collate_fn"
    )


def default_convert(data: Any) -> Any:
    """One sample with tensors in place of its NumPy arrays and numbers: what a loader gives without batching."""
    if isinstance(data, np.ndarray | np.generic) and data.dtype.kind not in "OSU":
        return as_tensor(data, device="cpu")
    return _mapped(default_convert, data)


def pinned(batch: Any) -> Any:
    """The batch with `pin_memory()` of every part that has that method."""
    return batch.pin_memory() if hasattr(batch, "pin_memory") else _mapped(pinned, batch)
