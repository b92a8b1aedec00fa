"""Hooks on the tape: on what its nodes save, and on the gradients of several tensors at once."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from .._core import (
    NOT_RECORDING,
    RECORDING,
    Node,
    Setting,
    Tensor,
    TensorLayout,
    _disabled_torch_function_impl,
    as_tensor_operand,
    count_awaited,
    current_packer,
    queue_callback,
    set_packer,
    shares_storage,
    walk_notes,
)
from .._hooks import RemovableHandle
from .._pytree import instances_in

__all__ = ["Node", "register_multi_grad_hook", "save_on_cpu", "saved_tensors_hooks"]


def _form(tensor: Tensor) -> str:
    return f"{tensor.dtype.name} of shape {tuple(tensor.shape)} on {tensor.device}"


class _Packed(Tensor):
    """Has no elements, and holds the place of a tensor that a node saved."""

    __torch_function__: Any = _disabled_torch_function_impl

    def __new__(cls, *arguments: Any) -> "_Packed":
        return super().__new__(cls)

    def __init__(self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor], saved: Tensor) -> None:
        original, self.version = saved.detach(), saved._version
        self.unpack_hook, self.form, self.was_contiguous = unpack_hook, _form(saved), saved.is_contiguous()
        with NOT_RECORDING:
            self.packed = pack_hook(saved)
        if saved._version != self.version:
            raise RuntimeError("saved_tensors_hooks: pack_hook changed the saved tensor in place")
        # Memory that the hook keeps can still be changed, which has to stay an error.
        is_kept = any(shares_storage(each, saved) for each in instances_in(Tensor, self.packed, depth=1))
        self.original = original if is_kept else None

    def unpack(self) -> Tensor:
        if self.original is not None and self.original._version != self.version:
            return self.original  # The node refuses it.
        with NOT_RECORDING:
            tensor = as_tensor_operand("saved_tensors_hooks: unpack_hook", self.unpack_hook(self.packed)).detach()
        if _form(tensor) != self.form:
            raise RuntimeError(f"saved_tensors_hooks: {self.form} was saved, but unpack_hook gave {_form(tensor)}")
        return tensor.contiguous() if self.was_contiguous else tensor


class saved_tensors_hooks(Setting):
    """Inside the block, a node keeps `pack_hook(tensor)` for each tensor that it saves.

    Backward, whenever it runs, takes the tensor from `unpack_hook(packed)`. Of nested blocks, the innermost counts.
    """

    def __init__(self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]) -> None:
        if not (callable(pack_hook) and callable(unpack_hook)):
            raise TypeError(f"saved_tensors_hooks: expected two functions, got {pack_hook!r} and {unpack_hook!r}")
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook
        super().__init__(current_packer, set_packer, self._pack)

    def _pack(self, saved: Tensor) -> Tensor | None:
        return _Packed(self.pack_hook, self.unpack_hook, saved) if saved.layout is TensorLayout.strided else None


class save_on_cpu(saved_tensors_hooks):
    """Inside the block, what nodes save on a GPU waits on the CPU: with `pin_memory`, in pinned memory.

    `device_type` is a hint.
    """

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        def pack(tensor: Tensor) -> tuple[Any, Tensor]:
            if not tensor.is_cuda:
                return tensor.device, tensor.detach()
            return tensor.device, tensor.cpu().pin_memory() if pin_memory else tensor.cpu()

        super().__init__(pack, lambda packed: packed[1].to(packed[0], non_blocking=pin_memory))


def _node_of(tensor: Tensor) -> Any:
    """Its `grad_fn` or, for a leaf, the node that keeps its gradient."""
    with RECORDING:
        view: Any = tensor[...]
    return view.grad_fn.next_functions[0][0]


class _Handles(RemovableHandle):
    def __init__(self, handles: list[RemovableHandle]) -> None:
        super().__init__({})
        self.handles = handles

    def remove(self) -> None:
        for handle in self.handles:
            handle.remove()


def register_multi_grad_hook(
    tensors: Sequence[Tensor], fn: Callable[[Any], object], *, mode: str = "all"
) -> RemovableHandle:
    """Call `fn` once in each backward that reaches some of the tensors.

    In the mode "all" it gets a list of their gradients, with None for those that this backward does not compute, as
    soon as the others are complete. In the mode "any" it gets the first gradient to be complete.
    """
    op = "register_multi_grad_hook"
    if mode not in ("all", "any"):
        raise ValueError(f"{op}: mode must be 'all' or 'any', got {mode!r}")
    places = [place for place, tensor in enumerate(tensors) if as_tensor_operand(op, tensor).requires_grad]
    nodes, count, key = [_node_of(tensors[place]) for place in places], len(tensors), object()

    def arrive(place: int, grad: Tensor) -> None:
        notes = walk_notes()
        if key not in notes:
            notes[key] = _Gathering(fn, count, count_awaited(nodes) if mode == "all" else 0)
            if mode == "any":
                fn(grad)
        notes[key].add(place, grad)

    return _Handles([tensors[place].register_hook(partial(arrive, place)) for place in places])


class _Gathering:
    """The gradients that one backward has brought so far."""

    def __init__(self, fn: Callable[[Any], object], count: int, awaited: int) -> None:
        self.fn, self.awaited = fn, awaited
        self.grads: list[Tensor | None] = [None] * count
        # A gradient never comes if a `Function` on its way returns None.
        queue_callback(self.finish)

    def add(self, place: int, grad: Tensor) -> None:
        if self.awaited:
            self.grads[place] = grad
            if self.awaited == 1:
                self.finish()
            else:
                self.awaited -= 1

    def finish(self) -> None:
        if self.awaited:
            grads, self.grads, self.awaited = self.grads, [], 0
            self.fn(grads)
