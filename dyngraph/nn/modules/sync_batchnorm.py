"""Batch norm over the batches of all ranks."""

from typing import TYPE_CHECKING, Any

from ..._core import DeviceLike, DTypeLike, Tensor, as_tensor_operand, cat, stack, widened
from ...autograd.function import Function
from ..functional.normalization import checked_sizes, track_statistics
from .batchnorm import _BatchNorm
from .module import Module
from .weights import Fill

if TYPE_CHECKING:
    from ...distributed.groups import Group

__all__ = ["SyncBatchNorm"]


class _SumOverRanks(Function):
    """Its gradient is the same sum, so derivatives of any order work."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, group: "Group", label: str) -> Tensor:
        from ...distributed.algorithms import ReduceOp
        from ...distributed.collectives import all_reduce_as

        ctx.group, ctx.label, total = group, label, values.clone()
        all_reduce_as("SyncBatchNorm", f"{label}, which all ranks run in order: ", total, ReduceOp.SUM, group, False)
        return total

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _SumOverRanks.apply(grad, ctx.group, f"the gradient of {ctx.label}"), None, None


class SyncBatchNorm(_BatchNorm):
    """Batch norm of (N, C, ...) that trains on the statistics of all ranks' batches together, whatever their sizes.

    Every rank of `process_group` must run it, in forward and in backward. In evaluation, or outside a job, it is the
    ordinary batch norm.
    """

    # Tells layers of one size apart, so that ranks cannot mix their statistics. Whoever sees the whole model sets it.
    _label = "a layer"

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: "Group" = None,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
        *,
        bias: bool = True,
        weight_init: Fill | None = None,
        bias_init: Fill | None = None,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype,
            bias=bias, weight_init=weight_init, bias_init=bias_init,
        )  # fmt: skip
        self.process_group = process_group

    def _check_input_dim(self, input: Tensor) -> None:
        if as_tensor_operand("SyncBatchNorm", input).ndim < 2:
            raise ValueError(f"SyncBatchNorm: expected at least 2 dimensions, got shape {tuple(input.shape)}")

    def forward(self, input: Tensor) -> Tensor:
        from ...distributed import get_rank, get_world_size, is_initialized

        op, group = "SyncBatchNorm", self.process_group
        self._check_input_dim(input)
        if not (self.training and is_initialized() and get_world_size(group) > 1):
            return super().forward(input)
        known = self.weight, self.bias, self.running_mean, self.running_var
        batch, channels, extent = checked_sizes(op, input, self.eps, *known)
        x, own_count = widened(input).reshape(batch, channels, extent), batch * extent
        # Each rank centres on its own mean, and the squares are then moved to the common one, which loses no digits.
        centre = x.sum((0, 2)) / max(own_count, 1)
        centred = x - centre.unsqueeze(1)
        own = cat(
            [centre.double(), centred.square().sum((0, 2)).double(), x.new_full((1,), own_count, dtype="float64")]
        )
        table = own.new_zeros(get_world_size(group), len(own))
        table[get_rank(group)] = own
        centres, squares, counts = _SumOverRanks.apply(table, group, self._label).split([channels, channels, 1], 1)
        count = counts.detach().sum()
        # Only a rank with at most one value has to look, which on a GPU is a wait.
        if own_count <= 1 and count <= 1:
            if count == 1:
                raise ValueError(f"{op}: training needs more than 1 value per channel on all ranks together")
            return super().forward(input)
        mean = (counts * centres).sum(0) / count
        variance = (squares + counts * (centres - mean).square()).sum(0) / count
        self._track(stack([mean.detach(), variance.detach()], 1), count)

        scale = (variance + self.eps).rsqrt() * (1 if self.weight is None else self.weight)
        shift = (centre - mean) * scale + (0 if self.bias is None else self.bias)
        result: Tensor = shift.to(x.dtype).unsqueeze(1).addcmul(centred, scale.to(x.dtype).unsqueeze(1))
        return result.view(input.shape).to(input.dtype)

    def _track(self, stats: Tensor, count: Tensor) -> None:
        if self.track_running_stats and self.running_mean is not None:
            momentum = 1 / (int(self.num_batches_tracked) + 1) if self.momentum is None else self.momentum
            self.num_batches_tracked.add_(track_statistics(self.running_mean, self.running_var, stats, count, momentum))

    @classmethod
    def convert_sync_batchnorm(cls, module: Module, process_group: "Group" = None) -> Module:
        """The module with each batch norm replaced by one of these, which has the same parameters and buffers."""
        if isinstance(module, _BatchNorm):
            converted = cls.__new__(cls)
            converted.__setstate__({**module.__getstate__(), "process_group": process_group})
            return converted
        for name, child in list(module._modules.items()):
            if child is not None:
                module._modules[name] = cls.convert_sync_batchnorm(child, process_group)
        for name, layer in module.named_modules():
            if isinstance(layer, SyncBatchNorm):
                layer._label = f"layer {name!r}"
        return module
