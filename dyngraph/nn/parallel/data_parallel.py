"""PyTorch's wrapper for several GPUs in one process. Here it uses one device: a process a GPU is the way to more."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from ..._core import Device, Tensor
from ..._pytree import map_instances
from ...cuda import is_available
from ..modules.module import Module

DeviceId = Device | str | int


def moved(value: Any, device: DeviceId | None) -> Any:
    """The value with its tensors on a device, through tuples, lists and dicts."""
    return value if device is None else map_instances(Tensor, lambda tensor: tensor.to(device=device), value)


def data_parallel(
    module: Module,
    inputs: Any,
    device_ids: Sequence[DeviceId] | None = None,
    output_device: DeviceId | None = None,
    dim: int = 0,
    module_kwargs: Mapping[str, Any] | None = None,
) -> Any:
    """Run the whole batch on the module's GPU, if it is on one. `device_ids` and `dim` are hints."""
    first = next(module.parameters(), None)
    device = first.device if first is not None and first.is_cuda else None
    args = inputs if isinstance(inputs, tuple) else () if inputs is None else (inputs,)
    output = module(*moved(args, device), **moved(dict(module_kwargs or {}), device))
    return output if device is None else moved(output, output_device)


class DataParallel(Module):
    """Holds a model as `module`, on the first of `device_ids` if there is a GPU, and calls it by `data_parallel`."""

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[DeviceId] | None = None,
        output_device: DeviceId | None = None,
        dim: int = 0,
    ) -> None:
        super().__init__()
        self.module, self.output_device, self.dim = module, output_device, dim
        self.device_ids = list(device_ids or [0])[:1] if is_available() else []
        if self.device_ids:
            if device_ids and len(device_ids) > 1:
                warnings.warn("DataParallel uses one GPU; for more, use DistributedDataParallel", stacklevel=2)
            if device_ids or not any(parameter.is_cuda for parameter in module.parameters()):
                module.cuda(self.device_ids[0])

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return data_parallel(self.module, inputs, self.device_ids, self.output_device, self.dim, kwargs)
