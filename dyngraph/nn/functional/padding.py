"""Adding borders to a tensor."""

from collections.abc import Sequence

from ..._core import Tensor, arange, as_tensor_operand, cast_by_rule, cat, check_storable, op


def _with_constant(x: Tensor, dim: int, before: int, after: int, value: complex) -> Tensor:
    if x.size(dim) + min(before, 0) + min(after, 0) < 0:
        raise RuntimeError(f"pad: ({before}, {after}) cuts off more than a size of {x.size(dim)}")
    kept = x.narrow(dim, max(-before, 0), x.size(dim) + min(before, 0) + min(after, 0))
    first, last = (x.new_full((*x.shape[:dim], max(n, 0), *x.shape[dim + 1 :]), value) for n in (before, after))
    return cat([first, kept, last], dim)


def _border(x: Tensor, dim: int, width: int, mode: str, leading: bool) -> Tensor:
    """A view, so that the middle is copied in whole rows and not element by element."""
    size = x.size(dim)
    if mode == "replicate":
        return x.narrow(dim, 0 if leading else size - 1, 1).expand(*x.shape[:dim], width, *x.shape[dim + 1 :])
    if mode == "circular":
        return x.narrow(dim, size - width if leading else 0, width)
    return x.narrow(dim, 1 if leading else size - 1 - width, width)[(*[slice(None)] * dim, slice(None, None, -1))]


def _with_own_elements(x: Tensor, dim: int, before: int, after: int, mode: str) -> Tensor:
    size = x.size(dim)
    widest = {"reflect": size - 1, "circular": size}.get(mode, max(before, after))
    if size == 0 or max(before, after) > widest or size + before + after <= 0:
        raise RuntimeError(f"pad: mode {mode!r} cannot pad a size of {size} by ({before}, {after})")
    if min(before, after) >= 0:
        return cat([_border(x, dim, before, mode, True), x, _border(x, dim, after, mode, False)], dim)
    places = arange(-before, size + after, device=x.device)
    if mode == "reflect":
        places = size - 1 - (size - 1 - places.abs()).abs()
    elif mode == "replicate":
        places = places.clamp(0, size - 1)
    else:
        # A circle closes around what is left after cutting.
        start, kept = max(-before, 0), size + min(before, 0) + min(after, 0)
        places = (places - start) % kept + start
    return x.index_select(dim, places)


@op(at="nn.functional", complex=True)
def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: complex | None = None) -> Tensor:
    """A copy with borders of (before, after) elements in the last dimension, then in the one before, and so on.

    They hold `value`, or by `mode` they 'reflect', 'replicate' or wrap around ('circular'). A negative width cuts.
    """
    result = as_tensor_operand("pad", input)
    if len(pad) % 2 or len(pad) > 2 * input.ndim:
        raise RuntimeError(f"pad: expected at most one pair for each dimension of {tuple(input.shape)}, got {pad}")
    if mode not in ("constant", "reflect", "replicate", "circular"):
        raise NotImplementedError(f"pad: mode must be 'constant', 'reflect', 'replicate' or 'circular', got {mode!r}")
    if value and mode != "constant":
        raise RuntimeError(f"pad: mode {mode!r} takes no value, got {value}")
    check_storable("pad", value, input.dtype)
    if mode in ("reflect", "replicate"):
        result = cast_by_rule("float32 on cpu", result)
    for dim, before, after in zip(reversed(range(input.ndim)), pad[::2], pad[1::2], strict=False):
        if (before or after) and mode == "constant":
            result = _with_constant(result, dim, before, after, 0 if value is None else value)
        elif before or after:
            result = _with_own_elements(result, dim, before, after, mode)
    return input.clone() if result is input else result


@op(at="dyngraph", complex=True)
def constant_pad_nd(input: Tensor, pad: Sequence[int], value: complex = 0) -> Tensor:
    """`nn.functional.pad` with a constant."""
    return _pad(input, pad, value=value)


_pad = pad
