"""Running averages in half-precision tensors, which would stall if each small move were rounded away.

Such a tensor carries the float32 values that it was rounded from, and the next move starts from those.
"""

from .._core import Tensor, where, widened


def is_half(tensor: Tensor) -> bool:
    return tensor.element_size() == 2 and tensor.is_floating_point()


def has_unrounded(tensor: Tensor) -> bool:
    return is_half(tensor) and hasattr(tensor, "_unrounded") and vars(tensor)["_unrounded"].shape == tensor.shape


def unrounded(tensor: Tensor) -> Tensor:
    """A float32 copy of a half tensor, with the digits that were rounded off. Any other tensor itself, detached."""
    values = tensor.detach()
    if not has_unrounded(tensor):
        return widened(values)
    kept = vars(tensor)["_unrounded"].to(values.device)
    # An element that something else has written since has no further digits.
    return where(kept.to(values.dtype) == values, kept, values.float())


def keep_unrounded(tensor: Tensor, values: Tensor) -> None:
    """Note what a half tensor was, or is about to be, rounded from."""
    if not is_half(tensor) or values.element_size() <= 2:
        forget_unrounded(tensor)
    elif has_unrounded(tensor) and (kept := vars(tensor)["_unrounded"]).device == tensor.device:
        # In place, so that a checkpoint's second run is undone here as it is in the tensor.
        kept.copy_(values.detach())
    else:
        vars(tensor)["_unrounded"] = values.detach().to(device=tensor.device, dtype="float32", copy=True)


def forget_unrounded(tensor: Tensor) -> None:
    if has_unrounded(tensor):
        del vars(tensor)["_unrounded"]


def write_average(tensor: Tensor, values: Tensor) -> None:
    tensor.detach().copy_(values)
    keep_unrounded(tensor, values)


def move_average(tensor: Tensor, target: Tensor, share: float) -> None:
    """`tensor.lerp_(target, share)`, unrecorded."""
    if tensor.element_size() == 2:
        write_average(tensor, unrounded(tensor).lerp_(target, share))
    else:
        tensor.detach().lerp_(target, share)
