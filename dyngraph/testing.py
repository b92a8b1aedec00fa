"""Comparing results in tests."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ._core import NUMBER_TYPES, Tensor, TensorLayout, in_double, named, unravel_index
from ._core import make_tensor as tensor

__all__ = ["assert_close"]

# (rtol, atol). Integers and bools must be equal.
_TOLERANCES = {"float16": (1e-3, 1e-5), "bfloat16": (1.6e-2, 1e-5), "float32": (1.3e-6, 1e-5), "float64": (1e-7, 1e-7)}


class _Demands(NamedTuple):
    tolerances: tuple[float, float] | None
    equal_nan: bool
    allow_subclasses: bool
    checked: list[str]  # the attributes that must be equal


@named
def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raise AssertionError unless |actual - expected| <= atol + rtol * |expected| everywhere.

    The two are tensors, arrays, numbers or None, or sequences and mappings of those. Without `rtol` and `atol`, the
    tolerances suit the less precise dtype.
    """
    if (rtol is None) != (atol is None):
        raise ValueError(f"assert_close: give both rtol and atol or neither, got rtol={rtol} and atol={atol}")
    wanted = {"shape": True, "device": check_device, "dtype": check_dtype}
    wanted |= {"layout": check_layout, "stride": check_stride}
    tolerances = None if rtol is None or atol is None else (rtol, atol)
    demands = _Demands(tolerances, equal_nan, allow_subclasses, [name for name in wanted if wanted[name]])
    fault = _fault(actual, expected, demands)
    if fault is not None:
        raise AssertionError(msg(fault) if callable(msg) else fault if msg is None else msg)


def _fault(actual: Any, expected: Any, demands: _Demands) -> str | None:
    pair = actual, expected
    if all(isinstance(each, Sequence) and not isinstance(each, str) for each in pair):
        if len(actual) != len(expected):
            return f"the lengths differ: {len(actual)} != {len(expected)}"
        return _fault(dict(enumerate(actual)), dict(enumerate(expected)), demands)
    if all(isinstance(each, Mapping) for each in pair):
        if actual.keys() != expected.keys():
            return f"the keys differ: {list(actual)} != {list(expected)}"
        faults = ((key, _fault(actual[key], expected[key], demands)) for key in actual)
        return next((f"[{key!r}] {fault}" for key, fault in faults if fault is not None), None)
    if actual is None or expected is None:
        return None if actual is expected else f"only one is None: {actual!r} != {expected!r}"
    if all(isinstance(each, NUMBER_TYPES) for each in pair):
        numbers = (tensor(each, device="cpu") for each in np.array(pair))
        return _tensor_fault(*numbers, demands=demands)
    related = any(all(isinstance(each, kind) for each in pair) for kind in (Tensor, np.ndarray))
    if not related or not (demands.allow_subclasses or type(actual) is type(expected)):
        raise TypeError(f"assert_close: cannot compare a {type(actual).__name__} with a {type(expected).__name__}")
    tensors = (each.detach() if isinstance(each, Tensor) else tensor(each, device="cpu") for each in pair)
    return _tensor_fault(*tensors, demands=demands)


def _tensor_fault(*pair: Tensor, demands: _Demands) -> str | None:
    for name in demands.checked:
        found, wanted = (each.stride() if name == "stride" else getattr(each, name) for each in pair)
        if found != wanted:
            return f"the {name}s differ: {found} != {wanted}"
    if all(each.is_meta for each in pair):
        return None
    rtol, atol = demands.tolerances or max(_TOLERANCES.get(each.dtype.to_real().name, (0, 0)) for each in pair)
    places = None
    if all(each.layout is not TensorLayout.strided for each in pair):
        # Wherever either has an entry.
        union = pair[0].cpu().to_sparse().bool() + pair[1].cpu().to_sparse().bool()
        places = union.coalesce().indices()
        pair = tuple(each.cpu().sparse_mask(union).values() for each in pair)
    elif pair[0].layout is not pair[1].layout:
        pair = tuple(each.to_dense() for each in pair)
    actual, expected = (each.cpu().reshape(-1) for each in pair)
    exact = rtol == atol == 0 and not demands.equal_nan
    wrong = actual.ne(expected) if exact else ~actual.isclose(expected, rtol, atol, demands.equal_nan)
    if not wrong.any():
        return None
    worst = (in_double(actual) - in_double(expected)).abs().masked_fill(~wrong, -1).argmax()
    place = tuple(map(int, unravel_index(worst, pair[0].shape)))
    if places is not None:
        place = (*places[:, place[0]].tolist(), *place[1:])
    return (
        f"{int(wrong.sum())} of {len(wrong)} elements are not close (rtol={rtol}, atol={atol}); "
        f"the furthest apart, at {place}, are {actual[worst].item()} and {expected[worst].item()}"
    )
