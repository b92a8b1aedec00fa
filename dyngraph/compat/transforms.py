"""What libraries ask of PyTorch's function transforms, to learn whether they may read values and write in place.

Only `vmap` forbids that here: under `grad` and `jvp`, tensors are ordinary ones.
"""

from enum import Enum
from types import SimpleNamespace

from .._core import is_batched, of_all_examples, open_batches

TransformType = Enum("TransformType", "Torch Grad Jvp Functionalize Vmap")


def _interpreter_stack() -> list[SimpleNamespace] | None:
    return [SimpleNamespace(key=lambda: TransformType.Vmap) for _ in open_batches()] or None


ROWS: dict[str, object] = {
    "_C._are_functorch_transforms_active": lambda: bool(open_batches()),
    "_C._functorch.TransformType": TransformType,
    "_C._functorch.get_interpreter_stack": _interpreter_stack,
    "_C._functorch.get_unwrapped": of_all_examples,
    "_C._functorch.is_batchedtensor": is_batched,
    "_C._functorch.is_functorch_wrapped_tensor": is_batched,
    "_C._functorch.is_legacy_batchedtensor": is_batched,
}
