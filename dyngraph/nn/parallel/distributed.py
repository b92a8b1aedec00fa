"""Data-parallel training: each rank has a copy of the model, and a part of each batch."""

import contextlib
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

from ..._core import Device, is_grad_enabled
from ...distributed.buckets import copy_from_first
from ...distributed.groups import Group, required
from ...distributed.reducer import OP, Reducer
from ..modules.module import Module
from ..parameter import UninitializedParameter
from .data_parallel import DeviceId, moved
from .replica import Replica

DEFAULT_BUCKET_MB = 25


class DistributedDataParallel(Module):
    """A model whose backward leaves, on every rank, the same mean of the ranks' gradients, and rank 0's buffers.

    It starts from rank 0's weights, unless `init_sync` is False. A rank may leave any parameter unused; one that no
    rank has a gradient for keeps None. So `find_unused_parameters` and `static_graph` are hints, as are `dim` and
    `check_reduction`. With `device_ids`, inputs are moved to that GPU. `gradient_as_bucket_view` lets backward replace
    a `.grad` that exists, which saves a copy.
    """

    find_unused_parameters = static_graph = False

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[DeviceId] | None = None,
        output_device: DeviceId | None = None,
        dim: int = 0,
        broadcast_buffers: bool | None = None,
        init_sync: bool = True,
        process_group: Group = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        check_reduction: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
    ) -> None:
        super().__init__()
        self.module, self.process_group = module, required(OP, process_group)
        trained = [each for each in module.parameters() if each.requires_grad]
        channel = self.process_group.channel
        self.broadcast_buffers = broadcast_buffers is None or broadcast_buffers
        replica = Replica(module, self.broadcast_buffers)
        replica.check_alike(channel, replica.outline(trained))
        if any(isinstance(each, UninitializedParameter) for each in module.parameters()):
            raise RuntimeError(f"{OP}: a lazy layer has no weights to share yet; run the module once first")
        if not trained:
            raise RuntimeError(f"{OP}: the module has no parameter that requires a gradient")
        self.device = trained[0].device
        if device_ids or output_device is not None:
            self._check_devices(device_ids or [], output_device)
        if bucket_cap_mb is not None and not bucket_cap_mb >= 0:
            raise ValueError(f"{OP}: bucket_cap_mb must not be negative, got {bucket_cap_mb}")
        self.device_ids, self.output_device = list(device_ids) if device_ids else None, output_device
        self.bucket_bytes_cap = int((DEFAULT_BUCKET_MB if bucket_cap_mb is None else bucket_cap_mb) * 2**20)
        self.gradient_as_bucket_view = gradient_as_bucket_view
        self.find_unused_parameters, self.static_graph = find_unused_parameters, static_graph
        self.require_backward_grad_sync = True
        if init_sync and channel.peers:
            shared = [*module.parameters(), *(module.buffers() if self.broadcast_buffers else ())]
            copy_from_first(channel, OP, "the first weights", shared, self.bucket_bytes_cap)
        self._reducer: Reducer | None = None
        self._connect()

    def _check_devices(self, device_ids: Sequence[DeviceId], output_device: DeviceId | None) -> None:
        own = (self.device, Device(self.device.type))
        given = [Device(each) for each in (*device_ids, output_device) if each is not None]
        if len(device_ids) > 1 or any(each not in own for each in given):
            raise ValueError(
                f"{OP}: the module is on {self.device}, so device_ids and output_device can name only that; "
                f"got {list(device_ids)} and {output_device}"
            )

    def _connect(self) -> Reducer | None:
        """None for a group of one. A copy of this object connects at its first forward that has something to train."""
        if (
            self._reducer is None
            and (group := required(OP, self.process_group)).size() > 1
            and any(each.requires_grad for each in self.module.parameters())
        ):
            replica = Replica(self.module, self.broadcast_buffers)
            self._reducer = Reducer(replica, group, self.bucket_bytes_cap, self.gradient_as_bucket_view)
        return self._reducer

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        """The module's own forward. Only a step's first in training involves other ranks, for rank 0's buffers."""
        if self.device_ids:
            inputs, kwargs = moved((inputs, kwargs), self.device)
        if is_grad_enabled() and self.module.training and (reducer := self._connect()):
            reducer.begin_step()
        output = self.module(*inputs, **kwargs)
        if is_grad_enabled() and (reducer := self._connect()):
            reducer.expect(output, self.require_backward_grad_sync)
        return output

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Gradients of a forward in this block only add up on their rank. The next backward outside averages all."""
        previous, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = previous

    @property
    def reducer(self) -> SimpleNamespace:
        """For a library that runs several backward passes inside one forward, and announces each itself."""

        def prepare_for_backward(outputs: object) -> None:
            if reducer := self._connect():
                reducer.expect(outputs, True)

        return SimpleNamespace(prepare_for_backward=prepare_for_backward, _rebuild_buckets=lambda: False)

    def _set_static_graph(self) -> None:
        self.static_graph = True

    def _get_ddp_logging_data(self) -> dict[str, object]:
        """No statistics are kept."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_reducer": None}
