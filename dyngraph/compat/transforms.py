"""What libraries ask of PyTorch's function transforms, to learn whether they may read values and write in place.

Only `vmap` forbids that here: under `grad` and `jvp`, tensors are ordinary ones.
"""

from enum import Enum
from types import SimpleNamespace

from .._core import Tensor, is_batched, is_example, open_batches, stack_examples

TransformType = Enum("TransformType", "Torch Grad Jvp Functionalize Vmap")


def _interpreter_stack() -> list[SimpleNamespace] | None:
    return [SimpleNamespace(key=lambda: TransformType.Vmap) for _ in open_batches()] or None


def _unwrapped(example: Tensor) -> Tensor:
    for batch in open_batches():
        if is_example(example, batch):
            return stack_examples(example, batch)
    raise RuntimeError("get_unwrapped: the tensor is the same in all examples of a vmap")


ROWS: dict[str, object] = {
    "_C._are_functorch_transforms_active": lambda: bool(open_batches()),
    "_C._functorch.TransformType": TransformType,
    "_C._functorch.get_interpreter_stack": _interpreter_stack,
    "_C._functorch.get_unwrapped": _unwrapped,
    "_C._functorch.is_batchedtensor": is_batched,
    "_C._functorch.is_functorch_wrapped_tensor": is_batched,
    "_C._functorch.is_legacy_batchedtensor": is_batched,
}
