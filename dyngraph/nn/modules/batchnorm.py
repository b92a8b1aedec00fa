"""Batch norm layers."""

from typing import Any, ClassVar

from ..._core import BUFFERS, DeviceLike, DTypeLike, Tensor, as_tensor_operand, empty
from .. import functional as F
from ..unrounded import forget_unrounded, has_unrounded, keep_unrounded, unrounded
from .normalization import Affine
from .noting_loads import NotingLoads
from .weights import Fill, as_size

__all__ = ["BatchNorm1d", "BatchNorm2d", "BatchNorm3d"]


class ChannelNorm(Affine, NotingLoads):
    """A norm with a weight, a bias and running statistics for each channel, all of them optional."""

    _version = 2

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
        *,
        bias: bool = True,
        weight_init: Fill | None = None,
        bias_init: Fill | None = None,
    ) -> None:
        super().__init__()
        self.num_features = width = as_size(type(self).__name__, "num_features", num_features)
        self.eps = eps
        self.momentum = momentum
        self.affine = affine
        self.track_running_stats = track_running_stats
        self._add_weight("weight", (width,) if affine else None, (width, width), weight_init, device, dtype)
        self._add_weight("bias", (width,) if affine and bias else None, (width, width), bias_init, device, dtype)
        for name, shape, kind in (
            ("running_mean", (width,), dtype),
            ("running_var", (width,), dtype),
            ("num_batches_tracked", (), "int64"),
        ):
            self.register_buffer(name, empty(shape, device=device, dtype=kind) if track_running_stats else None)
        self.reset_running_stats()
        self.reset_parameters()

    def _may_be_missing(self, name: str, version: int | None) -> bool:
        # Many published weights are older than the counter.
        return name == "num_batches_tracked" and (version or 1) < 2

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        # The entries have to stay on the buffers' memory, so the further digits of half-precision ones go beside them.
        if digits := {name: unrounded(each) for name, each in self._members_of(BUFFERS) if has_unrounded(each)}:
            getattr(destination, "_metadata", {}).get(prefix[:-1], {})["unrounded"] = digits

    def _note_load(self, state_dict: dict[str, Any], prefix: str, local_metadata: dict[str, Any]) -> None:
        for name, buffer in self._members_of(BUFFERS):
            values = local_metadata.get("unrounded", {}).get(name, state_dict.get(prefix + name))
            if isinstance(values, Tensor) and values is not buffer and values.shape == buffer.shape:
                keep_unrounded(buffer, values)

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        if self.track_running_stats:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()
            for each in (self.running_mean, self.running_var):
                forget_unrounded(each)

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()

    def extra_repr(self) -> str:
        before, after = self._repr_keywords("eps", "momentum", "affine"), self._repr_keywords("track_running_stats")
        return f"{self.num_features}, {before}, bias={self.bias is not None}, {after}"


_NormBase = ChannelNorm


class _BatchNorm(ChannelNorm):
    """With `momentum=None`, the running statistics are the plain average over all batches."""

    _ranks: ClassVar[tuple[int, ...]]

    def _check_input_dim(self, input: Tensor) -> None:
        op = type(self).__name__
        if as_tensor_operand(op, input).ndim not in self._ranks:
            wanted = " or ".join(f"{rank}-d" for rank in self._ranks)
            raise ValueError(f"{op}: expected a {wanted} input, got shape {tuple(input.shape)}")

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        mean, variance, seen = self.running_mean, self.running_var, self.num_batches_tracked
        if not self.training:
            return F.batch_norm(input, mean, variance, self.weight, self.bias, mean is None, 0, self.eps)
        if not self.track_running_stats or mean is None:
            return F.batch_norm(input, None, None, self.weight, self.bias, True, 0, self.eps)
        momentum = 1 / (int(seen) + 1) if self.momentum is None else self.momentum
        return F.batch_norm(
            input, mean, variance, self.weight, self.bias, True, momentum, self.eps, num_batches_tracked=seen
        )


class BatchNorm1d(_BatchNorm):
    """`batch_norm` of (N, C) or (N, C, L), with running statistics for evaluation."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """`batch_norm` of (N, C, H, W), with running statistics for evaluation."""

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """`batch_norm` of (N, C, D, H, W), with running statistics for evaluation."""

    _ranks = (5,)
