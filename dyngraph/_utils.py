"""Functions that are private in PyTorch, and that its pickles and libraries still name."""

import io
from collections.abc import Sequence
from typing import Any

from ._core import Device, DType, Tensor, as_dtype, cat, current_cuda_device, empty, set_attributes, wrap_as_class
from .nn.parameter import Parameter


def _element_size(dtype: DType) -> int:
    return dtype.itemsize


def _flatten_dense_tensors(tensors: Sequence[Tensor]) -> Tensor:
    return cat([tensor.reshape(-1) for tensor in tensors])


def _unflatten_dense_tensors(flat: Tensor, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    sizes = [tensor.numel() for tensor in tensors]
    return tuple(part.view_as(model) for part, model in zip(flat[: sum(sizes)].split(sizes), tensors, strict=True))


def _get_device_index(device: Any, optional: bool = False, allow_cpu: bool = False) -> int:
    named = Device("cuda" if device is None else device)
    if named.type == "cpu" and allow_cpu:
        return -1
    if named.type == "cpu" or (named.index is None and not optional):
        raise ValueError(f"_get_device_index: expected a GPU with an index, got {device!r}")
    return current_cuda_device() if named.index is None else named.index


def _parse_to(*targets: Any, **named: Any) -> tuple[Device | None, DType | None, bool, Any]:
    """The device, dtype, `non_blocking` and memory format that the arguments of `Tensor.to` ask for."""
    for target in targets:
        if isinstance(target, Tensor):
            named |= {"device": target.device, "dtype": target.dtype}
        else:
            kind = "dtype" if isinstance(target, DType) else "non_blocking" if isinstance(target, bool) else "device"
            named[kind] = named.get(kind) if target is None else target
    device, dtype = named.get("device"), named.get("dtype")
    return (
        None if device is None else Device(device),
        None if dtype is None else as_dtype(dtype, "to"),
        named.get("non_blocking", False),
        named.get("memory_format"),
    )


# What a plain pickle of PyTorch's calls


def _load_from_bytes(data: bytes) -> Any:
    from .serialization import load

    return load(io.BytesIO(data))


def _rebuild_tensor_v2(
    storage: Any,
    storage_offset: int,
    size: Sequence[int],
    stride: Sequence[int],
    requires_grad: bool = False,
    backward_hooks: object = None,
    metadata: dict[str, bool] | None = None,
) -> Tensor:
    tensor = empty(0, dtype=storage.dtype, device=storage.device).set_(storage, storage_offset, size, stride)
    tensor = tensor.conj() if (metadata or {}).get("conj") else tensor
    return (-tensor if (metadata or {}).get("neg") else tensor).requires_grad_(requires_grad)


_rebuild_tensor = _rebuild_tensor_v2


def _rebuild_parameter(data: Tensor, requires_grad: bool, backward_hooks: object, state: Any = None) -> Parameter:
    parameter = Parameter(data, requires_grad)
    set_attributes(parameter, state or {})
    return parameter


_rebuild_parameter_with_state = _rebuild_parameter


def _rebuild_from_type_v2(func: Any, new_type: type[Tensor], args: Sequence[Any], state: Any) -> Tensor:
    values = func(*args)
    tensor = wrap_as_class(new_type, values, values.requires_grad)
    if hasattr(tensor, "__setstate__"):
        tensor.__setstate__(state)
    else:
        set_attributes(tensor, state or {})
    return tensor
